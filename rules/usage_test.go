package rules_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

var calls = rules.Rule{Name: "calls", Key: []string{"user"}, Limit: mete.CalendarWindow(100, mete.Month)}

func cost(n int64) rules.Usage { return rules.Usage{Cost: &n} }

// inBothForms runs a test with tickets that stay in the process, and with those that
// are read back from their text.
func inBothForms(t *testing.T, test func(r *rig, take func(string, time.Duration) *rules.Ticket), list ...rules.Rule) {
	for name, portable := range map[string]bool{"value": false, "text": true} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, func(r *rig) {
				test(r, func(attrs string, hold time.Duration) *rules.Ticket { return r.ticket(attrs, hold, portable) })
			}, list...)
		})
	}
}

func (r *rig) ticket(attrs string, hold time.Duration, portable bool) *rules.Ticket {
	r.Helper()
	req := r.request(attrs)
	defer req.Release()
	req.Hold = hold
	req.Portable = portable
	res, err := r.Take(r.Context(), req)
	if err != nil || !res.Allowed() {
		r.Fatalf("%q: got %+v, %v", attrs, res, err)
	}
	if !portable || res.Ticket == nil {
		return res.Ticket
	}
	ticket, err := r.Ticket(res.Ticket.String())
	if err != nil {
		r.Fatal(err)
	}
	return ticket
}

func (r *rig) refusesUsage(ticket *rules.Ticket, u rules.Usage, fix string) {
	r.Helper()
	for _, err := range []error{ticket.Renew(r.Context(), u), ticket.Settle(r.Context(), u)} {
		if !errors.Is(err, mete.ErrInvalid) || !strings.Contains(err.Error(), fix) {
			r.Errorf("%+v: got %v, want an invalid input that mentions %s", u, err, fix)
		}
	}
}

func (r *rig) gets(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Errorf("got %v, want %v", err, want)
	}
}

func TestCostThatWasNotHeldIsRefused(t *testing.T) {
	inBothForms(t, func(r *rig, take func(string, time.Duration) *rules.Ticket) {
		const attrs = "tenant=acme user=ann tokens=10"
		ticket := take(attrs, 0)
		r.refusesUsage(ticket, tokens(900), "hold_ms")
		r.refusesUsage(ticket, cost(900), "hold_ms")
		r.remains(attrs, 990, 99, 1)
		r.gets(ticket.Settle(r.Context(), tokens(10)), nil) // as it was charged
		r.remains(attrs, 990, 99, 2)
	}, budget, calls, slots(2))
}

func TestCostWithNoTicketIsRefused(t *testing.T) {
	r := newRig(t, budget)
	ticket := r.ticket("tenant=acme tokens=10", 0, false)
	r.refusesUsage(ticket, tokens(900), "WithHold")
	r.refusesUsage(ticket, cost(900), "WithHold")
	r.gets(ticket.Settle(t.Context(), rules.Usage{Status: 200}), nil)
}

func TestCostUnderTheWrongNameIsRefused(t *testing.T) {
	inBothForms(t, func(r *rig, take func(string, time.Duration) *rules.Ticket) {
		ticket := take("tenant=acme tokens=10", time.Minute)
		r.refusesUsage(ticket, cost(900), `"tokens"`)
		r.refusesUsage(ticket, rules.Usage{Attributes: map[string]int64{"quota": 900}}, `"tokens"`)
		r.gets(ticket.Settle(r.Context(), tokens(900)), nil)
		r.remains("tenant=acme tokens=0", 100, 2)

		ticket = take("user=ann", time.Minute)
		r.refusesUsage(ticket, rules.Usage{Attributes: map[string]int64{"quota": 9}}, `"cost"`)
		r.gets(ticket.Settle(r.Context(), cost(9)), nil)
		r.remains("user=ann", 91, 2)

		r.load(budget, slots(2))
		both := tokens(20)
		both.Cost = new(int64(900))
		r.refusesUsage(take("tenant=b tokens=10", time.Minute), both, `"cost"`)
	}, budget, calls, slots(2))
}

func TestCostThatNoRuleHasAClaimOnIsNoError(t *testing.T) {
	inBothForms(t, func(r *rig, take func(string, time.Duration) *rules.Ticket) {
		for _, attrs := range []string{"", "user=ann"} {
			ticket := take(attrs, time.Minute)
			r.gets(ticket.Renew(r.Context(), tokens(900)), nil)
			r.gets(ticket.Settle(r.Context(), tokens(900)), nil)
		}
		r.gets(take("", time.Minute).Settle(r.Context(), cost(9)), nil)
	}, budget, calls)
}

func TestLateSettlementCorrectsTheCostOnce(t *testing.T) {
	inBothForms(t, func(r *rig, take func(string, time.Duration) *rules.Ticket) {
		const attrs = "tenant=acme tokens=10"
		ticket := take(attrs, 300*time.Millisecond)
		r.wait(500 * time.Millisecond)
		r.remains(attrs, 990, 1)
		r.gets(ticket.Renew(r.Context(), tokens(500)), rules.ErrNoTicket) // its slot has gone
		r.remains(attrs, 990, 1)

		r.wait(time.Hour - 500*time.Millisecond)
		take("", time.Minute)
		r.gets(ticket.Settle(r.Context(), tokens(900)), nil)
		r.gets(ticket.Settle(r.Context(), tokens(900)), nil)
		r.remains(attrs, 100, 0)
	}, budget, slots(1))
}

func TestRenewalMovesTheGrace(t *testing.T) {
	inBothForms(t, func(r *rig, take func(string, time.Duration) *rules.Ticket) {
		ticket := take("tenant=acme tokens=10", time.Second)
		r.wait(30 * time.Minute)
		r.gets(ticket.Renew(r.Context(), tokens(20)), nil)
		r.wait(time.Hour)
		r.gets(ticket.Settle(r.Context(), tokens(900)), nil)
		r.remains("tenant=acme tokens=0", 100)
	}, budget)
}

func TestHoldSettledInTimeIsNotKeptLonger(t *testing.T) {
	onBothStores(t, func(r *rig) {
		text := r.hold("tenant=acme tokens=10")
		r.amends(settle, text, tokens(5), nil)
		r.wait(10*time.Second - time.Microsecond)
		r.amends(settle, text, tokens(5), nil)
		r.wait(time.Microsecond)
		r.amends(settle, text, tokens(5), rules.ErrNoTicket)
	}, budget)
}

func TestAbandonedHoldsLeaveRoomForKeys(t *testing.T) {
	r := newRig(t, budget)
	r.useMemory(1 << 20)
	r.load(budget)
	for range 60_000 { // they would fill the budget twice over
		r.ticket("tenant=acme tokens=0", time.Millisecond, false)
		r.wait(time.Millisecond)
	}
	r.admits(1, 1, "tenant=new tokens=1")
}

func TestCostThatMissesOneRuleIsReported(t *testing.T) {
	onNode := budget
	onNode.Scope = rules.ScopeNode
	onBothStores(t, func(r *rig) {
		text := r.hold("tenant=acme user=ann tokens=10")
		r.load(onNode, calls) // as another node
		want := rules.ErrNoTicket
		if _, isOneNode := r.store.(*mete.Memory); isOneNode {
			want = nil
		}
		r.amends(renew, text, tokens(900), want)
		r.amends(settle, text, tokens(900), want)
	}, onNode, calls)
}

func TestTicketSettlesInAFixedZone(t *testing.T) {
	for _, name := range []string{"UTC+5:30", "", "UTC", "CET"} {
		rule := budget
		rule.Limit = rule.Limit.WithTimezone(time.FixedZone(name, 19800))
		onBothStores(t, func(r *rig) {
			r.amends(settle, r.hold("tenant=acme tokens=10"), tokens(900), nil)
			r.remains("tenant=acme tokens=0", 100)
		}, rule)
	}
}

func TestStatedBurstScalesWithTheCallersRate(t *testing.T) {
	bucket := mete.TokenBucket(10, time.Minute)
	queue := mete.LeakyBucket(10, time.Second)
	for _, c := range []struct {
		limit    mete.Limit
		quota    string
		capacity int64
	}{
		{bucket.WithBurst(2), "10", 2},
		{bucket.WithBurst(2), "104", 20},
		{bucket.WithBurst(2), "1", 1},
		{bucket.WithBurst(2), "10/s", 120},
		{bucket.WithBurst(10), "1/s", 60},
		{bucket, "1/s", 1},
		{bucket.WithBurst(2), "30 burst=4", 4},
		{queue.WithQueue(2), "20", 5},
		{queue.WithQueue(0), "20", 1},
	} {
		rule := rules.Rule{Name: "api", Limit: c.limit, Cost: rules.CostFrom("tokens"), From: rules.From{Limit: "quota"}}
		if strings.Contains(c.quota, "burst") {
			rule.From.Burst = "burst"
		}
		r := newRig(t, rule)
		for n, want := range map[int64]mete.Outcome{c.capacity: mete.Allowed, c.capacity + 1: mete.Never} {
			if got := r.take(fmt.Sprintf("quota=%s tokens=%d", c.quota, n)).Outcome; got != want {
				t.Errorf("%v at %s: cost %d is %v, want %v", c.limit, c.quota, n, got, want)
			}
		}
	}
}

func TestSecondSettlementAtAnotherCostIsReported(t *testing.T) {
	inBothForms(t, func(r *rig, take func(string, time.Duration) *rules.Ticket) {
		for first, settled := range map[*rules.Usage]int64{new(tokens(900)): 900, new(tokens(0)): 0, {}: 10} {
			attrs := fmt.Sprintf("tenant=t%d tokens=", settled)
			ticket := take(attrs+"10", time.Minute)
			r.gets(ticket.Settle(r.Context(), *first), nil)
			for _, n := range []int64{0, 10, 900, 950, 950, settled} {
				err := ticket.Settle(r.Context(), tokens(n))
				isTold := errors.Is(err, rules.ErrNoTicket) && strings.Contains(err.Error(), "not recorded")
				if n == settled && err != nil || n != settled && !isTold {
					r.Errorf("%d after %d: got %v", n, settled, err)
				}
				if text := ticket.String(); text != "" {
					r.amends(settle, text, tokens(settled), nil)
					r.amends(settle, text, tokens(settled+1), rules.ErrNoTicket)
				}
			}
			r.gets(ticket.Settle(r.Context(), rules.Usage{}), nil)
			r.remains(attrs+"0", 1000-settled, 2)
		}
	}, budget, slots(2))
}

func TestSettledCostIsKnownAfterARestore(t *testing.T) {
	r := newRig(t, budget)
	text := r.hold("tenant=acme tokens=10")
	r.amends(settle, text, tokens(900), nil)
	var saved bytes.Buffer
	r.gets(r.store.(*mete.Memory).Save(&saved), nil)
	r.wait(-time.Second) // the restore shifts every state
	r.useMemory(1 << 20)
	r.gets(r.store.(*mete.Memory).Restore(&saved), nil)
	r.load(budget)
	r.amends(settle, text, tokens(900), nil)
	r.amends(settle, text, tokens(10), rules.ErrNoTicket)
}

func TestZoneThatATicketCannotNameIsRefused(t *testing.T) {
	data, err := os.ReadFile("/usr/share/zoneinfo/Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{"Office": mete.ErrInvalid, "": mete.ErrInvalid, "Europe/Paris": nil} {
		zone, err := time.LoadLocationFromTZData(name, data)
		if err != nil {
			t.Fatal(err)
		}
		rule := budget
		rule.Limit = rule.Limit.WithTimezone(zone)
		if err := rule.Limit.Err(); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", name, err, want)
		}
		if want == nil {
			onBothStores(t, func(r *rig) {
				r.amends(settle, r.hold("tenant=acme tokens=10"), tokens(900), nil)
				r.remains("tenant=acme tokens=0", 100)
			}, rule)
		}
	}
}
