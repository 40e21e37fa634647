package mete_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mete/mete"
)

func tenantCharge(limit mete.Limit, tenant string, cost int64) mete.Charge {
	return mete.Charge{
		Key: mete.NewKey("db"), Limit: limit, Cost: cost, Tenant: mete.NewKey("tenant").With(tenant), Weight: 1,
	}
}

func TestTenantsStayWithinTheirRulesRoom(t *testing.T) {
	m, room, other := memoryAt(0), mete.NewRoom("db"), mete.NewRoom("other")
	m.SetRooms(mete.NewHolder(), []mete.Room{room, other}, nil)
	var c mete.Charge
	var d mete.Decision
	var admitted int64
	for admitted < 30_000 && !d.Degraded {
		c = tenantCharge(mete.TokenBucket(100_000, time.Hour), fmt.Sprint(admitted), 1)
		c.Room = room
		c.Overflow = true
		d = must(takeOne(t, m, c))
		admitted++
	}
	equal(t, "a tenant found no room", d.Degraded, true)
	equal(t, "basis", d.Basis, mete.FromStore)
	equal(t, "counted in the budget", d.Used, admitted)
	equal(t, "within the memory budget", m.Bytes() <= m.MaxBytes(), true)

	c.Overflow = false
	_, err := takeOne(t, m, c)
	equal(t, "without overflow", err, mete.ErrFull)

	after := make([]mete.Decision, 1)
	more := mete.Amendment{Key: c.Key, Limit: c.Limit, Tenant: c.Tenant, Room: room, Change: 5}
	equal(t, "Amend", m.Amend(t.Context(), []mete.Amendment{more}, after), nil)
	equal(t, "the budget is still corrected", after[0].Used, admitted+5)
	equal(t, "and that is degraded", after[0].Degraded, true)

	neighbour := mete.Charge{Key: mete.NewKey("other"), Limit: c.Limit, Cost: 1, Room: other}
	equal(t, "another rule's new key", must(takeOne(t, m, neighbour)).Outcome, mete.Allowed)
}

func TestTenantsUsageSurvivesARestart(t *testing.T) {
	for _, limit := range []mete.Limit{mete.TokenBucket(100, time.Hour), mete.Concurrency(100)} {
		m, c := memoryAt(0), tenantCharge(limit, "a", 40)
		c.Holder = mete.NewHolder()
		c.Hold = time.Minute
		must(takeOne(t, m, c))
		m = restoredAt(t, snapshot(m), 0)
		c.Peek = true
		equal(t, "what remains for it", must(takeOne(t, m, c)).Remaining, 50)
	}
}

func TestHeadroomThatCanNeverAdmitNeedsNoStore(t *testing.T) {
	c := mete.Charge{Limit: mete.TokenBucket(10, time.Hour), Cost: 6, Headroom: 50}
	equal(t, "decision", mete.FailAllow.Decide(&c), mete.Decision{Outcome: mete.Never, Reason: mete.ForHeadroom, Limit: 10})
	equal(t, "leasable", c.Leasable(), false)
}

func TestAFairDecisionAllocatesNothing(t *testing.T) {
	m := memoryAt(0)
	charges := []mete.Charge{
		tenantCharge(mete.TokenBucket(50, time.Hour), "a", 1),
		{Limit: mete.FixedWindow(1000, time.Hour), Cost: 1},
	}
	decisions := make([]mete.Decision, 2)
	allocations := testing.AllocsPerRun(50, func() {
		equal(t, "alone", m.Take(t.Context(), charges[:1], decisions[:1]), nil)
		equal(t, "beside another", m.Take(t.Context(), charges, decisions), nil)
	})
	equal(t, "allocations", allocations, 0)
}

func TestManyFairChargesAreMadeTogether(t *testing.T) {
	m := memoryAt(0)
	charges, decisions := make([]mete.Charge, 20), make([]mete.Decision, 20)
	for i := range charges {
		charges[i] = tenantCharge(mete.TokenBucket(100, time.Hour), "a", 40)
		charges[i].Key = mete.NewKey(fmt.Sprint(i))
	}
	for _, remaining := range []int64{50, 0} {
		equal(t, "Take", m.Take(t.Context(), charges, decisions), nil)
		for _, d := range decisions {
			equal(t, "outcome", d.Outcome, mete.Allowed)
			equal(t, "remaining", d.Remaining, remaining)
		}
	}
}
