package rules_test

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/rules"
)

func (r *rig) reload(list ...rules.Rule) {
	r.Helper()
	r.reloadWith(attributes, list...)
}

func (r *rig) reloadWith(declared []rules.Attribute, list ...rules.Rule) {
	r.Helper()
	if err := r.SetRules(rules.Set{Attributes: declared, Rules: list}); err != nil {
		r.Fatal(err)
	}
}

func TestReloadKeepsUsage(t *testing.T) {
	hourly := rules.Rule{Name: "hourly", Key: []string{"user"}, Limit: mete.FixedWindow(2, time.Hour)}
	wide, first := rules.Rule{Name: "wide", Limit: perMinute(100)}, rules.Rule{Name: "first", Limit: perMinute(100)}
	onBothStores(t, func(r *rig) {
		r.admits(2, 3, "user=ann")
		for _, list := range [][]rules.Rule{{hourly, wide}, {wide, hourly}, {first, wide, hourly}} {
			r.reload(list...)
			r.admits(0, 1, "user=ann")
		}
		r.reloadWith([]rules.Attribute{{Name: "user"}}, hourly)
		r.admits(0, 1, "user=ann")
		raised := hourly
		raised.Limit = mete.FixedWindow(5, time.Hour)
		r.reload(raised)
		r.admits(3, 9, "user=ann")
	}, hourly, wide)
}

func TestReloadKeepsBansAndCounts(t *testing.T) {
	banning := rules.Rule{Name: "banning", Key: []string{"user"}, Limit: perMinute(1), Ban: time.Hour}
	r := newRig(t, banning)
	r.admits(1, 2, "user=ann")
	r.take("")
	r.reload(rules.Rule{Name: "new", Limit: perMinute(9)}, banning)
	r.wait(2 * time.Minute)
	r.admits(0, 1, "user=ann")
	if got, want := r.Stats(), []rules.Stats{{Rule: "new"}, {Rule: "banning", Skipped: 1}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRejectedReloadKeepsTheOldRules(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "old", Limit: perMinute(2)})
	if err := (*core.Engine)(r.Engine).AddDoor(rules.ViaEnvoy); err != nil {
		t.Fatal(err)
	}
	for _, list := range [][]rules.Rule{nil, {{Name: "typo", Key: []string{"usr"}, Limit: perMinute(9)}}, {slots(9)}} {
		if _, ok := errors.AsType[*rules.Error](r.SetRules(rules.Set{Rules: list})); !ok || r.Rules().Rules[0].Name != "old" {
			t.Errorf("%v was not rejected", list)
		}
	}
	r.admits(2, 3, "")
}

func TestRequestIsDecidedByTheRulesThatItBeganUnder(t *testing.T) {
	r := newRig(t, budget)
	req := r.request("tenant=acme tokens=900")
	r.reloadWith(nil, rules.Rule{Name: "other", Limit: perMinute(9)})
	if res, err := r.Take(t.Context(), req); err != nil || len(res.Limits) != 1 || res.Remaining != 100 {
		t.Errorf("got %+v, %v", res, err)
	}
	req.Release()
	r.remains("", 9)
}

func TestTicketOutlivesItsRule(t *testing.T) {
	raised, bucket, rekeyed, onNode := budget, budget, budget, slots(1)
	raised.Limit, bucket.Limit = mete.CalendarWindow(5000, mete.Month), mete.TokenBucket(9, time.Hour)
	rekeyed.Key, rekeyed.Cost, onNode.Scope = []string{"user"}, rules.CostFrom("quota"), rules.ScopeNode
	onBothStores(t, func(r *rig) {
		left := int64(1000)
		for _, set := range []rules.Set{
			{Rules: []rules.Rule{{Name: "other", Limit: perMinute(1)}}},
			{Attributes: attributes, Rules: []rules.Rule{slots(7), raised}},
			{Attributes: attributes, Rules: []rules.Rule{bucket, onNode}},
			{Attributes: []rules.Attribute{{Name: "quota"}, {Name: "user"}}, Rules: []rules.Rule{rekeyed}},
		} {
			text := r.hold("tenant=acme tokens=500")
			r.reloadWith(set.Attributes, set.Rules...)
			r.amends(renew, text, tokens(600), nil)
			r.amends(settle, text, tokens(10), nil)
			r.amends(settle, text, tokens(0), rules.ErrNoTicket)
			r.reload(budget, slots(1))
			left -= 10
			r.remains("tenant=acme tokens=0", left, 1)
		}
	}, budget, slots(1))
}

func TestReloadKeepsWhatAnAdaptiveLimitHasLearnt(t *testing.T) {
	adaptive := rules.Rule{Name: "adaptive", Limit: mete.Concurrency(100).WithAdaptive(2)}
	r := newRig(t, adaptive)
	limit := func() int64 {
		res := r.take("")
		r.wait(100 * time.Millisecond)
		if err := res.Ticket.Settle(t.Context(), rules.Usage{Status: 500}); err != nil {
			t.Fatal(err)
		}
		return res.Limit
	}
	fresh := limit()
	for range 2000 {
		limit()
	}
	learnt := limit()
	r.reload(rules.Rule{Name: "first", Limit: perMinute(1e6)}, adaptive)
	if got := limit(); got != learnt || learnt >= fresh {
		t.Errorf("the limit went from %d to %d, and after the reload is %d", fresh, learnt, got)
	}
}

func TestThousandReloadsUnderLoadLoseAndDoubleNoCharge(t *testing.T) {
	const quota = 1_000_000_000
	a := rules.Rule{Name: "a", Key: []string{"user"}, Limit: mete.FixedWindow(quota, time.Hour)}
	b := rules.Rule{Name: "b", Limit: mete.FixedWindow(quota, 400*24*time.Hour), Scope: rules.ScopeNode} // on the real clock
	extra := rules.Rule{Name: "extra", Key: []string{"user"}, Limit: perMinute(quota)}
	reversed := slices.Clone(attributes)
	slices.Reverse(reversed)

	before := runtime.NumGoroutine()
	onBothStores(t, func(r *rig) {
		var taken atomic.Int64
		var done atomic.Bool
		var callers sync.WaitGroup
		deadline := time.Now().Add(time.Minute)
		running := func() bool { return !done.Load() && taken.Load() < 5e6 && time.Now().Before(deadline) }
		for range 8 {
			callers.Go(func() {
				for running() {
					req := r.NewRequest(rules.ViaAPI)
					err := req.Set("user", "ann")
					res, takeErr := r.Take(r.Context(), req)
					if err = errors.Join(err, takeErr); err == nil {
						err = res.Ticket.Settle(r.Context(), rules.Usage{})
					}
					if err != nil || !res.Allowed() || res.Degraded {
						r.Errorf("got %+v, %v", res, err)
						done.Store(true)
					}
					req.Release()
					taken.Add(1)
					runtime.Gosched()
				}
			})
		}
		for i := range 1000 {
			for seen := taken.Load(); taken.Load() == seen && running(); {
				time.Sleep(time.Microsecond)
			}
			if i%2 == 0 {
				r.reloadWith(reversed, extra, slots(8), b, a)
			} else {
				r.reload(a, b, slots(8))
			}
		}
		done.Store(true)
		callers.Wait()
		if taken.Load() < 1000 {
			r.Errorf("only %d takes", taken.Load())
		}
		r.remains("user=ann", quota-taken.Load(), quota-taken.Load(), 8)
	}, a, b, slots(8))
	redistest.Await(t, "goroutines to end", func() bool { return runtime.NumGoroutine() <= before })
}

func TestCheckingADoorDoesNotBindLaterRules(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "r", Limit: perMinute(1)})
	slots := rules.Set{Rules: []rules.Rule{{Name: "r", Limit: mete.Concurrency(1)}}}
	if err := (*core.Engine)(r.Engine).CheckDoor(rules.ViaEnvoy); err != nil {
		t.Fatal(err)
	}
	if err := r.SetRules(slots); err != nil {
		t.Errorf("rules that Envoy cannot serve, with no such door: %v", err)
	}
}
