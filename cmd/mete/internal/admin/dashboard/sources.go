package dashboard

import (
	"net/http"
	"slices"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	core "github.com/mete/mete/internal/engine"
)

// An identitySource is a lookup or the JWT, as this node has it.
type identitySource struct {
	Name     string            `json:"name"`
	Kind     string            `json:"kind"`
	Rows     int               `json:"rows"`
	Keys     int               `json:"keys"`
	Checked  time.Time         `json:"checked,omitzero"`
	Hits     uint64            `json:"hits"`
	Misses   uint64            `json:"misses"`
	Rejected map[string]uint64 `json:"rejected"`
	Errors   uint64            `json:"errors"`
	Error    string            `json:"error,omitempty"`
}

func (d *Dashboard) identitySources() (all []identitySource) {
	for _, s := range (*core.Engine)(d.node.Engine).SourceStats() {
		source := identitySource{
			Name: s.Name, Kind: s.Kind, Rows: s.Rows, Keys: s.Keys, Checked: s.Checked,
			Hits: s.Hits, Misses: s.Misses, Rejected: s.Rejected, Errors: s.Errors,
		}
		if s.Err != nil {
			source.Error = s.Err.Error() // which never quotes a value
		}
		all = append(all, source)
	}
	return all
}

func (d *Dashboard) lookups(r *http.Request, window paging.Window) any {
	wanted := filterOf(r)
	found := slices.DeleteFunc(d.identitySources(), func(s identitySource) bool { return !wanted.Passes(s.Name) })
	return paging.Cut(found, window)
}
