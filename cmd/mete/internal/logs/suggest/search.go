package suggest

import (
	"context"
	"errors"
	"time"

	"github.com/mete/mete"
)

const (
	short = iota
	long
	horizons
)

// counts has a limit's N for each horizon. 0 is no limit.
type counts [horizons]int64

// search finds limits by trying the real algorithms on each key's history.
//
// Until a key's first refusal all its requests are charged, so rules spare it
// together exactly if each does alone, and a larger count spares it too.
type search struct {
	keys    []*history
	periods [horizons]time.Duration // the long one may be 0, for none
}

// limit is a bucket for bursts, but a window for the long horizon: a bucket starts
// full, so over one period of log it would pass twice what it can sustain.
func (s *search) limit(horizon int, n int64) mete.Limit {
	if horizon == short {
		return mete.TokenBucket(n, s.periods[short])
	}
	return mete.SlidingWindow(n, s.periods[long])
}

// tightest returns counts that together refuse at most so many keys, and would
// refuse more if either were one less. Bursts get first call on half of the keys.
func (s *search) tightest(ctx context.Context, allowed int) (c counts, err error) {
	if s.periods[long] > 0 {
		if c[short], err = s.least(ctx, c, short, allowed/2); err != nil {
			return c, err
		}
		if c[long], err = s.least(ctx, c, long, allowed); err != nil {
			return c, err
		}
	}
	c[short], err = s.least(ctx, c, short, allowed)
	return c, err
}

// least returns the smallest count for one horizon, beside the other's. It
// doubles before it bisects, as a count that is too low soon shows it.
func (s *search) least(ctx context.Context, c counts, horizon, allowed int) (int64, error) {
	var fails, holds int64
	for holds != fails+1 {
		switch {
		case fails == mete.MaxUnits:
			return 0, errors.New("the costs are too large for any limit")
		case holds == 0:
			c[horizon] = min(2*fails+1, mete.MaxUnits)
		default:
			c[horizon] = (fails + holds) / 2
		}
		refused, err := s.refused(ctx, c, allowed+1)
		if err != nil {
			return 0, err
		}
		if len(refused) > allowed {
			fails = c[horizon]
		} else {
			holds = c[horizon]
		}
	}
	return holds, nil
}

// refused returns the keys that the counts do not spare, up to so many.
func (s *search) refused(ctx context.Context, c counts, most int) (keys []*history, err error) {
	for _, h := range s.keys {
		for horizon, n := range c {
			if n > h.refusedAt[horizon] && n < h.sparedAt[horizon] {
				if err := s.try(ctx, h, horizon, n); err != nil {
					return nil, err
				}
			}
			if n > 0 && n <= h.refusedAt[horizon] {
				keys = append(keys, h)
				break
			}
		}
		if len(keys) == most {
			break
		}
	}
	return keys, nil
}

// try learns whether a count spares the key.
func (s *search) try(ctx context.Context, h *history, horizon int, n int64) error {
	var now int64
	limiter, err := mete.New(s.limit(horizon, n), mete.WithClock(func() time.Time { return time.UnixMicro(now) }))
	if err != nil {
		return err
	}
	for at, cost := range h.requests() {
		now = at
		if d, err := limiter.Take(cost); err != nil || !d.Allowed() {
			h.refusedAt[horizon] = n
			return errors.Join(err, ctx.Err())
		}
	}
	h.sparedAt[horizon] = n
	return ctx.Err()
}

// A toll is what some rules would have refused.
type toll struct{ requests, keys int64 }

func (t *toll) add(requests int64) { t.requests, t.keys = t.requests+requests, t.keys+min(requests, 1) }

// tolls runs the keys under the charges together. It returns what each refused,
// and last what those that are not shadows refused between them.
func tolls(ctx context.Context, keys []*history, charges []mete.Charge) ([]toll, error) {
	all, refused := make([]toll, len(charges)+1), make([]int64, len(charges)+1)
	decisions := make([]mete.Decision, len(charges))
	for _, h := range keys {
		var now int64
		store, err := mete.NewMemory(mete.WithClock(func() time.Time { return time.UnixMicro(now) }), mete.WithMaxMemory(256<<10))
		if err != nil {
			return nil, err
		}
		clear(refused)
		for at, cost := range h.requests() {
			now = at
			for i := range charges {
				charges[i].Cost = cost
			}
			if err := store.Take(ctx, charges, decisions); err != nil {
				return nil, err
			}
			for i := range decisions {
				if !decisions[i].Allowed() {
					refused[i]++
				}
			}
			if !mete.Combine(decisions).Allowed() {
				refused[len(charges)]++
			}
		}
		for i, n := range refused {
			all[i].add(n)
		}
	}
	return all, ctx.Err()
}
