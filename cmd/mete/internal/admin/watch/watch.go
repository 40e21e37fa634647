// Package watch finds the keys that are nearest their quotas, those that have spent
// most, and each tenant's part of a fair rule. It works only while somebody looks, once
// for all who do, and in bounded memory.
//
// It learns from this node's decisions, and from a slow scan of the store's records.
package watch

import (
	"context"
	"sync"
	"time"

	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rules"
)

const (
	// Kept is how many keys or tenants a list is cut to, when it has twice as many.
	Kept = 1000
	// linger is how long the work goes on after the last look.
	linger = 30 * time.Second
)

// A Watcher watches one engine. It is safe for concurrent use.
type Watcher struct {
	engine *core.Engine

	mu     sync.Mutex
	view   *View
	looked time.Time
	stop   func() // nil while nobody looks
}

// New returns a watcher that does nothing until [Watcher.Look].
func New(engine *rules.Engine) *Watcher { return &Watcher{engine: (*core.Engine)(engine)} }

// A View is what is known under one set of rules. A reload starts another, since it
// may change limits, or make a value secret.
type View struct {
	Features Features
	Quotas   *Ranking // by the part of the quota that is used
	Spenders *Ranking // by dollars
	Tenants  *Tenants
	Scan     *Scan

	policy *policy.Policy
	traits []traits // of each rule
	since  time.Time
}

func newView(engine *core.Engine, p *policy.Policy) *View {
	v := &View{
		Quotas:   newRanking(engine, Usage.Part),
		Spenders: newRanking(engine, func(u Usage) float64 { return float64(u.Used) }),
		Tenants:  new(Tenants),
		policy:   p,
	}
	set := p.Written.(rules.Set)
	var scanned []*policy.Rule
	for i := range set.Rules {
		t := traitsOf(&set.Rules[i])
		v.traits = append(v.traits, t)
		v.Features.add(t)
		if t.isScanned() {
			scanned = append(scanned, &p.Rules[i])
		}
	}
	v.Scan = newScan(engine, scanned, v.noteRecord)
	return v
}

// Features says what the rules in force have. It starts nothing.
func (w *Watcher) Features() Features {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.current().Features
}

// Look keeps the work going for a while. It returns the view of the rules in force,
// and since when that has heard of every decision.
func (w *Watcher) Look() (view *View, since time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	v := w.current()
	w.looked = time.Now()
	if w.stop == nil {
		w.start(v)
	}
	return v, v.since
}

// Close ends the work, until the next look.
func (w *Watcher) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.halt()
}

func (w *Watcher) current() *View {
	if p := w.engine.Policy(); w.view == nil || w.view.policy != p {
		w.halt()
		w.view = newView(w.engine, p)
	}
	return w.view
}

// start takes up the scan where it stopped. w.mu is held, as for current and halt.
func (w *Watcher) start(v *View) {
	v.since = w.looked
	v.Tenants.restart(v.since)
	ctx, cancel := context.WithCancel(context.Background())
	stopObserving := w.engine.ObserveForNow(v.observe)
	w.stop = func() {
		stopObserving()
		cancel()
	}
	go v.Scan.run(ctx)
	go w.haltWhenIdle(ctx)
}

func (w *Watcher) halt() {
	if w.stop != nil {
		w.stop()
		w.stop = nil
	}
}

func (w *Watcher) haltWhenIdle(ctx context.Context) {
	for sleep(ctx, time.Second) {
		w.mu.Lock()
		if time.Since(w.looked) >= linger {
			w.halt()
		}
		w.mu.Unlock()
	}
}

// sleep reports whether ctx is still live after d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// ruleOf returns nil for a rule of another set, which a reload can bring for a moment.
func (v *View) ruleOf(a *rules.Applied) *policy.Rule {
	if a.Index >= len(v.traits) || v.policy.Rules[a.Index].Name != a.Rule {
		return nil
	}
	return &v.policy.Rules[a.Index]
}

func (v *View) observe(_ context.Context, res *rules.Result) {
	if res.Peek {
		return
	}
	for i := range res.Limits {
		a := &res.Limits[i]
		rule := v.ruleOf(a)
		if rule == nil {
			continue
		}
		if rule.IsFair() {
			v.Tenants.add(rule, a, res.Allowed())
		}
		if a.Counted && !a.Decision.Degraded { // a node's share is not the budget
			v.rank(rule, a)
		}
	}
}

func (v *View) noteRecord(a *rules.Applied) {
	rule := v.ruleOf(a)
	if rule == nil {
		return
	}
	if !v.traits[a.Index].limitIsByKey {
		a.Limit = noLimit
	}
	v.rank(rule, a)
}

func (v *View) rank(rule *policy.Rule, a *rules.Applied) {
	if isQuota(&a.Limit) {
		v.Quotas.offer(rule, a)
	}
	if rule.Dollars {
		v.Spenders.offer(rule, a)
	}
}
