package algo

// Headroom and fairness make a request to a token bucket, or for slots, leave part
// of the budget free. Headroom is a fixed part. Fairness adds a part that grows with
// what the request's tenant has in use, as a switch's dynamic threshold shares out a
// buffer: the busiest tenants stop first, and what they must leave serves the others.
//
// A tenant has a state of its own beside the budget's. For slots it is the slots that
// it holds, and mine is their number. For a bucket it is a sliding counter of the same
// Period, and mine is its usage, rounded down, × Capacity/Count.
//
// Invariant: if left is the whole units that an admitted request leaves free, less
// its headroom, then left ≥ 0 and mine ≤ 4 × weight × left, unrounded, where mine
// does not include the request. The budget's own invariant holds as ever.

// leverage is how much a tenant of weight 1 may use for each unit that it leaves
// free. So a lone tenant gets four fifths of the capacity.
const leverage = 4

// Reason is what stands in a request's way.
type Reason uint8

// The reasons. The first that holds is given.
const (
	BudgetFull Reason = iota
	ForHeadroom
	ForFairness
)

// Headroom returns that percentage of the capacity, rounded up.
func (l *Limit) Headroom(percent int) int64 { return (l.Capacity*int64(percent) + 99) / 100 }

// Standing is one caller's view of a budget: its terms, and what they come to now.
type Standing struct {
	Headroom int64 // in units
	Weight   int64 // the tenant's, or 0 if there is none

	Room int64 // as for a plain request
	keep int64 // the least left that the tenant's usage allows
}

// Assess completes v from advanced states. It holds until either of them changes.
func (l *Limit) Assess(v *Standing, budget, tenant *State) {
	v.Room = l.Room(budget)
	if v.Weight > 0 && l.Count > 0 {
		v.keep = mul(l.tenantUsage(tenant), l.Capacity).ceilDiv(leverage * v.Weight * l.Count)
	}
}

// Remaining returns the largest cost that would be admitted, or 0.
func (v *Standing) Remaining() int64 { return max(v.Room-v.Headroom-v.keep, 0) }

// JudgeFairly is [Limit.Judge] on the caller's terms. It admits nobody with a delay,
// since debt would take what the terms leave for others.
func (l *Limit) JudgeFairly(v *Standing, cost int64) (Outcome, Reason) {
	switch {
	case l.Count == 0 || cost > l.Capacity:
		return Never, BudgetFull
	case cost > l.Capacity-v.Headroom:
		return Never, ForHeadroom
	case cost > v.Room:
		return Limited, BudgetFull
	case cost > v.Room-v.Headroom:
		return Limited, ForHeadroom
	case cost > v.Room-v.Headroom-v.keep:
		return Limited, ForFairness
	}
	return Allowed, BudgetFull
}

// FairWait returns how long until a cost that is Limited now would be admitted.
//
// To be admitted with k left, a request waits both for the bucket to refill, which
// takes longer as k rises, and for its tenant's usage to fade, which takes less long.
// The best k is where they cross. Under a flood there are one or two to try.
func (l *Limit) FairWait(v *Standing, budget, tenant *State, cost int64) int64 {
	if l.Kind == Concurrency {
		return l.Period
	}
	need := cost + v.Headroom
	lo := max(v.Room-need, 0)
	hi := min(v.keep, l.Capacity-need)
	soonest := int64(MaxWait)
	for lo <= hi {
		k := (lo + hi) / 2
		refill := l.Wait(budget, need+k)
		fade := l.fadeTime(v, tenant, k)
		soonest = min(soonest, max(refill, fade))
		if refill < fade {
			lo = k + 1
		} else {
			hi = k - 1
		}
	}
	return soonest
}

// FairMoreIn is [Limit.MoreIn] on the caller's terms.
func (l *Limit) FairMoreIn(v *Standing, budget, tenant *State) int64 {
	more := v.Remaining() + 1
	if l.Kind == Concurrency || more > l.Capacity-v.Headroom {
		return 0
	}
	return l.FairWait(v, budget, tenant, more)
}

// fadeTime returns how long until the tenant's usage lets it leave only so much.
func (l *Limit) fadeTime(v *Standing, s *State, left int64) int64 {
	if left >= v.keep {
		return 0
	}
	allowed, _ := mul(leverage*v.Weight*l.Count, left).divMod(l.Capacity)
	end := s.Expiry - l.Period // by when the fading count is gone
	fading := s.Aux
	spare := allowed - s.Used // how much of it may remain
	if spare < 0 {            // not in this window: its own count has to fade, in the next
		end = s.Expiry
		fading = s.Used
		spare = allowed
	}
	// Usage is rounded down, so it is low enough just after it passes spare+1.
	early := mul(spare+1, l.Period).ceilDiv(fading) - 1
	return end - early - s.At
}

func (l *Limit) tenantUsage(s *State) int64 {
	if l.Kind == Concurrency || s.Aux == 0 {
		return s.Used
	}
	fading, _ := mul(s.Aux, s.Expiry-l.Period-s.At).divMod(l.Period)
	return s.Used + fading
}

// AdvanceTenant brings a tenant's state up to now.
func (l *Limit) AdvanceTenant(s *State, now int64) {
	switch {
	case l.Kind == Concurrency:
		l.Advance(s, now, 0)
	case s.Expiry <= now:
		s.Head = Head{Expiry: l.WindowEnd(now) + l.Period}
	default:
		l.slideCounter(s, now)
	}
	s.At = now
}

// ChargeTenant adds a positive cost that the budget was charged, with its receipt.
func (l *Limit) ChargeTenant(s *State, cost, receipt int64) {
	if l.Kind == Concurrency {
		s.occupy(cost, receipt)
		return
	}
	s.AmendTenant(cost)
}

// AmendTenant corrects the usage of a bucket's tenant, and reports whether it changed.
// A bucket's receipt names no window, so a refund comes off the latest usage.
func (s *State) AmendTenant(change int64) (changed bool) {
	before := s.Head
	used := s.Used + change
	s.Used = min(max(used, 0), MaxUsed)
	s.Aux = max(s.Aux+min(used, 0), 0)
	return s.Head != before
}

// SettleTenant does to a tenant's state what [Limit.Settle] does to the budget's,
// given the hold as it was before.
func (l *Limit) SettleTenant(s *State, h Hold, cost int64) (changed bool) {
	if l.Kind == Concurrency {
		return l.Settle(s, &h, cost, false)
	}
	return s.AmendTenant(-h.Excess(cost))
}

// RenewTenant is the same for [Limit.Renew].
func (l *Limit) RenewTenant(s *State, h Hold, cost, span int64) (changed bool) {
	if l.Kind == Concurrency {
		return l.Renew(s, &h, cost, span)
	}
	return s.AmendTenant(max(cost-h.Cost, 0))
}
