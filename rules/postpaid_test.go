package rules_test

import (
	"context"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

func postpaid(limit mete.Limit) rules.Rule {
	return rules.Rule{Name: "used", Limit: limit, Cost: rules.CostFrom("tokens"), Postpaid: true}
}

func TestPostpaidRecordsEveryCostAndRefusesWhileNothingIsLeft(t *testing.T) {
	r := newRig(t, postpaid(mete.TokenBucket(10, 10*time.Second)))
	r.admits(3, 3, "tokens=0")
	r.remains("tokens=900", 10)
	r.admits(1, 1, "tokens=10")
	r.admits(0, 1, "tokens=0")
	r.now = r.now.Add(time.Second)
	if res := r.take("tokens=31"); !res.Allowed() || res.Remaining != 0 || res.ResetAfter != 40*time.Second {
		t.Errorf("a cost above the limit: %+v", res.Decision)
	}
	if res := r.take("tokens=9"); res.Outcome != mete.Limited || res.RetryAfter != 40*time.Second {
		t.Errorf("in debt: %+v", res.Decision)
	}
	r.now = r.now.Add(40*time.Second - time.Microsecond)
	r.admits(0, 1, "tokens=0")
	r.now = r.now.Add(time.Microsecond)
	r.admits(1, 1, "tokens=0")
}

func TestPostpaidIsChargedWhenAnotherRuleRefuses(t *testing.T) {
	r := newRig(t, postpaid(mete.FixedWindow(10, time.Hour)), rules.Rule{Name: "calls", Limit: perMinute(1)})
	r.admits(1, 2, "tokens=3")
	r.remains("tokens=0", 4, 0)
	if res := r.take("tokens=4"); res.RetryAfter != time.Hour {
		t.Errorf("the wait leaves out the recorded cost: %+v", res.Decision)
	}
}

func TestPostpaidCostIsCorrectedByItsTicket(t *testing.T) {
	for estimate, left := range map[string]int64{"0": 99, "30": 70, "500": 0} {
		r := newRig(t, postpaid(perMinute(100)))
		req := r.request("tokens=" + estimate)
		req.Hold = time.Minute
		res, err := r.Take(t.Context(), req)
		if err != nil || !res.Allowed() || res.Remaining != left {
			t.Fatalf("%s: got %+v, %v", estimate, res, err)
		}
		if err := res.Ticket.Settle(t.Context(), rules.Usage{Attributes: map[string]int64{"tokens": 12}}); err != nil {
			t.Fatal(err)
		}
		r.remains("tokens=0", 88)
	}
}

func TestPostpaidOnRedisOutlivesItsCallerAndTheStore(t *testing.T) {
	server := redistest.Start(t)
	store, err := redisstore.Open(server.URL, redisstore.WithTimeout(5*time.Second))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	r := newRig(t, everyone)
	r.store = store
	shared, own := postpaid(mete.SlidingWindow(100, time.Hour)), postpaid(mete.SlidingWindow(1000, time.Hour))
	own.Name, own.Scope = "own", rules.ScopeNode
	r.load(shared, own)
	r.admits(1, 1, "tokens=10")
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.Take(gone, r.request("tokens=20")); err != nil {
		t.Fatal(err)
	}
	r.remains("tokens=0", 70, 970)

	server.Kill()
	r.admits(1, 1, "tokens=0")
	r.admits(1, 1, "tokens=150")
	r.admits(0, 1, "tokens=0")
}

func TestPostpaidRefusesWhatItCannotGoWith(t *testing.T) {
	for fix, rule := range map[string]rules.Rule{
		"unlimited":          {Unlimited: true},
		"concurrency":        {Limit: mete.Concurrency(1)},
		"use token-bucket":   {Limit: mete.LeakyBucket(1, time.Second)},
		"use sliding-window": {Limit: mete.SlidingLog(1, time.Second)},
		"or lease":           {Limit: perMinute(1), Lease: true},
		"or ban":             {Limit: perMinute(1), Ban: time.Hour},
		"or count_status":    {Limit: perMinute(1), CountStatus: []int{401}},
	} {
		rule.Name, rule.Postpaid = "used", true
		wantFault(t, rules.Set{Rules: []rules.Rule{rule}}.Validate(), "rules.0.postpaid", fix)
	}
}
