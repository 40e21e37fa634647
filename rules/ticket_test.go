package rules_test

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/zones"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

var (
	budget = rules.Rule{Name: "budget", Key: []string{"tenant"}, Limit: mete.CalendarWindow(1000, mete.Month), Cost: rules.CostFrom("tokens")}
	login  = rules.Rule{Name: "login", Key: []string{"user"}, Limit: mete.SlidingLog(5, 15*time.Minute), CountStatus: []int{401}, Ban: time.Hour}
)

func slots(n int64) rules.Rule { return rules.Rule{Name: "slots", Limit: mete.Concurrency(n)} }

func tokens(n int64) rules.Usage { return rules.Usage{Attributes: map[string]int64{"tokens": n}} }

func onBothStores(t *testing.T, test func(*rig), list ...rules.Rule) {
	t.Run("memory", func(t *testing.T) { test(newRig(t, list...)) })
	t.Run("redis", func(t *testing.T) {
		r := &rig{T: t, now: start}
		store, err := redisstore.Open("redis://"+redistest.Start(t).Addr, redisstore.WithClock(r.clock), redisstore.WithTimeout(10*time.Second))
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		r.store = store
		r.load(list...)
		test(r)
	})
}

// hold takes with a hold of 10 s, and returns the ticket's text, or "".
func (r *rig) hold(attrs string) string {
	req := r.request(attrs)
	defer req.Release()
	req.Hold = 10 * time.Second
	req.Portable = true
	res, err := r.Take(r.Context(), req)
	if err != nil || res.Allowed() != (res.Ticket != nil) {
		r.Errorf("%q: got %+v, %v", attrs, res, err)
		return ""
	}
	return res.Ticket.String()
}

func (r *rig) amends(apply func(*rules.Ticket, context.Context, rules.Usage) error, text string, u rules.Usage, want error) {
	r.Helper()
	ticket, err := r.Ticket(text)
	if err == nil {
		err = apply(ticket, r.Context(), u)
	}
	if !errors.Is(err, want) {
		r.Errorf("ticket %q with %+v: got %v, want %v", text, u, err, want)
	}
}

var settle, renew = (*rules.Ticket).Settle, (*rules.Ticket).Renew

func (r *rig) wait(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now = r.now.Add(d)
}

func TestTicketSettlesOnceUnderOtherRules(t *testing.T) {
	onBothStores(t, func(r *rig) {
		text := r.hold("tenant=acme tokens=900")
		if raw, _ := base64.RawURLEncoding.DecodeString(text); strings.Contains(string(raw), "acme") {
			r.Error("the ticket shows the tenant")
		}
		r.amends(renew, text, tokens(950), nil)
		r.amends(renew, text, tokens(5), nil)
		r.amends(settle, text, tokens(-1), mete.ErrInvalid)
		r.amends(settle, text, rules.Usage{Attributes: map[string]int64{"tokns": 1}}, mete.ErrInvalid)
		r.remains("tenant=acme tokens=0", 50, 99)
		r.load(slots(1))
		u := tokens(512)
		u.Cost = new(int64(7))
		r.amends(settle, text, u, nil)
		r.amends(settle, text, tokens(0), rules.ErrNoTicket)
		r.amends(renew, text, tokens(999), rules.ErrNoTicket)
		r.load(budget, rules.Rule{Name: "calls", Limit: perMinute(100)})
		r.remains("tenant=acme tokens=0", 488, 93)
	}, budget, rules.Rule{Name: "calls", Limit: perMinute(100)})
}

func TestAlteredAndExpiredTicketsKeepTheEstimate(t *testing.T) {
	onBothStores(t, func(r *rig) {
		text := r.hold("tenant=acme tokens=900")
		for i := range len(text) {
			for _, c := range "AB_" {
				if altered := text[:i] + string(c) + text[i+1:]; altered != text {
					r.amends(settle, altered, tokens(0), rules.ErrNoTicket)
				}
			}
			r.amends(settle, text[:i], tokens(0), rules.ErrNoTicket)
		}
		r.wait(10*time.Second + mete.Grace)
		r.amends(settle, text, tokens(0), rules.ErrNoTicket)
		r.remains("tenant=acme tokens=0", 100)
	}, budget)
}

func TestTicketWithNoRuleIsStillKnown(t *testing.T) {
	onBothStores(t, func(r *rig) {
		text, late := r.hold(""), r.hold("")
		r.amends(settle, text, tokens(1), nil)
		r.wait(11 * time.Second)
		r.amends(settle, late, tokens(1), rules.ErrNoTicket)
	}, budget)
}

func parallel(n int, admitted func() bool) int {
	var count atomic.Int64
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			if admitted() {
				count.Add(1)
			}
		})
	}
	wg.Wait()
	return int(count.Load())
}

func TestParallelHoldsStayWithinTheBudget(t *testing.T) {
	onBothStores(t, func(r *rig) {
		if n := parallel(100, func() bool { return r.hold("tenant=acme tokens=100") != "" }); n != 10 {
			r.Errorf("%d admitted, want 10", n)
		}
	}, budget)
}

func TestSlotsAndRatesAreAllOrNothing(t *testing.T) {
	for _, scope := range []rules.Scope{rules.ScopeShared, rules.ScopeNode} {
		one := slots(1)
		one.Scope = scope
		onBothStores(t, func(r *rig) {
			first := r.hold("")
			r.admits(0, 1, "")
			r.amends(settle, first, rules.Usage{}, nil)
			r.amends(settle, r.hold(""), rules.Usage{}, nil)
			r.admits(0, 1, "")
			r.remains("", 0, 1)
		}, rules.Rule{Name: "rate", Limit: perMinute(2)}, one)
	}
}

func TestReleaseOutlivesTheContext(t *testing.T) {
	onBothStores(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		req := r.request("")
		req.Cost = 9 // a slot's cost is the rule's to set
		res, _ := r.Take(ctx, req)
		cancel()
		for range 2 {
			if err := res.Ticket.Settle(ctx, rules.Usage{}); err != nil || res.Ticket == nil {
				r.Errorf("%+v: %v", res, err)
			}
			r.admits(1, 2, "")
			r.wait(rules.DefaultHold)
		}
	}, slots(1))
}

func TestDeadHoldersSlotLapsesAmidTraffic(t *testing.T) {
	onBothStores(t, func(r *rig) {
		r.hold("")
		for range 10 {
			r.remains("", 1)
			r.amends(settle, r.hold(""), rules.Usage{}, nil)
			r.wait(time.Second)
		}
		r.admits(2, 3, "")
	}, slots(2))
}

func TestSlotLastsOnlyWhileRenewed(t *testing.T) {
	onBothStores(t, func(r *rig) {
		text := r.hold("")
		for range 3 {
			r.wait(5 * time.Second)
			r.amends(renew, text, rules.Usage{}, nil)
		}
		r.admits(0, 1, "")
		r.wait(11 * time.Second)
		r.admits(1, 1, "")
		r.amends(settle, text, rules.Usage{}, rules.ErrNoTicket)
		r.amends(settle, text, rules.Usage{}, rules.ErrNoTicket)
		r.admits(0, 1, "")
	}, slots(1))
}

func TestOnlyCountedResponsesStartABan(t *testing.T) {
	onBothStores(t, func(r *rig) {
		guess := func(status int) func() bool {
			return func() bool {
				text := r.hold("user=ann")
				if text != "" {
					r.amends(settle, text, rules.Usage{Status: status}, nil)
				}
				return text != ""
			}
		}
		var flying []string
		for range 5 {
			flying = append(flying, r.hold("user=ann"))
		}
		r.admits(0, 1, "user=ann")
		for i, status := range []int{401, 200, 200, 302, 500} {
			r.amends(settle, flying[i], rules.Usage{Status: status}, nil)
		}
		r.remains("user=ann", 4)
		if n := parallel(100, guess(401)); n != 4 {
			r.Errorf("%d guesses got through, want 4", n)
		}
		r.wait(20 * time.Minute)
		res := r.take("user=ann")
		if d := res.Limits[0].Decision; len(res.Limits) != 1 || !d.Banned || d.Remaining != 0 || res.RetryAfter != 40*time.Minute {
			r.Errorf("during the ban: %+v", res)
		}
		r.admits(1, 1, "user=bob")
		r.wait(40 * time.Minute)
		r.remains("user=ann", 5)
	}, login)
}

func TestFirstRefusalStartsABan(t *testing.T) {
	onBothStores(t, func(r *rig) {
		r.admits(1, 2, "")
		r.wait(59 * time.Minute)
		r.admits(0, 1, "")
		r.wait(time.Minute)
		r.admits(1, 1, "")
	}, rules.Rule{Name: "api", Limit: perMinute(1), Ban: time.Hour})
}

// A deafStore makes one amendment and loses the answer.
type deafStore struct {
	mete.Store
	lost bool
}

var errLost = errors.New("no answer")

func (s *deafStore) Settle(ctx context.Context, list []mete.Settlement, decisions []mete.Decision) error {
	err := s.Store.Settle(ctx, list, decisions)
	if s.lost {
		return err
	}
	s.lost = true
	clear(decisions)
	return errLost
}

func TestFailedSettlementCanBeRepeated(t *testing.T) {
	r := newRig(t, budget)
	r.store = &deafStore{Store: r.store}
	r.load(budget)
	req := r.request("tenant=acme tokens=900")
	req.Hold = time.Minute
	res, _ := r.Take(t.Context(), req)
	for _, want := range []error{errLost, nil} {
		if err := res.Ticket.Settle(t.Context(), tokens(300)); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	r.remains("tenant=acme tokens=0", 700)
}

func TestAdaptiveLimitFallsWithFailures(t *testing.T) {
	onBothStores(t, func(r *rig) {
		for range 50 {
			var flying []string
			for text := r.hold(""); text != "" && len(flying) < 30; text = r.hold("") {
				flying = append(flying, text)
			}
			r.wait(100 * time.Millisecond)
			for _, text := range flying {
				r.amends(settle, text, rules.Usage{Status: 503}, nil)
			}
		}
		r.remains("", 2)
	}, rules.Rule{Name: "backend", Limit: mete.Concurrency(20).WithAdaptive(2)})
}

func TestCalendarOptionsOutliveOverridesAndCallersLimits(t *testing.T) {
	tokyo, err := zones.Parse("Asia/Tokyo")
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, rules.Rule{
		Name: "quota", Limit: mete.CalendarWindow(10, mete.Month).WithTimezone(tokyo).WithResetDay(5),
		From:      rules.From{Limit: "quota", Timezone: "user", ResetDay: "burst"},
		Overrides: []rules.Override{{Match: rules.Match{"plan": {"pro"}}, Limit: mete.CalendarWindow(99, mete.Month)}},
	})
	r.now = time.Date(2027, 2, 10, 0, 0, 0, 0, time.UTC)
	for attrs, want := range map[string]string{
		"": "03-04 15", "plan=pro": "03-04 15", "quota=7": "03-04 15", "quota=7/month": "03-04 15", "quota=7/day": "02-10 15",
		"plan=pro user=UTC burst=31": "02-28 00", "user=America/New_York burst=20": "02-20 05",
	} {
		if got := r.now.Add(r.take(attrs).ResetAfter).Format("01-02 15"); got != want {
			t.Errorf("%q: resets at %s, want %s", attrs, got, want)
		}
	}
	for _, attrs := range []string{"user=Local", "user=", "user=../UTC", "user=Mars/Olympus"} {
		r.rejects(r.request(attrs), "not a time zone")
	}
	r.rejects(r.request("burst=32"), "1 to 31")
}

func FuzzTicket(f *testing.F) {
	store, _ := mete.NewMemory()
	engine, err := rules.New(rules.Set{Attributes: attributes, Rules: []rules.Rule{
		{Name: "login", Limit: mete.CalendarWindow(5, mete.Day), CountStatus: []int{401}, Ban: time.Hour},
		{Name: "slots", Limit: mete.Concurrency(9).WithAdaptive(1)},
	}}, store)
	if err != nil {
		f.Fatal(err)
	}
	req := engine.NewRequest(rules.ViaAPI)
	req.Portable = true
	res, _ := engine.Take(f.Context(), req)
	raw, _ := base64.RawURLEncoding.DecodeString(res.Ticket.String())
	raw[1]++
	f.Add(raw)
	f.Fuzz(func(t *testing.T, raw []byte) {
		text := base64.RawURLEncoding.EncodeToString(raw)
		ticket, err := engine.Ticket(text)
		if err == nil {
			err = ticket.Settle(t.Context(), rules.Usage{Status: 401})
		}
		if !errors.Is(err, rules.ErrNoTicket) && text != res.Ticket.String() {
			t.Errorf("got %v", err)
		}
	})
}
