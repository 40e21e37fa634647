package mete

import "container/list"

// slots is the state of one key of a [Semaphore]. Whenever it has waiters, it has a holder.
//
// A waiter that yields may be passed over. So that a flood of them is not searched at
// each release, only the first of each asker is among the waiters, and the rest are in
// its lane.
type slots struct {
	key     Key
	held    int64
	tenants map[Key]int64 // what each holds

	waiters    list.List // of *claim
	unyielding int       // how many of them nobody may pass
	lanes      map[asker]*list.List
}

// fits judges the claim as a [Store] does a [Charge].
func (k *slots) fits(c *claim, limit *slotLimit) bool {
	a := &c.sem.asker
	left := a.usable(limit.inForce(k.held)) - k.held - c.cost
	if left < 0 {
		return false
	}
	return !a.isFair() || k.tenants[a.tenant] <= 4*int64(a.weight)*left
}

// isNext reports whether a newcomer would have nobody to wait behind.
func (k *slots) isNext(c *claim) bool {
	return k.waiters.Len() == 0 || k.unyielding == 0 && k.lanes[c.sem.asker] == nil
}

func (k *slots) grant(c *claim, limit *slotLimit) {
	c.slots = k
	k.add(&c.sem.asker, c.cost)
	if limit.moving != nil {
		c.since = c.sem.now()
	}
}

// add changes what is held, by the asker's tenant too.
func (k *slots) add(a *asker, change int64) {
	k.held += change
	if !a.isFair() {
		return
	}
	if k.tenants == nil {
		k.tenants = map[Key]int64{}
	}
	k.tenants[a.tenant] += change
	if k.tenants[a.tenant] == 0 {
		delete(k.tenants, a.tenant)
	}
}

func (k *slots) enqueue(c *claim) {
	a := c.sem.asker
	switch {
	case !a.yields():
		k.unyielding++
	case k.lanes[a] != nil:
		c.join(k.lanes[a])
		return
	case k.lanes == nil:
		k.lanes = map[asker]*list.List{a: list.New()}
	default:
		k.lanes[a] = list.New()
	}
	c.join(&k.waiters)
}

func (c *claim) join(queue *list.List) {
	c.queue = queue
	c.place = queue.PushBack(c)
}

// dequeue takes a claim from its queue, and returns the place after it.
func (k *slots) dequeue(c *claim) (next *list.Element) {
	a := c.sem.asker
	switch lane := k.lanes[a]; {
	case !a.yields():
		k.unyielding--
	case c.queue == lane:
	case lane.Len() == 0:
		delete(k.lanes, a)
	default:
		follower := lane.Remove(lane.Front()).(*claim)
		follower.join(&k.waiters)
	}
	next = c.place.Next()
	c.queue.Remove(c.place)
	return next
}

// admit serves waiters in order, as far as they fit or may be passed over.
func (k *slots) admit(limit *slotLimit) {
	for place := k.waiters.Front(); place != nil; {
		c := place.Value.(*claim)
		switch {
		case limit.never(c): // SetLimit has yet to reach this shard
			place = k.dequeue(c)
			c.decided <- ErrNever
		case k.fits(c, limit):
			place = k.dequeue(c)
			k.grant(c, limit)
			c.decided <- nil
		case c.sem.asker.yields() && k.held < limit.inForce(k.held):
			place = place.Next()
		default:
			return
		}
	}
}

// dismiss refuses the waiters that can never fit.
func (k *slots) dismiss(limit *slotLimit) {
	for _, lane := range k.lanes {
		k.dismissFrom(lane, limit)
	}
	k.dismissFrom(&k.waiters, limit)
}

func (k *slots) dismissFrom(queue *list.List, limit *slotLimit) {
	for place := queue.Front(); place != nil; {
		c := place.Value.(*claim)
		if !limit.never(c) {
			place = place.Next()
			continue
		}
		place = k.dequeue(c)
		c.decided <- ErrNever
	}
}
