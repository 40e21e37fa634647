package failover

import (
	"context"
	"errors"
	"time"

	"github.com/mete/mete"
)

// Share returns one node's part of the limit: at least one unit. It keeps the
// limit's state when the fleet changes size.
func Share(l mete.Limit, nodes int64) mete.Limit {
	if nodes == 1 || l.Count() == 0 {
		return l
	}
	part := func(n int64) int64 { return max(n/nodes, 1) }
	algorithm := l.Algorithm()
	if algorithm != mete.AlgTokenBucket && algorithm != mete.AlgLeakyBucket {
		if _, adaptive := l.Adaptive(); adaptive {
			l = l.WithAdaptive(1)
		}
		return l.WithCount(part(l.Count()))
	}
	sized := func(n int64, per time.Duration) mete.Limit {
		if algorithm == mete.AlgLeakyBucket {
			return mete.LeakyBucket(n, per).WithQueue(part(l.Capacity()) - 1)
		}
		bucket := mete.TokenBucket(n, per).WithBurst(part(l.Capacity()))
		if initial, ok := l.Initial(); ok {
			return bucket.WithInitial(initial / nodes)
		} else if l.Warmup() > 0 {
			return bucket.WithWarmup(l.Warmup())
		}
		return bucket
	}
	// A longer period divides the rate exactly, where it is not out of range.
	if period := l.Period() * time.Duration(nodes); period/time.Duration(nodes) == l.Period() {
		if exact := sized(l.Count(), period); exact.Err() == nil {
			return exact
		}
	}
	if rounded := sized((l.Count()+nodes-1)/nodes, l.Period()); rounded.Err() == nil {
		return rounded
	}
	return l
}

// portion is a limit's share, worked out for a fleet of some size.
type portion struct {
	whole, share mete.Limit
	nodes        int64
}

// shareOf is Share, remembered: making a limit takes longer than deciding by it.
func (s *Store) shareOf(l *mete.Limit) *mete.Limit {
	nodes, slot := s.fleet.nodes.Load(), &s.portions[uint64(l.Count()+int64(l.Period()))%uint64(len(s.portions))]
	p := slot.Load()
	if p == nil || p.nodes != nodes || p.whole != *l {
		p = &portion{*l, Share(*l, nodes), nodes}
		slot.Store(p)
	}
	return &p.share
}

// few is how many charges a request can have before it allocates.
const few = 4

// takeLocally decides a request that the remote did not, all or nothing.
func (s *Store) takeLocally(ctx context.Context, charges []mete.Charge, decisions []mete.Decision, cause error) error {
	if !s.usedLocal.Load() {
		s.usedLocal.Store(true)
	}
	if len(charges) == 1 { // most requests, which need no gathering
		mine := [1]mete.Charge{charges[0]}
		if s.toShare(&mine[0], &decisions[0]) {
			_ = s.local.Take(ctx, mine[:], decisions) // a full table shows in the answers
			s.fromShare(ctx, &charges[0], &decisions[0], cause)
		}
	} else {
		s.takeShares(ctx, charges, decisions, cause)
	}
	if mete.Combine(decisions[:len(charges)]).Outcome != mete.Unavailable {
		return nil
	}
	return cause
}

// takeUndecided gives each shadow whose key is at fault to its own policy.
func (s *Store) takeUndecided(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) {
	for i := range charges {
		if decisions[i].Outcome == mete.Unavailable {
			alone := [1]mete.Charge{charges[i]}
			alone[0].Refused = alone[0].Refused || !mete.Combine(decisions[:len(charges)]).Allowed()
			_ = s.takeLocally(ctx, alone[:], decisions[i:i+1], ErrOneKey) // a shadow has no error
		}
	}
}

func (s *Store) takeShares(ctx context.Context, charges []mete.Charge, decisions []mete.Decision, cause error) {
	shares, places, refused := make([]mete.Charge, 0, few), make([]int, 0, few), false
	for i, mine := range charges {
		if s.toShare(&mine, &decisions[i]) {
			shares, places = append(shares, mine), append(places, i)
		} else {
			refused = refused || !decisions[i].Allowed() && !mine.Shadow
		}
	}
	for i := range shares {
		shares[i].Refused = shares[i].Refused || refused
	}
	answers := append(make([]mete.Decision, 0, few), make([]mete.Decision, len(shares))...)
	_ = s.local.Take(ctx, shares, answers)
	for j, i := range places {
		decisions[i] = answers[j]
		s.fromShare(ctx, &charges[i], &decisions[i], cause)
	}
}

// toShare makes c a charge to the node's share, or else decides it in d.
func (s *Store) toShare(c *mete.Charge, d *mete.Decision) bool {
	var retry time.Duration
	var banned bool
	if c.OnFailure == mete.FailLocal {
		share := s.shareOf(&c.Limit)
		if retry, banned = s.exhausted.until(c); retry <= 0 && c.Cost <= share.Capacity() {
			c.Limit, c.Extra = *share, 0
			return true
		}
	}
	*d = c.Fail()
	if d.Degraded = true; retry > 0 && d.Outcome != mete.Never {
		d.Outcome, d.Banned = mete.Limited, banned
		d.RetryAfter, d.MoreAfter, d.ResetAfter = retry, retry, retry
	}
	return false
}

// fromShare makes the share's decision that of the charge.
func (s *Store) fromShare(ctx context.Context, c *mete.Charge, d *mete.Decision, cause error) {
	if d.Receipt != 0 && isBooked(c.Limit.Algorithm()) && errors.Is(cause, ErrNotRun) {
		s.ledger.charge(ctx, c)
	}
	d.Degraded, d.Limit, d.Receipt = true, c.Limit.Count(), -d.Receipt // the sign says where to amend
}

// amendLocally corrects a charge to the node's share.
func (s *Store) amendLocally(ctx context.Context, a mete.Amendment) mete.Decision {
	s.usedLocal.Store(true)
	mine, d := a, make([]mete.Decision, 1)
	mine.Limit, mine.Receipt = *s.shareOf(&a.Limit), max(-a.Receipt, 0)
	if _ = s.local.Amend(ctx, []mete.Amendment{mine}, d); d[0].Allowed() {
		s.ledger.amend(ctx, a)
	}
	d[0].Degraded, d[0].Limit, d[0].Receipt = true, a.Limit.Count(), -d[0].Receipt
	return d[0]
}
