package mete_test

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
)

func TestOverflowIsCorrectedWhereItWasCounted(t *testing.T) {
	m, room := memoryAt(0), mete.NewRoom("api")
	m.SetRooms(mete.NewHolder(), []mete.Room{room}, nil)
	c := mete.Charge{Limit: mete.FixedWindow(100, time.Hour), Cost: 10, Room: room, Overflow: true}
	var d mete.Decision
	for i := 0; i < 30_000 && !d.Degraded; i++ {
		c.Key = mete.NewKey("api").With(fmt.Sprint(i))
		d = must(takeOne(t, m, c))
	}
	equal(t, "basis", d.Basis, mete.FromOverflow)
	after := make([]mete.Decision, 1)
	amend := func(a mete.Amendment) int64 {
		a.Key, a.Limit, a.Room, a.Overflow = c.Key, c.Limit, room, true
		equal(t, "Amend", m.Amend(t.Context(), []mete.Amendment{a}, after), nil)
		return after[0].Remaining
	}
	equal(t, "after a refund", amend(mete.Amendment{Change: -4, Receipt: d.Receipt, Basis: d.Basis}), 94)
	equal(t, "after a debt", amend(mete.Amendment{Change: 14}), 80)

	c.Holder, c.Hold = mete.NewHolder(), time.Minute
	equal(t, "after a hold", must(takeOne(t, m, c)).Remaining, 70)
	m = restoredAt(t, snapshot(m), 0)
	end := mete.Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Cost: 80, Ban: time.Hour}
	equal(t, "Settle", m.Settle(t.Context(), []mete.Settlement{end}, after), nil)
	if d := after[0]; !d.Allowed() || d.Remaining != 0 || d.Banned || !d.Degraded {
		t.Errorf("settled after a restart: %+v", d)
	}
}

func TestAReportIsMadeOnceBesideAFullRoom(t *testing.T) {
	m, full, other := memoryAt(0), mete.NewRoom("full"), mete.NewRoom("other")
	m.SetRooms(mete.NewHolder(), []mete.Room{full, other}, nil)
	report := mete.Charge{Limit: mete.FixedWindow(100, time.Hour), Cost: 60, Postpaid: true, Overflow: true}
	charges, decisions := []mete.Charge{report, report}, make([]mete.Decision, 2)
	charges[0].Room = full
	charges[1].Room = other
	for i := 0; i < 30_000 && !decisions[0].Degraded; i++ {
		charges[0].Key = mete.NewKey("full").With(fmt.Sprint(i))
		decisions[0] = must(takeOne(t, m, charges[0]))
	}
	for i, outcome := range []mete.Outcome{mete.Allowed, mete.Allowed, mete.Limited} {
		equal(t, "Take", m.Take(t.Context(), charges, decisions), nil)
		equal(t, "the other room's outcome", decisions[1].Outcome, outcome)
		equal(t, "what it has left", decisions[1].Remaining, max(40-60*int64(i), 0))
		equal(t, "recorded in the overflow", decisions[0].Degraded && decisions[0].Receipt != 0, true)
	}
}

func TestRestartsOfAFullStoreStayWithinTheBudget(t *testing.T) {
	m := memoryAt(0)
	for round := range 4 {
		for i := range 25_000 {
			key := mete.NewKey(fmt.Sprint(round, " ", i))
			_, _ = takeOne(t, m, mete.Charge{Key: key, Limit: mete.FixedWindow(1, time.Hour), Cost: 1})
		}
		saved := snapshot(m)
		m = memoryAt(0)
		if round == 3 { // rooms make each slot larger
			m.SetRooms(mete.NewHolder(), []mete.Room{mete.NewRoom("api")}, nil)
		}
		equal(t, "Restore", m.Restore(bytes.NewReader(saved)), nil)
		if m.Bytes() > m.MaxBytes() {
			t.Errorf("restart %d: %d bytes in a budget of %d", round, m.Bytes(), m.MaxBytes())
		}
	}
}

func TestCalendarQuotasFollowTheWallClockForwardOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := must(mete.NewMemory(mete.WithMaxMemory(1 << 20)))
		var ahead atomic.Int64
		m.SetWall(func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) })
		takeAt := func(lead time.Duration) mete.Decision {
			ahead.Store(int64(lead))
			time.Sleep(time.Second)
			return must(takeOne(t, m, mete.Charge{Limit: mete.CalendarWindow(1, mete.Day), Cost: 1}))
		}
		equal(t, "at first", takeAt(0).Outcome, mete.Allowed)
		equal(t, "the wait, ten hours on", takeAt(10*time.Hour).RetryAfter, 14*time.Hour-2*time.Second)
		equal(t, "the next day", takeAt(25*time.Hour).Outcome, mete.Allowed)
		equal(t, "set back", takeAt(-48*time.Hour).Outcome, mete.Limited)
		equal(t, "set forward again", takeAt(25*time.Hour).Outcome, mete.Limited)
	})
}
