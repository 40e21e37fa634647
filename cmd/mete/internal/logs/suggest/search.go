package suggest

import (
	"context"
	"errors"
	"time"

	"github.com/mete/mete"
)

const (
	short    = iota // the horizon of bursts
	long            // that of the sustained rate
	horizons        // how many there are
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
		c[short], err = s.least(ctx, c, short, allowed/2)
		if err != nil {
			return c, err
		}
		c[long], err = s.least(ctx, c, long, allowed)
		if err != nil {
			return c, err
		}
	}
	c[short], err = s.least(ctx, c, short, allowed)
	return c, err
}

// least returns the smallest count for one horizon, beside the other's. It
// doubles before it bisects, as a count that is too low soon shows it.
func (s *search) least(ctx context.Context, c counts, horizon, allowed int) (int64, error) {
	var fails int64 // the largest count known to refuse too many
	var holds int64 // the smallest known not to, or 0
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
		refuses, err := s.refuses(ctx, c, h)
		if err != nil {
			return nil, err
		}
		if refuses {
			keys = append(keys, h)
		}
		if len(keys) == most {
			break
		}
	}
	return keys, nil
}

// refuses reports whether either count refuses one of a key's requests.
func (s *search) refuses(ctx context.Context, c counts, h *history) (bool, error) {
	for horizon, n := range c {
		untried := h.refusedAt[horizon] < n && n < h.sparedAt[horizon]
		if untried {
			if err := s.try(ctx, h, horizon, n); err != nil {
				return false, err
			}
		}
		if n > 0 && n <= h.refusedAt[horizon] {
			return true, nil
		}
	}
	return false, nil
}

// logClock shows the time of the request that is being decided.
type logClock struct{ unixMicro int64 }

func (c *logClock) now() time.Time { return time.UnixMicro(c.unixMicro) }

// try learns whether a count spares the key.
func (s *search) try(ctx context.Context, h *history, horizon int, n int64) error {
	var clock logClock
	limiter, err := mete.New(s.limit(horizon, n), mete.WithClock(clock.now))
	if err != nil {
		return err
	}
	for at, cost := range h.requests() {
		clock.unixMicro = at
		d, err := limiter.Take(cost)
		if err != nil {
			return err
		}
		if !d.Allowed() {
			h.refusedAt[horizon] = n
			return ctx.Err()
		}
	}
	h.sparedAt[horizon] = n
	return ctx.Err()
}
