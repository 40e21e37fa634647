package engine

import (
	"context"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/observe/loss"
)

var tallyMark = mete.NewKey("tally")

// tallyKey needs only the rule's key, which is all that a digest gives to a reset.
func tallyKey(key mete.Key) mete.Key { return key.Held(tallyMark) }

// keysOf returns a rule's key, and then that of any tally.
func keysOf(rule *policy.Rule, key mete.Key) []mete.Key {
	if rule.HasTally() {
		return []mete.Key{key, tallyKey(key)}
	}
	return []mete.Key{key}
}

// hasTally is false for an unlimited plan, which no ban holds.
func (e *entry) hasTally() bool { return e.rule.HasTally() && !e.unlimited }

// addTally adds the tally of the i-th entry; see asTally.
func (b *bill) addTally(i int) {
	tally := b.entries[i]
	tally.role = asTally
	tally.owner = i
	tally.Key = tallyKey(tally.Key)
	tally.Label = mete.Label{}
	tally.Cost = 0
	tally.MaxDelay = 0
	tally.Ban = tally.rule.Ban // it obeys the ban, which only its settlement starts
	b.entries = append(b.entries, tally)
}

// foldTallies makes each tally's refusal its rule's.
func (b *bill) foldTallies() {
	for i := range b.entries {
		tally := &b.entries[i]
		if tally.role == asTally && !tally.Decision.Allowed() {
			foldTally(&b.entries[tally.owner].Decision, &tally.Decision)
		}
	}
}

func foldTally(d, tally *mete.Decision) {
	d.Outcome = max(d.Outcome, tally.Outcome)
	d.Degraded = d.Degraded || tally.Degraded
	d.Banned = tally.Banned
	if d.Remaining > 0 { // only the tally is in the way
		d.MoreAfter = 0
	}
	d.MoreAfter = max(d.MoreAfter, tally.MoreAfter)
	d.ResetAfter = max(d.ResetAfter, tally.ResetAfter)
	d.Remaining = 0
	d.Delay = 0
	if d.Outcome == mete.Limited {
		d.RetryAfter = max(d.RetryAfter, tally.RetryAfter)
	}
}

// undoHalves is for an admitted request. A store decides each shadow charge
// alone, so it may have made a rule's charge and refused its tally, or the
// reverse. A rule that refuses must hold neither.
func (b *bill) undoHalves(ctx context.Context) {
	for i := range b.entries {
		tally := &b.entries[i]
		if tally.role != asTally {
			continue
		}
		own := &b.entries[tally.owner]
		if own.Decision.Allowed() {
			continue
		}
		made := own
		if tally.Decision.Allowed() {
			made = tally
			tally.Decision.Outcome = own.Decision.Outcome
		} else if own.Decision.Receipt == 0 {
			continue
		}
		b.dropHold(ctx, made)
	}
}

func (b *bill) dropHold(ctx context.Context, e *entry) {
	e.Decision.Receipt = 0 // so that it is not taken back twice
	undo := newBatch()
	defer undo.release()
	s := undo.settle(0, e.Key, &e.Limit, e.Holder, e.OnNode)
	s.Cost = 0
	s.Forget = true
	if err := undo.send(ctx, b.engine.stores); err != nil {
		b.engine.Lost().Add(loss.NotRefunded, e.Cost, err)
	}
}
