package mete

import (
	"context"
	"math"
	"time"
)

// wait is Wait for every limiter. take asks for the cost, and cancel gives
// back a turn that was not used.
//
// A bucket hands out turns in order, so one take is enough. A window only says
// when to ask again, and whoever asks first then goes.
func wait(ctx context.Context, take func(maxDelay time.Duration) (Decision, error), cancel func(Decision)) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		d, err := take(max(timeLeft(ctx)-1, 1)) // a turn at the deadline itself is too late
		switch {
		case err != nil:
			return err
		case d.Outcome == Never:
			return ErrNever
		case d.Outcome == Allowed:
			err := sleep(ctx, d.Delay)
			if err != nil && d.Receipt != 0 {
				cancel(d)
			}
			return err
		case d.RetryAfter >= timeLeft(ctx):
			return ErrDeadline
		}
		if err := sleep(ctx, d.RetryAfter); err != nil {
			return err
		}
	}
}

func timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return math.MaxInt64
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
