package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/fleet"
)

// A crossing is what a key has one event for.
type crossing struct {
	end     int64 // of the period, in microseconds
	total   int64
	percent int
}

// String is part of a stored key's name, and must not change.
func (c crossing) String() string {
	return fmt.Sprintf("threshold %d %d %d", c.end, c.total, c.percent)
}

// A claim is what a node knows of a crossing's budget of one unit. Whoever takes the
// unit tells of the event.
type claim struct {
	decided bool
	// holder is that of a take which got no answer, and used is its event's.
	holder mete.Key
	used   int64
}

func (c claim) isInDoubt() bool { return c.holder != mete.Key{} }

// claimLife outlasts any period.
const claimLife = 33 * 24 * time.Hour

var oneUnit = mete.TokenBucket(1, claimLife)

// claim announces the crossing if no node has. After an error it must be called again.
func (w *watch) claim(ctx context.Context, rule *policy.Rule, c crossing, used int64) error {
	known := w.claims[c]
	if known.decided {
		return nil
	}
	if w.claims == nil {
		w.claims = map[crossing]claim{}
	}
	take := backgroundEntry(rule, w.key.Held(mete.NewKey(c.String())), oneUnit)
	take.Cost = 1
	take.Hold = claimLife
	take.Holder = known.holder

	var won bool
	var err error
	if known.isInDoubt() { // the take may have run, and then the store has its hold
		won, err = w.engine.confirm(ctx, take, false)
	}
	if err == nil && !won {
		take.Holder = mete.NewHolder()
		w.claims[c] = claim{holder: take.Holder, used: used}
		err = w.engine.askStore(ctx, take)
		won = take.Decision.Allowed()
	}
	if err != nil {
		return err
	}
	w.claims[c] = claim{decided: true}
	if won {
		w.engine.announce(newEvent(rule.Name, w.shown, c, used))
		_, _ = w.engine.confirm(ctx, take, true) // it only saves the hold's memory
	}
	return nil
}

// resolveDoubts repeats the claims that got no answer.
func (w *watch) resolveDoubts(ctx context.Context, rule *policy.Rule) error {
	for c, known := range w.claims {
		if !known.isInDoubt() {
			continue
		}
		if err := w.claim(ctx, rule, c, known.used); err != nil {
			return err
		}
	}
	return nil
}

// confirm makes a claim's take final, and reports whether it has the unit. It has not if
// it never ran, or if the node gave it back for want of an answer.
func (e *Engine) confirm(ctx context.Context, take *fleet.Entry, forget bool) (bool, error) {
	b := newBatch()
	defer b.release()
	s := b.settle(0, take.Key, &take.Limit, take.Holder, take.OnNode)
	s.Cost = take.Cost
	s.Forget = forget
	err := b.send(ctx, e.stores)
	if d := &s.Decision; d.Degraded || d.Outcome != mete.Allowed && d.Outcome != mete.Never {
		return false, cmp.Or(err, errNoAnswer)
	}
	return s.Decision.Allowed() && !s.Decision.Conflict, nil
}

// backgroundEntry returns an entry that only the store itself can answer.
func backgroundEntry(rule *policy.Rule, key mete.Key, limit mete.Limit) *fleet.Entry {
	return &fleet.Entry{Key: key, Limit: limit, Room: rule.Room, OnNode: rule.OnNode, OnFailure: mete.FailRefuse}
}

// askStore returns an error unless the store answered for every entry.
func (e *Engine) askStore(ctx context.Context, entries ...*fleet.Entry) error {
	err := e.stores.Take(ctx, entries)
	for _, asked := range entries {
		if asked.Decision.Degraded || !asked.Decision.Counted() {
			return cmp.Or(err, errNoAnswer)
		}
	}
	return nil
}
