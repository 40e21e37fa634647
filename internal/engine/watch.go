package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

const (
	// A watch that is in doubt looks again after firstPause, and then ever less often.
	firstPause = 250 * time.Millisecond
	maxPause   = 2 * time.Second
	// leaseLife is longer than any node keeps a block that it does not spend.
	leaseLife = 1500 * time.Millisecond
	// maxSightings bounds the periods and totals of one key that await a look.
	maxSightings = 16
)

// A watch follows one key until it is certain which thresholds it has reached.
type watch struct {
	engine *Engine
	key    mete.Key
	shown  []KeyPart
	state  mete.Key // of the key under its limit

	told      atomic.Pointer[summary]
	forgotten atomic.Bool

	mu        sync.Mutex
	target    target
	sightings []sighting
	timer     *time.Timer
	due       time.Time // of the next look; zero if none is planned
	looking   bool
	changed   bool // since the look in progress began
	inDoubt   bool // the last look could not tell
	pause     time.Duration

	// lookMu is held for a look, and guards the rest.
	lookMu   sync.Mutex
	claims   map[crossing]claim
	low      int64 // the least settled usage since lowSince
	lowSince time.Time
}

// A target is the rule and limit of a key's latest request.
type target struct {
	rule  *policy.Rule
	limit mete.Limit
}

// A sighting is what decisions showed of one period and total. It is kept because
// either may have changed by the time of the look.
type sighting struct {
	end, total int64
	used       int64
	refused    bool
	unsettled  bool // used has an estimate or a lease of this node's in it
}

// periodEnd names a decision's period by the store's clock, though this node's may be off.
func (e *Engine) periodEnd(limit *mete.Limit, d *mete.Decision) int64 {
	const maxSkew = time.Hour
	within := e.now()
	if d.ResetAfter > 0 && !d.Banned {
		within = within.Add(d.ResetAfter - maxSkew)
	}
	return limit.WindowEnd(within).UnixMicro()
}

// hasTold reports whether everything that the entry reaches is known to be claimed.
func (w *watch) hasTold(e *entry, refused bool) bool {
	d := &e.Decision
	told := w.told.Load()
	if told == nil || !told.covers(d) || refused && told.refusal || !slices.Equal(told.percents, e.rule.Notify) {
		return false
	}
	if e.Charged() {
		return d.Receipt == told.end
	}
	return w.engine.now().UnixMicro() < told.end
}

// note takes in a decision, and plans a look: at once for news, and else in a while.
func (w *watch) note(e *entry, isNews, refused bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.target = target{e.rule, e.Limit}
	if !isNews {
		w.lookIn(maxPause / 2)
		return
	}
	d := &e.Decision
	isFirst := w.addSighting(sighting{
		end:       w.engine.periodEnd(&e.Limit, d),
		total:     totalOf(d),
		used:      d.Used,
		refused:   refused,
		unsettled: e.Lease || e.isEstimate(),
	})
	if w.inDoubt || !isFirst { // a busy key must not keep the store busy too
		w.lookIn(firstPause)
	} else {
		w.lookIn(0)
	}
}

// addSighting reports whether it is the first of its period and total.
func (w *watch) addSighting(s sighting) bool {
	for i := range w.sightings {
		if known := &w.sightings[i]; known.end == s.end && known.total == s.total {
			known.used = max(known.used, s.used)
			known.refused = known.refused || s.refused
			known.unsettled = known.unsettled || s.unsettled
			return false
		}
	}
	if len(w.sightings) < maxSightings {
		w.sightings = append(w.sightings, s)
	}
	return true
}

// lookIn plans a look, unless one comes sooner. w.mu is held.
func (w *watch) lookIn(wait time.Duration) {
	due := time.Now().Add(wait)
	switch {
	case w.engine.notifier.closed.Load():
	case w.looking:
		w.changed = true
	case w.timer == nil:
		w.due = due
		w.timer = time.AfterFunc(wait, w.lookInTurn)
	case w.due.IsZero():
		w.due = due
		w.timer.Reset(wait)
	case due.Before(w.due):
		wasPending := w.timer.Stop() // or else its look is about to begin
		if wasPending {
			w.due = due
			w.timer.Reset(wait)
		}
	}
}

func (w *watch) isIdle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.due.IsZero()
}

func (w *watch) lookInTurn() {
	defer w.takeTurn()()
	if !w.engine.notifier.closed.Load() {
		_ = w.look(context.Background()) // it has logged any error, and planned another look
	}
}

func (w *watch) lastLook(deadline time.Time) {
	defer w.takeTurn()()
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if err := w.look(ctx); err != nil {
		w.engine.warnings.Warn("thresholds were left unchecked: their events wait for each key's next request", err)
	}
}

func (w *watch) takeTurn() (end func()) {
	turns := w.engine.notifier.turns
	turns <- struct{}{}
	w.lookMu.Lock()
	return func() {
		w.lookMu.Unlock()
		<-turns
	}
}

// look claims what the key has reached, and plans another look if that may not be all.
func (w *watch) look(ctx context.Context) error {
	w.mu.Lock()
	at := w.target
	sightings := w.sightings
	w.sightings = nil
	w.looking = true
	w.changed = false
	w.mu.Unlock()

	result, err := w.examine(ctx, at, sightings)
	if err != nil {
		w.lowSince = time.Time{}
		w.engine.warnings.Warn("a threshold could not be checked, and its event is delayed", err)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.looking = false
	w.due = time.Time{}
	w.inDoubt = err != nil || result != certain
	if err != nil || result == leasesOut {
		for _, s := range sightings {
			w.addSighting(s)
		}
	}
	switch {
	case w.changed && !w.inDoubt && len(w.sightings) > 0:
		w.lookIn(0)
	case w.changed && len(w.sightings) > 0, err == nil && result == leasesOut:
		w.lookIn(firstPause)
	case w.inDoubt || w.changed:
		w.pause = min(max(2*w.pause, firstPause), maxPause)
		w.lookIn(w.pause)
	default:
		w.pause = 0
	}
	return err
}

// A finding says why a look was not the last word.
type finding uint8

const (
	certain finding = iota
	estimatesOpen
	leasesOut
)

func (w *watch) examine(ctx context.Context, at target, sightings []sighting) (finding, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if err := w.resolveDoubts(ctx, at.rule); err != nil {
		return 0, err
	}
	now, open, err := w.read(ctx, at)
	if err != nil {
		return 0, err
	}
	settled := max(now.used-open, 0)
	result := certain
	if open > 0 {
		result = estimatesOpen
	}
	sure := settled
	if at.rule.Lease && !w.engine.stores.InProcess() {
		sure = w.outlastLeases(settled)
	}

	for _, s := range append(slices.Clip(sightings), now) {
		isCurrent := s.end == now.end
		var reached int64
		if isCurrent {
			reached = min(s.used, sure)
		} else if !s.unsettled && open == 0 { // its period can no longer be read
			reached = s.used
		}
		if err := w.claimUpTo(ctx, at.rule, s, reached); err != nil {
			return 0, err
		}
		if isCurrent && min(s.used, settled) >= w.summarise(at.rule, s).next {
			result = leasesOut
		}
	}

	w.told.Store(w.summarise(at.rule, now))
	if result != leasesOut {
		w.lowSince = time.Time{}
	}
	return result, nil
}

// outlastLeases returns the usage that has stood for longer than a leased block can.
func (w *watch) outlastLeases(settled int64) int64 {
	if w.lowSince.IsZero() {
		w.low = settled
		w.lowSince = time.Now()
	}
	w.low = min(w.low, settled)
	if time.Since(w.lowSince) < leaseLife {
		return 0
	}
	w.lowSince = time.Time{}
	return w.low
}

// claimUpTo claims the sighting's thresholds that so much settled usage reaches.
func (w *watch) claimUpTo(ctx context.Context, rule *policy.Rule, s sighting, settled int64) error {
	for _, percent := range rule.Notify {
		c := crossing{end: s.end, total: s.total, percent: percent}
		used := settled
		switch {
		case settled >= unitsAt(percent, s.total):
		case percent == 100 && s.refused:
			used = s.used
		default:
			continue
		}
		if err := w.claim(ctx, rule, c, used); err != nil {
			return err
		}
	}
	return nil
}

// summarise also forgets the claims of other periods and totals, which the store has.
func (w *watch) summarise(rule *policy.Rule, now sighting) *summary {
	for c, known := range w.claims {
		if known.decided && (c.end != now.end || len(w.claims) > maxSightings*len(rule.Notify)) {
			delete(w.claims, c)
		}
	}
	told := &summary{end: now.end, total: now.total, percents: rule.Notify, next: nothingLeft}
	for _, percent := range rule.Notify {
		if !w.claims[crossing{end: now.end, total: now.total, percent: percent}].decided {
			told.next = min(told.next, unitsAt(percent, now.total))
			told.refusal = told.refusal || percent == 100
		}
	}
	return told
}
