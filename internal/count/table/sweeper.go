package table

import (
	"math"
	"sync"
	"time"
	"weak"
)

const (
	minSweepGap = 5 * time.Second
	maxSweepGap = time.Hour
)

// SweepInBackground sweeps the table from a timer for as long as it holds
// anything, so that memory comes back even if no call ever does. The timer does
// not keep the table alive. clock returns microseconds, and must not point to
// the table.
func (t *Table[N, W]) SweepInBackground(clock func() int64) {
	ref := weak.Make(t)
	s := new(sweeper)
	s.sweep = func() {
		t := ref.Value()
		if t == nil {
			return
		}
		now := clock()
		next := t.Sweep(now)
		if next != math.MaxInt64 {
			gap := time.Duration(min(next-now, maxSweepGap.Microseconds())) * time.Microsecond
			s.within(max(gap, minSweepGap))
		}
	}
	t.budget.growth = func() { s.within(minSweepGap) }
}

// sweeper keeps one timer set for the earliest sweep that was asked for.
type sweeper struct {
	sweep func()

	mu    sync.Mutex
	timer *time.Timer
	gap   time.Duration // what the timer was set to; 0 if it is not set
}

// within makes sure of a sweep after gap at the latest.
func (s *sweeper) within(gap time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gap != 0 && s.gap <= gap {
		return
	}
	if s.timer != nil {
		s.timer.Stop()
	}
	s.gap = gap
	s.timer = time.AfterFunc(gap, func() {
		s.mu.Lock()
		s.gap = 0
		s.mu.Unlock()
		s.sweep()
	})
}
