package suggest

import (
	"context"

	"github.com/mete/mete"
)

// A toll is what some rules would have refused.
type toll struct{ requests, keys int64 }

// add counts the refusals of one key.
func (t *toll) add(requests int64) {
	t.requests += requests
	if requests > 0 {
		t.keys++
	}
}

// tolls runs the keys under the charges together. It returns what each refused,
// and what those that are enforced refused between them.
func tolls(ctx context.Context, keys []*history, charges []mete.Charge) (each []toll, together toll, err error) {
	each = make([]toll, len(charges))
	for _, h := range keys {
		byCharge, byAll, err := refusals(ctx, h, charges)
		if err != nil {
			return nil, toll{}, err
		}
		for i, n := range byCharge {
			each[i].add(n)
		}
		together.add(byAll)
	}
	return each, together, ctx.Err()
}

// refusals is as tolls, for one key.
func refusals(ctx context.Context, h *history, charges []mete.Charge) (each []int64, together int64, err error) {
	var clock logClock
	store, err := mete.NewMemory(mete.WithClock(clock.now), mete.WithMaxMemory(256<<10))
	if err != nil {
		return nil, 0, err
	}
	each = make([]int64, len(charges))
	decisions := make([]mete.Decision, len(charges))
	for at, cost := range h.requests() {
		clock.unixMicro = at
		for i := range charges {
			charges[i].Cost = cost
		}
		if err := store.Take(ctx, charges, decisions); err != nil {
			return nil, 0, err
		}
		for i := range decisions {
			if !decisions[i].Allowed() {
				each[i]++
			}
		}
		if !mete.Combine(decisions).Allowed() {
			together++
		}
	}
	return each, together, nil
}
