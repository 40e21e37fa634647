package dashboard

import (
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/inspect"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rules"
)

// state is what the page asks for at each step.
type state struct {
	Now        time.Time              `json:"now"`
	StepMillis int64                  `json:"step_ms"`
	Points     int                    `json:"points"`
	Store      storeState             `json:"store"`
	Source     sourceState            `json:"source"`
	Requests   series                 `json:"requests"`
	Rules      paging.List[ruleState] `json:"rules"`
	Open       []ruleState            `json:"open"` // those being read that the list has left out
	Attributes []string               `json:"attributes"`
	Panels     panelsState            `json:"panels"`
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

func (d *Dashboard) serveState(w http.ResponseWriter, r *http.Request) {
	window, ok := readWindow(w, r.URL.Query())
	if !ok {
		return
	}
	set := d.node.Engine.Rules()
	status := d.node.Status()
	s := state{
		Now:        time.Now(),
		StepMillis: step.Milliseconds(),
		Points:     points,
		Panels:     d.panels(),
		Store:      d.store(),
		Attributes: attributesUsed(set),
		Source:     sourceState{Name: status.Source, Version: status.Version, Loaded: status.Loaded},
	}
	if status.Err != nil {
		s.Source.Error = status.Err.Error()
	}
	d.addTraffic(&s, set, ruleQuery{filter: filterOf(r), window: window, open: r.URL.Query()["open"]})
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
