// Package top keeps the keys that each rule has refused most of late, in
// bounded memory.
package top

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/rules"
)

// A Tracker follows one engine's refusals. It is safe for concurrent use.
type Tracker struct {
	engine *rules.Engine
	epoch  time.Time
	view   atomic.Pointer[view]
	mu     sync.Mutex // held to replace the view
}

// A view has a summary for each rule of one set.
type view struct {
	rules     []rules.Rule
	summaries map[string]*summary
}

// New returns a tracker that observes the engine from now on.
func New(engine *rules.Engine) *Tracker {
	t := &Tracker{engine: engine, epoch: time.Now()}
	t.view.Store(newView(engine.Rules(), nil))
	engine.Observe(t.observe)
	return t
}

// newView keeps the summaries whose keys are still made and shown in the same way.
func newView(set rules.Set, old map[string]*summary) *view {
	declared := map[string]rules.Attribute{}
	for _, a := range set.Attributes {
		declared[a.Name] = a
	}
	v := &view{rules: set.Rules, summaries: make(map[string]*summary, len(set.Rules))}
	for i := range set.Rules {
		rule := &set.Rules[i]
		form := keyForm{ipv6Prefix: set.Client.IPv6Prefix, shadow: rule.Shadow}
		for _, name := range rule.Key {
			form.parts += fmt.Sprintf("%q%v", name, declared[name])
		}
		s := old[rule.Name]
		if s == nil || s.form != form {
			s = &summary{form: form}
		}
		v.summaries[rule.Name] = s
	}
	return v
}

// A keyForm is how a rule's keys are made and shown.
type keyForm struct {
	ipv6Prefix int
	shadow     bool
	parts      string // each attribute's name and declaration
}

// isOf needs no deep comparison, since a set is never empty and never changes.
func (v *view) isOf(list []rules.Rule) bool {
	return &v.rules[0] == &list[0] && len(v.rules) == len(list)
}

// current returns the view of the rules in force.
func (t *Tracker) current() *view {
	if v := t.view.Load(); v.isOf(t.engine.Rules().Rules) {
		return v
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	v := t.view.Load()
	if set := t.engine.Rules(); !v.isOf(set.Rules) {
		v = newView(set, v.summaries)
		t.view.Store(v)
	}
	return v
}

func (t *Tracker) observe(_ context.Context, res *rules.Result) {
	if res.Peek {
		return
	}
	for i := range res.Limits {
		a := &res.Limits[i]
		if a.Decision.Outcome != mete.Limited && a.Decision.Outcome != mete.Never {
			continue
		}
		if s := t.current().summaries[a.Rule]; s != nil {
			s.add(a, time.Since(t.epoch))
		}
	}
}

// A Query chooses the rules and keys of a report.
type Query struct {
	Rule   string // empty for every rule
	Filter paging.Filter
	Offset int // how many of each rule's keys to skip
	Keys   int // how many to give after them
}

// Report returns the keys of each rule that has refused of late.
func (t *Tracker) Report(q Query) Report {
	now := time.Since(t.epoch)
	report := Report{WindowMS: covered(now).Milliseconds(), Rules: []Rule{}}
	for declared, r := range t.readings(now) {
		if q.Rule != "" && q.Rule != declared.Name {
			continue
		}
		rule := Rule{Rule: declared.Name, Shadow: r.shadow, Key: declared.Key, Refused: r.refused}
		for _, e := range r.entries {
			if q.Filter.PassesKey(rule.Rule, e.parts) {
				rule.Keys = append(rule.Keys, e.describe(now))
			}
		}
		if len(rule.Keys) > 0 || q.Filter.Passes(rule.Rule) {
			rule.keep(q.Offset, q.Keys)
			report.Rules = append(report.Rules, rule)
		}
	}
	return report
}

// Limits returns those under which the rule has lately refused the key.
func (t *Tracker) Limits(rule string, key mete.Key) (limits []mete.Limit) {
	if s := t.current().summaries[rule]; s != nil {
		s.each(key, func(_ *sketch, e *entry) { limits = append(limits, *e.limit) })
	}
	return limits
}

// Forget takes the key off the rule's list, until it is refused again.
func (t *Tracker) Forget(rule string, key mete.Key) {
	if s := t.current().summaries[rule]; s != nil {
		// The weight stays, since the bound on other keys' error rests on it.
		s.each(key, func(minute *sketch, e *entry) {
			minute.forgotten += e.count
			e.count = 0
			e.parts = nil
		})
	}
}
