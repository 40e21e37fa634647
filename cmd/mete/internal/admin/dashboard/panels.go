package dashboard

import (
	"net/http"
	"slices"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/admin/watch"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// panelsState says which of the optional panels the rules call for.
type panelsState struct {
	watch.Features
	Prices  int `json:"prices"`
	Sources int `json:"sources"`
	// Failing has the sources that need a banner.
	Failing []identitySource `json:"failing"`
}

func (d *Dashboard) panels() panelsState {
	all := d.identitySources()
	return panelsState{
		Features: d.watcher.Features(),
		Prices:   len((*core.Engine)(d.node.Engine).Policy().LLM.Prices),
		Sources:  len(all),
		Failing:  slices.DeleteFunc(all, func(s identitySource) bool { return s.Error == "" }),
	}
}

// servePanel serves the part of a panel's list that the query asks for.
func servePanel(list func(*http.Request, paging.Window) any) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		window, ok := readWindow(w, r.URL.Query())
		if !ok {
			return
		}
		writeJSON(w, list(r, window))
	}
}

type keyValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func keyValues(shown []rules.KeyPart) []keyValue {
	values := make([]keyValue, len(shown))
	for i, part := range shown {
		values[i] = keyValue(part)
	}
	return values
}
