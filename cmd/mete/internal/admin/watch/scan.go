package watch

import (
	"context"
	"sync"
	"time"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rules"
)

const (
	// slowdown makes a scan take a hundredth of the time of one core, and at most that of Redis.
	slowdown = 100
	// headStart is how much unused time a scan may catch up on, so that a short one ends at once.
	headStart = 2 * time.Second
	// rest comes between passes, and after a failure.
	rest = 5 * time.Second
)

// A Scan goes through the current records of some rules, again and again.
type Scan struct {
	engine *core.Engine
	rules  []*policy.Rule
	visit  func(*rules.Applied)

	running sync.Mutex // held by run, which owns the next four
	due     time.Time
	rule    int
	cursor  string
	sum     Total

	mu       sync.Mutex
	progress Progress
	totals   map[string]Total
}

// Progress says how far a scan has come.
type Progress struct {
	// Read counts the records of the pass that is under way, which began at Began.
	Read  int       `json:"read"`
	Began time.Time `json:"began,omitzero"`
	// Whole is when the last complete pass began, and Records how many it read.
	Whole   time.Time `json:"whole,omitzero"`
	Records int       `json:"records"`
	// Error is why the latest step failed.
	Error string `json:"error,omitempty"`
}

// A Total sums a rule's current records, which were read from Began on.
type Total struct {
	Keys  int
	Used  int64
	Began time.Time
}

func newScan(engine *core.Engine, scanned []*policy.Rule, visit func(*rules.Applied)) *Scan {
	return &Scan{engine: engine, rules: scanned, visit: visit, totals: map[string]Total{}}
}

// Progress returns how far the scan has come.
func (s *Scan) Progress() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress
}

// Total returns a rule's, which is zero until all its records have been read.
func (s *Scan) Total(rule string) Total {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.totals[rule]
}

func (s *Scan) run(ctx context.Context) {
	s.running.Lock()
	defer s.running.Unlock()
	for len(s.rules) > 0 && sleep(ctx, time.Until(s.due)) {
		began := time.Now()
		// A step that is cut off would pass for a failure of the store.
		ended, err := s.step(context.WithoutCancel(ctx), began)
		if err != nil {
			s.due = time.Now().Add(rest)
			continue
		}
		s.due = later(s.due, began.Add(-headStart)).Add(slowdown * time.Since(began))
		if ended {
			s.due = later(s.due, time.Now().Add(rest))
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// step reads one page, and reports whether that ended a pass.
func (s *Scan) step(ctx context.Context, now time.Time) (ended bool, err error) {
	name := s.rules[s.rule].Name
	if s.cursor == "" {
		s.sum = Total{Began: now}
	}
	before := s.sum.Keys
	next, err := s.engine.Survey(ctx, name, s.cursor, func(a *rules.Applied) {
		s.sum.Keys++
		s.sum.Used = min(s.sum.Used+a.Decision.Used, 1000*mete.MaxUnits) // short of overflow
		s.visit(a)
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.progress.Error = err.Error()
		return false, err
	}
	s.progress.Error = ""
	s.progress.Read += s.sum.Keys - before
	if s.progress.Began.IsZero() {
		s.progress.Began = now
	}
	s.cursor = next
	if next != "" {
		return false, nil
	}
	s.totals[name] = s.sum
	s.rule = (s.rule + 1) % len(s.rules)
	if s.rule > 0 {
		return false, nil
	}
	s.progress = Progress{Whole: s.progress.Began, Records: s.progress.Read}
	return true, nil
}
