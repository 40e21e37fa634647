package failover

import (
	"context"
	"errors"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/observe/loss"
)

// few is how many charges a request can have before it allocates.
const few = 4

// takeLocally decides a request that the remote did not. refused says that it
// may charge nothing. The error is cause, if the request is unavailable.
func (s *Store) takeLocally(ctx context.Context, entries []*entry.Entry, refused bool, cause error) error {
	s.noteShareUsed()
	charges := make([]mete.Charge, 0, few)
	decisions := make([]mete.Decision, 0, few)
	for _, e := range entries {
		share := s.shareOrVerdict(e)
		if share == nil {
			s.recordRefused(ctx, e, cause)
			refused = refused || !e.Shadow && !e.Decision.Allowed()
			continue
		}
		e.Decision = mete.Decision{}
		mine := e.Charge
		mine.Limit = *share
		mine.Ban = 0 // only the whole limit earns one
		mine.StartsBan = false
		mine.Label = mete.Label{} // only the remote keeps records
		charges = append(charges, mine)
		decisions = append(decisions, mete.Decision{})
	}
	if refused {
		for i := range charges {
			charges[i].Peek = !charges[i].Owed()
		}
	}
	_ = s.shares.Take(ctx, charges, decisions) // a full table shows in the answers

	for _, e := range entries {
		if e.Decision.Outcome != 0 {
			continue
		}
		e.Decision = decisions[0]
		decisions = decisions[1:]
		s.restate(e)
		s.book(ctx, e, cause)
	}
	if entry.Outcome(entries) != mete.Unavailable {
		return nil
	}
	return cause
}

// book enters in the ledger what the share was charged, after the remote failed for cause.
func (s *Store) book(ctx context.Context, e *entry.Entry, cause error) {
	// If only the reply was lost, a charge with no hold is now counted twice. That
	// errs on the strict side, and nothing tells it from one that never arrived.
	// A report can be too large for that, so its caller is told instead.
	unconfirmed := e.Owed() && !errors.Is(cause, ErrNotRun)
	switch {
	case !e.Charged() || !isBooked(&e.Limit) || unconfirmed:
	case !errors.Is(cause, ErrOneKey) || errors.Is(cause, ErrNoRoom):
		s.ledger.charge(ctx, &e.Charge, e.Decision.Receipt)
	case !e.Shadow: // the remote is well, and would refuse the key again
		s.Lost.Add(loss.NotWrittenBack, e.Cost, cause)
	}
}

// recordRefused counts a report on a key that is known to be exhausted, since its
// usage has happened all the same.
func (s *Store) recordRefused(ctx context.Context, e *entry.Entry, cause error) {
	exhausted := e.Decision.Basis == mete.FromShare
	if e.Owed() && exhausted && errors.Is(cause, ErrNotRun) {
		s.keepReport(ctx, e)
	}
}

// shareOrVerdict returns the share that is to judge the entry. If there is none,
// it gives the entry its decision.
func (s *Store) shareOrVerdict(e *entry.Entry) *mete.Limit {
	var known refusal
	whole := e.Charge
	whole.Limit = *s.withGrants(e.Key, &e.Limit)
	if e.OnFailure == mete.FailLocal {
		known = s.knownRefusal(&e.Charge)
		fitsShare := e.Postpaid || e.Cost <= s.shareOf(&whole.Limit).Capacity()
		if known.retry <= 0 && fitsShare {
			return s.shareFor(e.Key, &e.Limit)
		}
		if known.retry <= 0 {
			known.retry = s.wholeWait(&e.Charge)
		}
	}
	d := &e.Decision
	*d = e.OnFailure.Decide(&whole)
	d.Limit = e.Limit.Count()
	d.Degraded = true
	d.Basis = mete.Uncounted
	if known.retry > 0 && d.Outcome != mete.Never {
		d.Outcome = mete.Limited
		d.Basis = mete.FromShare
		d.Banned = known.banned
		d.Used = s.usedAlone(e.Key, &whole.Limit)
		s.addSeen(d, e.Key, &e.Limit)
		d.RetryAfter = known.retry
		d.MoreAfter = known.retry
		d.ResetAfter = known.retry
		// When slots come back is a guess, and a shorter wait may be only the remote's delay.
		certain := e.Limit.Algorithm() != mete.AlgConcurrency && known.retry > s.Timeout
		if certain && !known.banned {
			s.earnBan(e)
		}
	}
	return nil
}

// markShare makes a share's decision that of a charge to the whole limit.
func (s *Store) markShare(d *mete.Decision, key mete.Key, whole *mete.Limit) {
	d.Degraded = true
	d.Limit = whole.Count()
	if d.Outcome == mete.Allowed || d.Outcome == mete.Limited {
		d.Basis = mete.FromShare
		s.addSeen(d, key, whole)
	} else {
		d.Basis = mete.Uncounted
	}
}

// addSeen adds to a share's figures what the remote last showed of the key.
func (s *Store) addSeen(d *mete.Decision, key mete.Key, whole *mete.Limit) {
	rest, _ := s.remainderOf(key, whole)
	d.Used = max(d.Used+rest.used-rest.usedHere, 0)
	d.Granted = rest.granted
}

func (s *Store) noteShareUsed() {
	if !s.usedShare.Load() { // a read keeps the cache line shared
		s.usedShare.Store(true)
	}
}
