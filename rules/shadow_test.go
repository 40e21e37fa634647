package rules_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

func shadow(r rules.Rule) rules.Rule {
	r.Shadow = true
	return r
}

// judges checks each rule's own verdict on an admitted request.
func (r *rig) judges(res *rules.Result, want ...mete.Outcome) {
	r.Helper()
	var got []mete.Outcome
	for _, a := range res.Limits {
		got = append(got, a.Decision.Outcome)
	}
	if !res.Allowed() || res.Degraded || res.Err != nil || !slices.Equal(got, want) {
		r.Errorf("got %+v, %v with verdicts %v, want it allowed with %v", res.Decision, res.Err, got, want)
	}
}

func (r *rig) takePortable(attrs string) *rules.Result {
	r.Helper()
	req := r.request(attrs)
	req.Portable = true
	res, err := r.Take(r.Context(), req)
	if err != nil {
		r.Fatal(err)
	}
	return res
}

func TestShadowsChangeNoAnswer(t *testing.T) {
	list := []rules.Rule{
		shadow(rules.Rule{Name: "shut", Limit: perMinute(0)}),
		shadow(rules.Rule{Name: "queue", Limit: mete.LeakyBucket(1, time.Minute).WithQueue(2)}),
		perTenant,
		shadow(rules.Rule{Name: "ban", Key: []string{"tenant"}, Limit: perMinute(1), Ban: time.Hour}),
		shadow(rules.Rule{Name: "node", Limit: perMinute(2), Scope: rules.ScopeNode}),
		shadow(rules.Rule{Name: "lease", Limit: perMinute(3), Lease: true}),
		shadow(rules.Rule{Name: "from", Limit: perMinute(9), From: rules.From{Limit: "quota"}}),
		shadow(rules.Rule{Name: "debt", Limit: perMinute(2), Cost: rules.FixedCost(9), Postpaid: true}),
		shadow(budget), shadow(slots(1)), shadow(login),
	}
	answer := func(res *rules.Result) string {
		h := http.Header{}
		header.Write(h, res)
		header.WriteLegacy(h, res, start)
		return fmt.Sprintf("%+v %v %v", res.Decision, res.Err, h)
	}
	onBothStores(t, func(r *rig) {
		plain := newRig(r.T, perTenant)
		for i := range 30 {
			attrs := []string{"tenant=a user=u tokens=999", "tenant=a quota=lots", "user=u", "tenant=b tokens=x"}[i%4]
			if got, want := answer(r.take(attrs)), answer(plain.take(attrs)); got != want {
				r.Errorf("request %d: got %s, want %s", i, got, want)
			}
		}
		if stats := r.Stats(); stats[6].Skipped != 8 || stats[8].Skipped != 22 {
			r.Errorf("skipped: %+v", stats)
		}
	}, list...)
}

func TestShadowOfAllSurvivesReloadsAndKeepsUsage(t *testing.T) {
	r, set := newRig(t, everyone), rules.Set{Attributes: attributes, Rules: []rules.Rule{perTenant}}
	var err error
	if r.Engine, err = rules.New(r.Rules(), r.store, rules.WithShadow()); err != nil {
		t.Fatal(err)
	}
	if err := r.SetRules(set); err != nil || set.Rules[0].Shadow || !r.Rules().Rules[0].Shadow {
		t.Fatalf("got %v, with %+v in force and %+v given", err, r.Rules(), set)
	}
	r.admits(9, 9, "tenant=a")
	r.admits(3, 3, "tenant=b")
	r.load(perTenant)
	r.admits(0, 1, "tenant=a")
	r.admits(2, 3, "tenant=b")
}

func TestShadowSlots(t *testing.T) {
	onBothStores(t, func(r *rig) {
		first, second := r.takePortable(""), r.takePortable("")
		r.judges(first, mete.Allowed)
		if r.judges(second, mete.Limited); second.Ticket != nil {
			r.Error("a refused shadow got a ticket")
		}
		asked := r.hold("") // a hold that is asked for has a ticket, whatever the shadow says
		r.amends(renew, asked, rules.Usage{}, nil)
		r.amends(settle, asked, rules.Usage{}, nil)
		if ticket, err := r.Ticket(asked); err != nil || ticket.Degraded() {
			r.Errorf("the ticket is degraded, or %v", err)
		}
		r.remains("", 0)
		r.amends(settle, first.Ticket.String(), rules.Usage{}, nil)
		r.remains("", 1)
	}, shadow(slots(1)))
}

func TestShadowCountsStatusesAndBans(t *testing.T) {
	onBothStores(t, func(r *rig) {
		for _, status := range []int{200, 401, 401, 200, 401, 401, 401} {
			res := r.takePortable("user=u")
			r.judges(res, mete.Allowed)
			r.amends(settle, res.Ticket.String(), rules.Usage{Status: status}, nil)
		}
		r.wait(30 * time.Minute)
		for range 7 {
			res := r.takePortable("user=u")
			if r.judges(res, mete.Limited); !res.Limits[0].Decision.Banned || res.Banned || res.Ticket != nil {
				r.Errorf("during the ban: %+v", res)
			}
		}
		unbanned := shadow(login)
		unbanned.Ban = 0
		r.load(unbanned)
		r.remains("user=u", 5)
	}, shadow(login))
}

func TestShadowPostpaid(t *testing.T) {
	debt := shadow(rules.Rule{Name: "debt", Limit: mete.TokenBucket(10, 10*time.Second), Cost: rules.FixedCost(15), Postpaid: true})
	onBothStores(t, func(r *rig) {
		r.judges(r.take(""), mete.Allowed, mete.Allowed)
		res := r.take("")
		if r.judges(res, mete.Allowed, mete.Limited); res.Limits[1].Decision.RetryAfter != 21*time.Second {
			r.Errorf("the debt lasts %v, want 21s", res.Limits[1].Decision.RetryAfter)
		}
	}, everyone, debt)
}

func TestShadowsLeaveMemoryToEnforcedRules(t *testing.T) {
	for name, flood := range map[string]rules.Rule{
		"window": {Limit: perMinute(1), Ban: time.Hour}, "log": {Limit: mete.SlidingLog(9, time.Hour)},
		"slots": {Limit: mete.Concurrency(1)}, "postpaid": {Limit: perMinute(1), Postpaid: true},
	} {
		t.Run(name, func(t *testing.T) {
			flood.Name, flood.Key, flood.OnFailure = "flood", []string{"user"}, mete.FailRefuse
			r := newRig(t, everyone)
			r.useMemory(1 << 20)
			r.load(shadow(flood), perTenant)
			for i := range 60_000 {
				r.admits(1, 1, fmt.Sprint("user=", i%30_000))
			}
			if r.Stats()[0].Undecided == 0 {
				t.Error("the shadow never ran out of room")
			}
			for i := 0; i < 3000 && !t.Failed(); i++ {
				r.admits(1, 1, fmt.Sprint("user=u tenant=", i))
			}
		})
	}
}

func TestShadowsInGroups(t *testing.T) {
	narrow := shadow(rules.Rule{Name: "narrow", Key: []string{"tenant", "user"}, Limit: perMinute(1)})
	r := newRig(t, narrow, perTenant, shadow(slots(1)), shadow(budget))
	for i, want := range []mete.Outcome{mete.Allowed, mete.Allowed, mete.Limited} {
		g := r.group("tenant=a user=u", "tenant=b user=u")
		part := g.Parts()[0]
		part.Count, part.Period = 2, time.Minute
		r.takeGroup(g, want, want, mete.Allowed)
		if got := part.Result().Limits; len(got) != 2 || got[0].Decision.Limit != 2 || got[1].Decision.Limit != 2 {
			t.Errorf("request %d: the part's rate should reach both rules: %+v", i, got)
		}
		if a := core.Tightest(g.Parts()[1].Result()); a.Rule != "tenant" {
			t.Errorf("request %d: the tightest rule is %s", i, a.Rule)
		}
	}
}

func TestShadowsWhenRedisFails(t *testing.T) {
	addr := redistest.Start(t).Addr
	store, err := redisstore.Open("redis://"+addr, redisstore.WithTimeout(10*time.Second))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer client.Close()
	hourly := func(n int64) mete.Limit { return mete.TokenBucket(n, time.Hour) }
	strict := shadow(rules.Rule{Name: "strict", Limit: hourly(9), OnFailure: mete.FailRefuse})
	local := shadow(rules.Rule{Name: "local", Limit: hourly(3)}) // its share is the two that Redis last showed
	r := &rig{T: t, now: start, store: store}
	r.load(strict, local)
	r.judges(r.take(""), mete.Allowed, mete.Allowed)
	for _, key := range client.Keys(t.Context(), "*").Val() {
		if client.StrLen(t.Context(), key).Val() > 0 {
			client.Set(t.Context(), key, "junk", 0)
		}
	}
	r.load(strict, rules.Rule{Name: "real", Limit: hourly(9)}, local)
	for _, want := range []mete.Outcome{mete.Allowed, mete.Allowed, mete.Limited} {
		r.judges(r.take(""), mete.Unavailable, mete.Allowed, want)
	}

	r.load(shadow(slots(1)))
	held := r.takePortable("").Ticket.String()
	r.load(strict, rules.Rule{Name: "real", Limit: hourly(9)}, local)
	_ = store.Close()                                                               // every call fails from here on
	if res := r.take(""); !res.Allowed() || res.Limits[1].Decision.Remaining != 5 { // of the six that Redis last showed
		t.Errorf("the enforced rule's share was not charged: %+v", res)
	}
	r.load(strict, local)
	r.judges(r.take(""), mete.Unavailable, mete.Limited)
	r.amends(settle, held, rules.Usage{}, nil)
}

func TestShadowsDoNotMakeARequestTooLarge(t *testing.T) {
	list := []rules.Rule{everyone}
	for i := range 1200 {
		list = append(list, shadow(rules.Rule{Name: fmt.Sprint("s", i), Limit: perMinute(5)}))
	}
	onBothStores(t, func(r *rig) {
		if res := r.take(""); !res.Allowed() || res.Limits[1200].Decision.Remaining != 4 {
			r.Errorf("got %+v, and %+v of the last rule", res.Decision, res.Limits[1200].Decision)
		}
	}, list...)
}
