package rules_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/fleettest"
	"github.com/mete/mete/rules"
)

// A flakyStore can be down, or lose the reply to one claim of an event.
type flakyStore struct {
	*mete.Memory
	down, losesReply atomic.Bool
	takes            atomic.Int64
}

var errFlaky = errors.New("no answer")

func (s *flakyStore) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	s.takes.Add(1)
	isClaim := charges[0].Limit.Algorithm() == mete.AlgTokenBucket
	if s.down.Load() && isClaim {
		return errFlaky
	}
	err := s.Memory.Take(ctx, charges, decisions)
	if isClaim && s.losesReply.Swap(false) {
		clear(decisions)
		return errFlaky
	}
	return err
}

// An audience hears the events of several engines on one store.
type audience struct {
	*testing.T
	store *flakyStore
	rule  rules.Rule
	// remote, if set, replaces the store, and each engine reaches it through a node.
	remote *fleettest.Remote

	mu     sync.Mutex
	events []rules.Event
}

func withAudience(t *testing.T, test func(a *audience)) {
	synctest.Test(t, func(t *testing.T) {
		memory, err := mete.NewMemory(mete.WithClock(time.Now))
		if err != nil {
			t.Fatal(err)
		}
		rule := rules.Rule{
			Name: "daily", Key: []string{"tenant"}, Limit: mete.CalendarWindow(100, mete.Day), Notify: []int{80, 100},
		}
		test(&audience{T: t, store: &flakyStore{Memory: memory}, rule: rule})
	})
}

func (a *audience) node() *rules.Engine {
	set := rules.Set{Attributes: attributes, Rules: []rules.Rule{a.rule}}
	var store mete.Store = a.store
	if a.remote != nil {
		node, err := fleet.NewNode(fleet.Config{Config: a.remote.Config(2), Group: fleettest.OneGroup, MaxCharges: 8}, nil)
		if err != nil {
			a.Fatal(err)
		}
		a.Cleanup(node.Close)
		store = node
	}
	e, err := rules.New(set, store, engine.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		a.Fatal(err)
	}
	e.OnThreshold(func(event rules.Event) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.events = append(a.events, event)
	})
	a.Cleanup(e.Close)
	return e
}

// spend returns the text of the ticket, if hold is set.
func (a *audience) spend(e *rules.Engine, cost int64, hold time.Duration) string {
	r := e.NewRequest(rules.ViaAPI)
	defer r.Release()
	r.Cost = cost
	r.Hold = hold
	r.Portable = true
	if err := r.Set(a.rule.Key[0], "acme"); err != nil {
		a.Fatal(err)
	}
	res, err := e.Take(a.Context(), r)
	if err != nil {
		a.Fatal(err)
	}
	return res.Ticket.String()
}

// correct settles or renews a ticket.
func (a *audience) correct(
	e *rules.Engine, how func(*rules.Ticket, context.Context, rules.Usage) error, text string, cost int64,
) {
	ticket, err := e.Ticket(text)
	if err == nil {
		err = how(ticket, a.Context(), rules.Usage{Cost: &cost})
	}
	if err != nil {
		a.Fatal(err)
	}
}

// hears checks the events since the last call, and returns them.
func (a *audience) hears(want ...string) []rules.Event {
	a.Helper()
	time.Sleep(5 * time.Second)
	a.mu.Lock()
	defer a.mu.Unlock()
	events := a.events
	a.events = nil
	var got []string
	for _, e := range events {
		got = append(got, fmt.Sprintf("%d%%: %d of %d", e.Threshold, e.Used, e.Limit))
	}
	if !slices.Equal(got, want) {
		a.Fatalf("events %q, want %q", got, want)
	}
	return events
}

func TestEachThresholdHasOneEventOverNodesRestartsAndPeriods(t *testing.T) {
	withAudience(t, func(a *audience) {
		one, two := a.node(), a.node()
		a.spend(one, 79, 0)
		a.hears()
		a.spend(two, 1, 0)
		first := a.hears("80%: 80 of 100")[0]
		midnight := time.Date(2000, 1, 2, 0, 0, 0, 0, time.UTC)
		if first.Rule != "daily" || first.Attributes["tenant"] != "acme" || !first.PeriodEnd.Equal(midnight) {
			t.Errorf("%+v", first)
		}
		a.spend(one, 1, 0)
		a.spend(a.node(), 1, 0)
		a.hears()
		a.spend(one, 18, 0)
		a.spend(two, 1, 0)
		a.hears("100%: 100 of 100")

		time.Sleep(24 * time.Hour)
		a.spend(two, 85, 0)
		if next := a.hears("80%: 85 of 100")[0]; next.ID == first.ID {
			t.Errorf("two periods have the ID %s", next.ID)
		}
	})
}

func TestATakePastAThresholdAsksTheStoreOnce(t *testing.T) {
	withAudience(t, func(a *audience) {
		e := a.node()
		a.spend(e, 80, 0)
		a.hears("80%: 80 of 100")
		before := a.store.takes.Load()
		for range 10 {
			a.spend(e, 1, 0)
			a.hears()
		}
		if got := a.store.takes.Load() - before; got != 10 {
			t.Errorf("%d calls for 10 takes", got)
		}
	})
}

func TestTheFirstRefusalIsAHundredPercent(t *testing.T) {
	withAudience(t, func(a *audience) {
		e := a.node()
		a.spend(e, 50, 0)
		a.spend(e, 60, 0)
		a.hears("100%: 50 of 100")
		a.spend(e, 50, 0)
		a.spend(e, 1, 0)
		a.hears("80%: 100 of 100")
	})
}

func TestAChangedTotalArmsThresholdsAgain(t *testing.T) {
	withAudience(t, func(a *audience) {
		e := a.node()
		a.spend(e, 90, 0)
		a.hears("80%: 90 of 100")
		a.rule.Limit = a.rule.Limit.WithCount(200)
		if err := e.SetRules(rules.Set{Attributes: attributes, Rules: []rules.Rule{a.rule}}); err != nil {
			t.Fatal(err)
		}
		a.spend(e, 69, 0)
		a.hears()
		a.spend(e, 1, 0)
		a.hears("80%: 160 of 200")
	})
}

func TestOpenEstimatesReachNoThreshold(t *testing.T) {
	withAudience(t, func(a *audience) {
		one, two := a.node(), a.node()
		ticket := a.spend(one, 30, time.Hour)
		a.correct(two, (*rules.Ticket).Renew, ticket, 60)
		a.spend(two, 30, 0)
		a.spend(one, 10, 0)
		a.hears()
		a.correct(two, (*rules.Ticket).Renew, ticket, 110)
		a.spend(two, 0, 0) // refused, in debt
		a.hears("100%: 150 of 100")
		a.correct(two, (*rules.Ticket).Settle, ticket, 5)
		a.hears()

		ticket = a.spend(one, 1, time.Hour)
		a.hears()
		a.correct(a.node(), (*rules.Ticket).Settle, ticket, 40)
		a.hears("80%: 85 of 100")
	})
}

func TestALapsedEstimateReachesAThreshold(t *testing.T) {
	withAudience(t, func(a *audience) {
		a.spend(a.node(), 90, time.Minute)
		a.hears()
		time.Sleep(time.Minute)
		a.hears("80%: 90 of 100")
	})
}

func TestAPostpaidReportReachesSeveralThresholds(t *testing.T) {
	withAudience(t, func(a *audience) {
		a.rule.Postpaid = true
		a.spend(a.node(), 130, 0)
		a.hears("80%: 130 of 100", "100%: 130 of 100")
	})
}

func TestAClaimSurvivesAnOutageAndALostReply(t *testing.T) {
	withAudience(t, func(a *audience) {
		one, two := a.node(), a.node()
		a.store.down.Store(true)
		a.spend(one, 80, 0)
		a.spend(two, 0, 0)
		a.hears()
		a.store.losesReply.Store(true)
		a.store.down.Store(false)
		a.hears("80%: 80 of 100")
		a.hears()
	})
}

func TestClosingGivesTheEventsThatAreDue(t *testing.T) {
	withAudience(t, func(a *audience) {
		e := a.node()
		a.spend(e, 80, 0)
		e.Close()
		if len(a.events) != 1 {
			t.Errorf("%d events", len(a.events))
		}
	})
}

func TestAnEventShowsNoSecret(t *testing.T) {
	withAudience(t, func(a *audience) {
		a.rule.Key = []string{"api_key"}
		a.spend(a.node(), 80, 0)
		if got := a.hears("80%: 80 of 100")[0].Attributes["api_key"]; !strings.HasPrefix(got, "digest:") {
			t.Errorf("api_key is %q", got)
		}
	})
}

func TestALeasedBlockThatGoesBackReachesNoThreshold(t *testing.T) {
	withAudience(t, func(a *audience) {
		a.remote = fleettest.NewRemote(a.T)
		a.rule.Lease = true
		a.rule.Limit = a.rule.Limit.WithCount(10_000)
		one, two := a.node(), a.node()
		for range 7990 {
			a.spend(one, 1, 0)
			time.Sleep(50 * time.Microsecond)
		}
		if used := 10_000 - a.remote.Left(a.T, a.charge(one)); used < 8000 {
			t.Fatalf("the block ends at %d, short of the threshold", used)
		}
		a.spend(two, 1, 0)
		a.hears()
		a.spend(two, 9, 0)
		a.hears("80%: 8000 of 10000")
	})
}

func (a *audience) charge(e *rules.Engine) mete.Charge {
	key, err := e.Key(a.rule.Name, map[string]string{"tenant": "acme"})
	if err != nil {
		a.Fatal(err)
	}
	return mete.Charge{Key: key, Limit: a.rule.Limit}
}

func TestAWriteBackReachesAThreshold(t *testing.T) {
	withAudience(t, func(a *audience) {
		a.remote = fleettest.NewRemote(a.T)
		one, two := a.node(), a.node()
		a.spend(one, 70, 0)
		a.spend(two, 1, 0)
		a.remote.Down.Store(true)
		a.spend(one, 5, 0)
		a.spend(two, 5, 0)
		a.spend(two, 40, 0) // refused by the share
		a.hears()
		a.remote.Down.Store(false)
		a.hears("80%: 81 of 100")
	})
}

func TestAGrantArmsThresholdsAgain(t *testing.T) {
	withAudience(t, func(a *audience) {
		a.remote = fleettest.NewRemote(a.T)
		e := a.node()
		a.spend(e, 100, 0)
		a.hears("80%: 100 of 100", "100%: 100 of 100")
		if _, err := e.Grant(a.Context(), "daily", map[string]string{"tenant": "acme"}, 10, ""); err != nil {
			t.Fatal(err)
		}
		a.hears("80%: 100 of 110")
		a.spend(e, 10, 0)
		a.hears("100%: 110 of 110")
	})
}

func TestAGroupReachesAThresholdAndAPeekDoesNot(t *testing.T) {
	withAudience(t, func(a *audience) {
		e := (*engine.Engine)(a.node())
		take := func(cost int64, peek bool) {
			group := e.NewGroup(rules.ViaAPI)
			defer group.Release()
			part := group.Add()
			part.Cost = cost
			part.Peek = peek
			if err := part.Set("tenant", "acme"); err != nil {
				t.Fatal(err)
			}
			e.TakeGroup(a.Context(), group)
		}
		take(200, true)
		a.hears()
		take(80, false)
		a.hears("80%: 80 of 100")
	})
}

func TestThresholdsFollowALedgerOfSettledUsage(t *testing.T) {
	for seed := range uint64(20) {
		withAudience(t, func(a *audience) {
			random := rand.New(rand.NewPCG(seed, 0))
			a.remote = fleettest.NewRemote(a.T)
			a.rule.Limit = a.rule.Limit.WithCount(10_000)
			a.rule.Notify = []int{1, 2, 3, 5, 8}
			nodes := []*rules.Engine{a.node(), a.node(), a.node()}
			var settled int64
			var tickets []string
			for step := 0; step < 60 || len(tickets) > 0; step++ {
				node, cost := nodes[random.IntN(3)], random.Int64N(60)
				switch kind := random.IntN(3); {
				case len(tickets) > 0 && (kind == 0 || step >= 60):
					a.correct(node, (*rules.Ticket).Settle, tickets[0], cost)
					tickets = tickets[1:]
				case kind == 1:
					tickets = append(tickets, a.spend(node, 4*cost, time.Hour))
					cost = 0
				default:
					a.spend(node, cost, 0)
				}
				var want []string
				for _, percent := range a.rule.Notify {
					if at := int64(100 * percent); settled < at && settled+cost >= at {
						want = append(want, fmt.Sprintf("%d%%: %d of 10000", percent, settled+cost))
					}
				}
				settled += cost
				a.hears(want...)
			}
		})
	}
}

func TestAKeyThatWasForgottenHasNoSecondEvent(t *testing.T) {
	withAudience(t, func(a *audience) {
		const keys = 101_000 // more than a node remembers
		e := a.node()
		spend := func(tenant int, cost int64) {
			r := e.NewRequest(rules.ViaAPI)
			defer r.Release()
			r.Cost = cost
			err := r.Set("tenant", fmt.Sprint(tenant))
			if err == nil {
				_, err = e.Take(a.Context(), r)
			}
			if err != nil {
				t.Fatal(err)
			}
			if tenant%500 == 0 {
				time.Sleep(time.Second)
			}
		}
		for tenant := range keys {
			spend(tenant, 80)
		}
		for tenant := range 1000 {
			spend(tenant, 1)
		}
		e.Close()
		if len(a.events) != keys {
			t.Errorf("%d events for %d keys", len(a.events), keys)
		}
	})
}
