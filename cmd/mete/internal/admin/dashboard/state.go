package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/inspect"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rules"
)

// mostShown bounds each list of rules, overrides or values. A filter finds the rest.
const mostShown = 25

// state is what the page asks for at each step.
type state struct {
	Now        time.Time   `json:"now"`
	StepMillis int64       `json:"step_ms"`
	Points     int         `json:"points"`
	Store      storeState  `json:"store"`
	Source     sourceState `json:"source"`
	Requests   series      `json:"requests"`
	Filter     filter      `json:"filter"`
	Total      int         `json:"total"`
	Matching   int         `json:"matching"`
	Rules      []ruleState `json:"rules"`
	Attributes []string    `json:"attributes"`
	Panels     panelsState `json:"panels"`
}

type storeState struct {
	Redis     bool    `json:"redis"`
	Down      bool    `json:"down"`
	Degraded  bool    `json:"degraded"`
	Nodes     int     `json:"nodes"`
	Memory    string  `json:"memory"`
	Full      float64 `json:"full"`
	SaveError string  `json:"save_error,omitempty"`
}

type sourceState struct {
	Name    string    `json:"name"`
	Version string    `json:"version"`
	Loaded  time.Time `json:"loaded"`
	Error   string    `json:"error,omitempty"`
}

type ruleState struct {
	Name      string `json:"name"`
	Terms     string `json:"terms"`
	Shadow    bool   `json:"shadow"`
	Overrides int    `json:"overrides"`
	Temporary int    `json:"temporary"`
	Series    series `json:"series"`
}

func (d *Dashboard) serveState(w http.ResponseWriter, r *http.Request) {
	set := d.node.Engine.Rules()
	status := d.node.Status()
	s := state{
		Now:        time.Now(),
		StepMillis: step.Milliseconds(),
		Points:     points,
		Filter:     filterOf(r),
		Panels:     d.panels(),
		Store:      d.store(),
		Attributes: attributesUsed(set),
		Source:     sourceState{Name: status.Source, Version: status.Version, Loaded: status.Loaded},
	}
	if status.Err != nil {
		s.Source.Error = status.Err.Error()
	}
	d.addTraffic(&s, set)
	writeJSON(w, s)
}

func (d *Dashboard) store() (s storeState) {
	used := d.node.Memory.Bytes()
	if d.node.Redis != nil {
		stats := d.node.Redis.Stats()
		s.Redis = true
		s.Down = stats.BreakerOpen
		s.Nodes = stats.Nodes
		used = max(used, stats.LocalBytes) // each has the whole budget
	}
	s.Memory = humanize.IBytes(uint64(used)) + " of " + humanize.IBytes(uint64(d.node.Memory.MaxBytes()))
	s.Full = float64(used) / float64(d.node.Memory.MaxBytes())
	if err := d.node.SaveErr(); err != nil {
		s.SaveError = err.Error()
	}
	return s
}

// addTraffic adds the history of all requests, and of the busiest rules that pass the filter.
func (d *Dashboard) addTraffic(s *state, set rules.Set) {
	h := &d.history
	h.mu.Lock()
	defer h.mu.Unlock()
	s.Requests = h.series(&h.requests)
	s.Store.Degraded = h.failing > 0

	type ranked struct {
		*rules.Rule
		busyness float32
	}
	var found []ranked
	for i := range set.Rules {
		if r := &set.Rules[i]; s.Filter.passes(r.Name) {
			found = append(found, ranked{r, h.busyness(h.rules[r.Name])})
		}
	}
	slices.SortStableFunc(found, func(a, b ranked) int { return cmp.Compare(b.busyness, a.busyness) })

	s.Total = len(set.Rules)
	s.Matching = len(found)
	s.Rules = []ruleState{}
	for _, r := range found[:min(len(found), mostShown)] {
		shown := ruleState{
			Name:      r.Name,
			Terms:     ruleTerms(r.Rule),
			Shadow:    r.Shadow,
			Overrides: len(r.Overrides),
			Series:    h.series(h.rules[r.Name]),
		}
		for i := range r.Overrides {
			if s.Now.Before(r.Overrides[i].Until) {
				shown.Temporary++
			}
		}
		s.Rules = append(s.Rules, shown)
	}
}

// attributesUsed returns those that a trial can give and some rule reads.
func attributesUsed(set rules.Set) []string {
	used := inspect.UsedAttributes(set)
	names := []string{rules.AttrIP, rules.AttrMethod, rules.AttrHost, rules.AttrPath, rules.AttrDomain}
	names = append(names, policy.LLMNames[:]...)
	for _, a := range set.Attributes {
		if !inspect.IsDerived(a) {
			names = append(names, a.Name)
		}
	}
	if hasBareToken(set) {
		names = append(names, tokenField)
		used[tokenField] = true
	}
	return slices.DeleteFunc(names, func(name string) bool { return !used[name] })
}
