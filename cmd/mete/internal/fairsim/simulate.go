package fairsim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
)

// Ask puts a charge to a store. If it takes a slot, release frees that; otherwise release is nil.
func Ask(ctx context.Context, store mete.Store, c mete.Charge) (admitted bool, release func() error, err error) {
	isSlot := c.Limit.Algorithm() == mete.AlgConcurrency
	if isSlot {
		c.Holder = mete.NewHolder()
		c.Hold = time.Minute
	}
	answer := make([]mete.Decision, 1)
	err = store.Take(ctx, []mete.Charge{c}, answer)
	switch {
	case err != nil:
		return false, nil, err
	case answer[0].Degraded:
		return false, nil, errors.New("the store's answer was degraded")
	case !isSlot || !answer[0].Allowed():
		return answer[0].Allowed(), nil, nil
	}
	freeing := []mete.Settlement{{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Tenant: c.Tenant, Forget: true}}
	return true, func() error { return store.Settle(ctx, freeing, answer) }, nil
}

// A slot is one that is held until a time.
type slot struct {
	until   time.Duration
	release func() error
}

// Simulate answers the case's requests with a [mete.Memory] on a fake clock.
func (c Case) Simulate(seed uint64) (Run, error) {
	// Seeds start at different points of the period that tenants are counted over.
	phase := time.Duration(seed) * 370 * time.Millisecond
	start := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).Add(phase)
	var now atomic.Int64 // the store's sweeper reads the clock too
	store, err := mete.NewMemory(mete.WithClock(func() time.Time { return start.Add(time.Duration(now.Load())) }))
	if err != nil {
		return Run{}, err
	}
	run := c.Offer(seed)
	charges := c.Charges()
	var held []slot // soonest first
	for i := range run.Requests {
		r := &run.Requests[i]
		now.Store(int64(r.At))
		for len(held) > 0 && held[0].until <= r.At {
			if err := held[0].release(); err != nil {
				return Run{}, err
			}
			held = held[1:]
		}
		admitted, release, err := Ask(context.Background(), store, charges[r.Flow])
		if err != nil {
			return Run{}, err
		}
		r.Admitted = admitted
		r.Answered = r.At
		if release != nil {
			place, _ := slices.BinarySearchFunc(held, r.freed(), func(s slot, t time.Duration) int {
				return cmp.Compare(s.until, t)
			})
			held = slices.Insert(held, place, slot{r.freed(), release})
		}
	}
	return run, nil
}
