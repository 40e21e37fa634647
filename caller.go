package mete

// Caller says who is asking a [Semaphore] or a [Shared], and at what priority, so that
// under overload the right requests get through. It is for token buckets and
// concurrency limits. The zero Caller may use all of a budget.
type Caller struct {
	// Tenant is whose share is judged: it may have in use at most 4 × Weight times what
	// the request leaves free, less Headroom. So a lone tenant of weight 1 gets 80% of
	// the slots or the burst, and busy ones divide the limit by their weights.
	Tenant string
	// Weight is from 1 to [MaxWeight], and any other counts as 1. With neither Tenant nor
	// Weight no share is judged, so set Weight to make "" a tenant like any other.
	Weight int
	// Headroom is the percentage of the capacity, from 0 to 100, that the request must
	// leave free. The more it is, the lower the priority.
	Headroom int
}

// For returns a view of the semaphore through which the caller asks. It has the same
// slots and limit, and is cheap enough to make for each request.
//
// Its waiters keep their order only among those of an equal Caller. One that must
// leave the free slots to others holds up nobody else, and so can be overtaken.
func (s *Semaphore) For(c Caller) *Semaphore {
	return &Semaphore{semaphore: s.semaphore, asker: c.asker(fingerprint)}
}

// For returns a view of the limiter through which the caller asks. It has the same
// budgets and limit, and is cheap enough to make for each request. Its Wait gives no
// turns in order. Under [WithLease] or another algorithm, its errors wrap [ErrInvalid].
func (s *Shared) For(c Caller) *Shared {
	return &Shared{shared: s.shared, asker: c.asker(func(tenant string) Key { return s.base.With(tenant) })}
}

// An asker is a Caller as a [Charge] has it. The zero asker yields to nobody.
type asker struct {
	tenant   Key
	weight   int // 0 if there is no tenant
	headroom int
}

func (c Caller) asker(digest func(tenant string) Key) asker {
	a := asker{headroom: c.Headroom}
	if c.Tenant == "" && c.Weight == 0 {
		return a
	}
	a.tenant = digest(c.Tenant)
	a.weight = 1
	if 1 <= c.Weight && c.Weight <= MaxWeight {
		a.weight = c.Weight
	}
	return a
}

func (a *asker) isFair() bool { return a.weight != 0 }
func (a *asker) yields() bool { return a.isFair() || a.headroom != 0 }

// sign says on a charge who is asking.
func (a *asker) sign(c *Charge) {
	c.Tenant = a.tenant
	c.Weight = a.weight
	c.Headroom = a.headroom
}

// usable returns how many of n slots are beyond the headroom.
func (a *asker) usable(n int64) int64 { return n * int64(100-a.headroom) / 100 }
