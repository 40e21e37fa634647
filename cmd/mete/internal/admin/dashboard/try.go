package dashboard

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

// A trial is a request as it was typed into the page.
type trial struct {
	Via        rules.Via         `json:"via"`
	Cost       string            `json:"cost"`
	Attributes map[string]string `json:"attributes"`
}

type verdict struct {
	Outcome     string        `json:"outcome"`
	RetryMillis float64       `json:"retry_after_ms"`
	DelayMillis float64       `json:"delay_ms"`
	Applied     int           `json:"applied"`
	Limits      []ruleVerdict `json:"limits"`
	UnusedTotal int           `json:"unused_total"`
	Unused      []unusedRule  `json:"unused"`
}

type ruleVerdict struct {
	Rule        string  `json:"rule"`
	Terms       string  `json:"terms"`
	Outcome     string  `json:"outcome"`
	Cost        int64   `json:"cost"`
	Remaining   int64   `json:"remaining"`
	RetryMillis float64 `json:"retry_after_ms"`
	Counted     bool    `json:"counted"`
	Degraded    bool    `json:"degraded"`
	Banned      bool    `json:"banned"`
	Shadow      bool    `json:"shadow"`
}

type unusedRule struct {
	Rule string `json:"rule"`
	Why  string `json:"why"`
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
	set, request := d.node.Engine.Rules(), d.node.Engine.NewRequest(t.Via)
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
	writeJSON(w, t.verdict(result, set))
}

func (t *trial) fill(request *rules.Request) (err error) {
	if !slices.Contains(doors, t.Via) {
		return fmt.Errorf("via must be one of %q", doors)
	}
	request.Peek = true
	if t.Via == rules.ViaEnvoy {
		request.MaxDelay = mete.NoDelay
	}
	if request.Cost, err = notation.ParseCount(cmp.Or(t.Cost, "1")); err != nil {
		return fmt.Errorf("cost: %w", err)
	}
	for name, value := range t.Attributes {
		if shownDigest.MatchString(value) {
			return fmt.Errorf("%.64s is a digest, which only a reset accepts; give the value itself", name)
		}
		if err := request.Set(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) verdict(result *rules.Result, set rules.Set) verdict {
	v := verdict{
		Outcome: result.Outcome.String(), RetryMillis: millis(result.RetryAfter), DelayMillis: millis(result.Delay),
		Applied: len(result.Limits), Limits: []ruleVerdict{},
	}
	applied := map[string]bool{}
	for _, a := range result.Limits {
		applied[a.Rule] = true
	}
	// Refusals come first, so that a list that is cut short keeps them.
	limits := slices.Clone(result.Limits)
	slices.SortStableFunc(limits, func(a, b rules.Applied) int { return cmp.Compare(weight(&b), weight(&a)) })
	for _, a := range limits[:min(len(limits), mostShown)] {
		d := a.Decision
		v.Limits = append(v.Limits, ruleVerdict{
			Rule: a.Rule, Terms: words.Limit(a.Limit), Outcome: d.Outcome.String(), Cost: a.Cost, Remaining: d.Remaining,
			RetryMillis: millis(d.RetryAfter), Counted: a.Counted, Degraded: d.Degraded, Banned: d.Banned, Shadow: a.Shadow,
		})
	}
	for i := range set.Rules {
		if r := &set.Rules[i]; !applied[r.Name] {
			if v.UnusedTotal++; len(v.Unused) < mostShown {
				v.Unused = append(v.Unused, unusedRule{r.Name, t.whyUnused(r, set)})
			}
		}
	}
	return v
}

func weight(a *rules.Applied) int {
	switch {
	case a.Decision.Allowed():
		return 0
	case a.Shadow:
		return 1
	}
	return 2
}

// whyUnused names what the trial left out. Beyond that, only the engine knows.
func (t *trial) whyUnused(r *rules.Rule, set rules.Set) string {
	absent := func(name string) bool {
		_, given := t.Attributes[name]
		return !given && name != rules.AttrVia
	}
	for _, name := range slices.Sorted(maps.Keys(r.Match)) {
		if absent(name) {
			return "It matches on " + name + ", which is not given."
		}
	}
	for _, name := range r.Key {
		if absent(name) && !t.addressStandsIn(name, set) {
			return "Its key needs " + name + ", which is not given."
		}
	}
	if len(r.Match) == 0 {
		return "It is unlimited for this request."
	}
	return "It does not match this request, or is unlimited for it."
}

// addressStandsIn reports whether the client's address takes an absent attribute's place in a key.
func (t *trial) addressStandsIn(name string, set rules.Set) bool {
	return t.Via != rules.ViaAPI && t.Via != rules.ViaEnvoy && t.Attributes[rules.AttrIP] != "" &&
		slices.ContainsFunc(set.Attributes, func(a rules.Attribute) bool { return a.Name == name && (a.OrClient || a.From != rules.FromCaller) })
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
