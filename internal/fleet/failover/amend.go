package failover

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/mete/mete"
)

// Amend is [mete.Store.Amend]. Each amendment goes to where its charge was made.
func (s *Store) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	if err := mete.CheckAmendments(amendments); err != nil {
		return err
	}
	decisions = decisions[:len(amendments)]
	clear(decisions)
	var cause error
	for i := range amendments {
		if amendments[i].Basis != mete.FromShare {
			continue
		}
		decisions[i] = s.amendShare(ctx, amendments[i])
		if decisions[i].Outcome == mete.Unavailable {
			cause = mete.ErrFull
		}
	}
	shard := func(i int) int { return s.Shard(amendments[i].Key) }
	for from, to := range unanswered(decisions, shard) {
		cause = cmp.Or(cause, s.amendRemotely(ctx, amendments[from:to], decisions[from:to]))
	}
	return cause
}

// Settle is [mete.Store.Settle]. A hold that this node's share does not know is
// the remote's.
func (s *Store) Settle(ctx context.Context, settlements []mete.Settlement, decisions []mete.Decision) error {
	if err := mete.CheckSettlements(settlements); err != nil {
		return err
	}
	decisions = decisions[:len(settlements)]
	clear(decisions)
	if s.usedShare.Load() {
		for i := range settlements {
			d := s.settleShare(ctx, settlements[i])
			if d.Outcome != mete.Never {
				decisions[i] = d
			}
		}
	}
	var cause error
	shard := func(i int) int { return s.Shard(settlements[i].Key) }
	for from, to := range unanswered(decisions, shard) {
		cause = cmp.Or(cause, s.settleRemotely(ctx, settlements[from:to], decisions[from:to]))
	}
	return cause
}

// unanswered yields the bounds of each run of zero decisions on one shard.
func unanswered(decisions []mete.Decision, shard func(i int) int) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for from := 0; from < len(decisions); {
			if decisions[from].Outcome != 0 {
				from++
				continue
			}
			to := from + 1
			for to < len(decisions) && decisions[to].Outcome == 0 && shard(to) == shard(from) {
				to++
			}
			if !yield(from, to) {
				return
			}
			from = to
		}
	}
}

func (s *Store) amendRemotely(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	err := s.call(ctx, amendments[0].Key, func(ctx context.Context) error {
		return s.Remote.Amend(ctx, amendments, decisions)
	})
	var cause error
	for i := range amendments {
		a, d := &amendments[i], &decisions[i]
		switch {
		case answered(d):
			s.exhausted.noteCorrection(a.Key, &a.Limit, 0, d)
			s.remainders.note(a.Key, &a.Limit, d, false)
		case a.Change > 0 && errors.Is(err, ErrNotRun): // usage that has happened must not be lost
			*d = s.amendShare(ctx, *a)
		case isCalendarRefund(a) && errors.Is(err, ErrNotRun): // nor must a record stay too high
			s.ledger.amend(ctx, *a)
			*d = mete.Decision{Outcome: mete.Allowed, Basis: mete.Uncounted, Degraded: true, Limit: a.Limit.Count()}
		default:
			*d = unavailable(&a.Limit)
		}
		if d.Outcome == mete.Unavailable {
			cause = err
		}
	}
	return cause
}

func (s *Store) settleRemotely(ctx context.Context, settlements []mete.Settlement, decisions []mete.Decision) error {
	err := s.call(ctx, settlements[0].Key, func(ctx context.Context) error {
		return s.Remote.Settle(ctx, settlements, decisions)
	})
	var cause error
	for i := range settlements {
		hold, d := &settlements[i], &decisions[i]
		if answered(d) {
			s.exhausted.noteCorrection(hold.Key, &hold.Limit, hold.Ban, d)
			s.remainders.note(hold.Key, &hold.Limit, d, false)
			continue
		}
		s.settleLater(hold, err)
		*d = unavailable(&hold.Limit)
		cause = err
	}
	return cause
}

func isCalendarRefund(a *mete.Amendment) bool {
	return a.Change < 0 && a.Receipt != 0 && a.Limit.Calendar() != 0
}

func answered(d *mete.Decision) bool { return d.Outcome == mete.Allowed || d.Outcome == mete.Never }

func unavailable(l *mete.Limit) mete.Decision {
	return mete.Decision{Outcome: mete.Unavailable, Basis: mete.Uncounted, Degraded: true, Limit: l.Count()}
}

// amendShare makes the correction in the node's share.
func (s *Store) amendShare(ctx context.Context, a mete.Amendment) mete.Decision {
	s.noteShareUsed()
	if a.Basis != mete.FromShare {
		a.Receipt = 0 // the remote's means nothing here
	}
	mine := [1]mete.Amendment{a}
	mine[0].Limit = *s.shareFor(a.Key, &a.Limit)
	mine[0].Label = mete.Label{} // only the remote keeps records
	var answer [1]mete.Decision
	_ = s.shares.Amend(ctx, mine[:], answer[:]) // a full table shows in the answer
	if a.Change > 0 {
		a.Receipt = answer[0].Receipt
	}
	if answer[0].Allowed() {
		s.ledger.amend(ctx, a)
	}
	s.markShare(&answer[0], a.Key, &a.Limit)
	s.restateEmpty(a.Key, &a.Limit, &answer[0])
	return answer[0]
}

// settleShare settles a hold in the node's share.
func (s *Store) settleShare(ctx context.Context, hold mete.Settlement) mete.Decision {
	mine := [1]mete.Settlement{hold}
	mine[0].Limit = *s.shareFor(hold.Key, &hold.Limit)
	mine[0].Ban = 0
	var answer [1]mete.Decision
	_ = s.shares.Settle(ctx, mine[:], answer[:]) // fails only for bad input, which was checked
	if answer[0].Allowed() {
		s.ledger.settle(ctx, hold)
	}
	s.markShare(&answer[0], hold.Key, &hold.Limit)
	usedUp := s.restateEmpty(hold.Key, &hold.Limit, &answer[0])
	if usedUp && hold.Ban > 0 && hold.Renew == 0 {
		answer[0].Banned = s.bans.start(hold.Key, hold.Ban, false)
	}
	return answer[0]
}
