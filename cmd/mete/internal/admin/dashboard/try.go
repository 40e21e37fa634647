package dashboard

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

// A trial is a request as it was typed into the page.
type trial struct {
	Via        rules.Via         `json:"via"`
	Cost       string            `json:"cost"`
	Attributes map[string]string `json:"attributes"`
	// The parts of the verdict's lists that are asked for.
	Limits paging.Window `json:"limits"`
	Unused paging.Window `json:"unused"`
}

// shownDigest fits a value copied from the most refused keys. Tried as it
// stands, it would be a new key with a full budget.
var shownDigest = regexp.MustCompile(`digest:[\w-]{22,}$`)

var doors = []rules.Via{rules.ViaAPI, rules.ViaHTTP, rules.ViaForwardAuth, rules.ViaEnvoy}

func (d *Dashboard) serveTry(w http.ResponseWriter, r *http.Request) {
	var t trial
	if err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, wire.MaxBody), &t); err != nil {
		wire.Problem(w, http.StatusBadRequest, err.Error())
		return
	}
	request := d.node.Engine.NewRequest(t.Via)
	defer request.Release()
	var result *rules.Result
	err := t.fill(request)
	if err == nil {
		result, err = d.node.Engine.Take(r.Context(), request)
	}
	if err != nil {
		wire.Problem(w, http.StatusBadRequest, err.Error())
		return
	}
	writeJSON(w, t.verdict((*core.Request)(request), result))
}

func (t *trial) fill(request *rules.Request) (err error) {
	if err := cmp.Or(t.Limits.Check(), t.Unused.Check()); err != nil {
		return err
	}
	if !slices.Contains(doors, t.Via) {
		return fmt.Errorf("via must be one of %q", doors)
	}
	request.Peek = true
	if t.Via == rules.ViaEnvoy {
		request.MaxDelay = mete.NoDelay
	}
	request.Cost, err = notation.ParseCount(cmp.Or(t.Cost, "1"))
	if err != nil {
		return fmt.Errorf("cost: %w", err)
	}
	attributes := maps.Clone(t.Attributes)
	if hasBareToken(rulesOf((*core.Request)(request))) {
		setToken(request, attributes[tokenField])
		delete(attributes, tokenField)
	}
	// A person types dollars, and the engine takes millionths.
	if text, given := attributes[rules.AttrLLMDollars]; given {
		millionths, err := notation.ParseUnits(text, true)
		if err != nil {
			return fmt.Errorf("%s: %w", rules.AttrLLMDollars, err)
		}
		attributes[rules.AttrLLMDollars] = strconv.FormatInt(millionths, 10)
	}
	for name, value := range attributes {
		if shownDigest.MatchString(value) {
			return fmt.Errorf("%.64s is a digest, which only a reset accepts; give the value itself", name)
		}
		if err := request.Set(name, value); err != nil {
			return err
		}
	}
	return nil
}
