package mete_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/storetest"
)

const oneDay = 24 * time.Hour

func TestMemoryIsABookkeeper(t *testing.T) {
	storetest.RunBookkeeper(t, func(_ *testing.T, now func() time.Time) mete.Store {
		return must(mete.NewMemory(mete.WithClock(now), mete.WithMaxMemory(1<<20)))
	})
}

// restarting is a store that is saved and restored before every call.
type restarting struct {
	mu     sync.Mutex
	t      *testing.T
	now    func() time.Time
	memory *mete.Memory
}

// restart returns with the lock held.
func (r *restarting) restart() *mete.Memory {
	r.mu.Lock()
	next := must(mete.NewMemory(mete.WithClock(r.now), mete.WithMaxMemory(256<<10)))
	if r.memory != nil {
		equal(r.t, "Restore", next.Restore(bytes.NewReader(snapshot(r.memory))), nil)
	}
	r.memory = next
	return next
}

func (r *restarting) Take(ctx context.Context, c []mete.Charge, d []mete.Decision) error {
	defer r.mu.Unlock()
	return r.restart().Take(ctx, c, d)
}

func (r *restarting) Amend(ctx context.Context, a []mete.Amendment, d []mete.Decision) error {
	defer r.mu.Unlock()
	return r.restart().Amend(ctx, a, d)
}

func (r *restarting) Settle(ctx context.Context, s []mete.Settlement, d []mete.Decision) error {
	defer r.mu.Unlock()
	return r.restart().Settle(ctx, s, d)
}

func (r *restarting) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	defer r.mu.Unlock()
	return r.restart().Reset(ctx, key, limit)
}

func (r *restarting) Grant(ctx context.Context, g mete.Grant) (mete.Decision, bool, error) {
	defer r.mu.Unlock()
	return r.restart().Grant(ctx, g)
}

func (r *restarting) Records(ctx context.Context, q mete.RecordQuery) ([]mete.Record, string, error) {
	if q.Cursor != "" { // which does not outlast a store
		return r.memory.Records(ctx, q)
	}
	defer r.mu.Unlock()
	return r.restart().Records(ctx, q)
}

func TestRecordsAndGrantsOutlastRestarts(t *testing.T) {
	storetest.RunBookkeeper(t, func(t *testing.T, now func() time.Time) mete.Store {
		r := &restarting{t: t, now: now}
		r.restart()
		r.mu.Unlock()
		return r
	})
}

func recorded(subject string, cost int64) mete.Charge {
	return mete.Charge{
		Key: mete.NewKey("daily").With(subject), Limit: mete.CalendarWindow(1e9, mete.Day), Cost: cost,
		Label: mete.Label{Book: "daily", Text: subject},
	}
}

func takeFrom(m *mete.Memory, c mete.Charge) mete.Decision {
	var d [1]mete.Decision
	_ = m.Take(context.Background(), []mete.Charge{c}, d[:]) // the outcome tells
	return d[0]
}

// usedIn sums each key's records.
func usedIn(t *testing.T, m *mete.Memory, betweenPages func()) map[string]int64 {
	t.Helper()
	used := map[string]int64{}
	q := mete.RecordQuery{Book: "daily", To: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC), Max: 50}
	for {
		page, next, err := m.Records(t.Context(), q)
		if err != nil || len(page) > q.Max {
			t.Fatalf("%d records, %v", len(page), err)
		}
		for _, r := range page {
			used[r.Text] += r.Used
		}
		if next == "" {
			return used
		}
		q.Cursor = next
		betweenPages()
	}
}

func TestPagesListEachRecordOnceWhileTheTableGrows(t *testing.T) {
	m := memoryAt(0, mete.WithMaxMemory(16<<20))
	for i := range 1000 {
		takeFrom(m, recorded(fmt.Sprint(i), 1))
	}
	var added int
	used := usedIn(t, m, func() {
		for range 60 {
			added++
			takeFrom(m, recorded(fmt.Sprint("new ", added), 1))
		}
	})
	for i := range 1000 {
		equal(t, fmt.Sprint("the usage of key ", i), used[fmt.Sprint(i)], 1)
	}
}

func TestCursorFromBeforeARestartIsRefused(t *testing.T) {
	m := memoryAt(0)
	takeFrom(m, recorded("a", 1))
	takeFrom(m, recorded("b", 1))
	_, next, err := m.Records(t.Context(), mete.RecordQuery{Book: "daily", Max: 1})
	equal(t, "Records", err, nil)
	_, _, err = restoredAt(t, snapshot(m), 0).Records(t.Context(), mete.RecordQuery{Book: "daily", Cursor: next})
	equal(t, "invalid", errors.Is(err, mete.ErrInvalid), true)
}

func TestWantOfRoomForARecordRefusesNothing(t *testing.T) {
	clock := new(fakeClock)
	m := must(mete.NewMemory(mete.WithClock(clock.now), mete.WithMaxMemory(1<<20)))
	room := mete.NewRoom("daily")
	m.SetRooms(mete.NewKey("user"), []mete.Room{room}, nil)
	const keys = 8000
	var unrecorded int
	for i := range keys {
		c := recorded(fmt.Sprint(i), 1)
		c.Room = room
		d := takeFrom(m, c)
		if !d.Allowed() {
			t.Fatalf("key %d: %+v", i, d)
		}
		if d.Unrecorded {
			unrecorded++
		}
	}
	kept := len(usedIn(t, m, func() {}))
	if kept < 1000 || unrecorded == 0 || kept+unrecorded != keys || m.Bytes() > m.MaxBytes() {
		t.Errorf("%d records, %d keys unrecorded, %d bytes", kept, unrecorded, m.Bytes())
	}

	*clock = fakeClock{oneDay + mete.RecordLife}
	m.Sweep()
	equal(t, "bytes after the records' life", m.Bytes(), 0)
}

func TestRecordIsWholeOnceRoomIsFound(t *testing.T) {
	clock := new(fakeClock)
	m := must(mete.NewMemory(mete.WithClock(clock.now), mete.WithMaxMemory(1<<20)))
	for i := range 14_000 {
		takeFrom(m, mete.Charge{Key: mete.NewKey(fmt.Sprint(i)), Limit: mete.FixedWindow(1, time.Second), Cost: 1})
	}
	equal(t, "unrecorded in a crowd", takeFrom(m, recorded("a", 3)).Unrecorded, true)
	*clock = fakeClock{time.Second}
	m.Sweep()
	equal(t, "unrecorded after it", takeFrom(m, recorded("a", 4)).Unrecorded, false)
	equal(t, "used", usedIn(t, m, func() {})["a"], 7)
}

func TestRecordIsWholeAfterARestoreUnderAnEarlierClock(t *testing.T) {
	m := memoryAt(oneDay + 2*time.Hour)
	takeFrom(m, recorded("a", 3))
	for _, then := range []time.Duration{oneDay + time.Hour, time.Hour} {
		clock := &fakeClock{then}
		restored := restoredAt(t, snapshot(m), 0, mete.WithClock(clock.now))
		for i := range 96 {
			*clock = fakeClock{then + time.Duration(i)*30*time.Minute}
			takeFrom(restored, recorded("a", 1))
		}
		equal(t, "used", usedIn(t, restored, func() {})["a"], 99)
	}
}

func TestSnapshotHasFormat2OnlyWithRecordsOrGrants(t *testing.T) {
	format := func(m *mete.Memory) byte { return snapshot(m)[11] }
	plain := recorded("a", 1)
	plain.Label = mete.Label{}
	m := memoryAt(0)
	takeFrom(m, plain)
	equal(t, "with neither", format(m), 1)
	_, _, err := m.Grant(t.Context(), mete.Grant{Key: plain.Key, Limit: plain.Limit, Units: 1})
	equal(t, "Grant", err, nil)
	equal(t, "with a grant", format(m), 2)
	equal(t, "restored", format(restoredAt(t, snapshot(m), 0)), 2)
	m = memoryAt(0)
	takeFrom(m, recorded("a", 1))
	equal(t, "with a record", format(m), 2)
}
