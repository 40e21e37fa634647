package engine

import (
	"context"
	"errors"
	"time"
)

// ErrLeft means that a request's context ended while it waited for its turn.
var ErrLeft = errors.New("the request ended while it waited for its turn")

// Admit is for doors that hold a request until it may go on. It takes, and then
// sleeps out any delay. The result's ticket is renewed in the background until
// [Finish], which must follow.
//
// The error is [ErrLeft], and then nothing is held, or that of [Engine.Take].
func (e *Engine) Admit(ctx context.Context, r *Request) (*Result, error) {
	res, err := e.Take(ctx, r)
	if err != nil {
		return nil, err
	}
	if res.Ticket != nil {
		res.Ticket.keep() // before the sleep, which may outlast the hold
	}
	if res.Delay <= 0 {
		return res, nil
	}
	if err := e.Sleep(ctx, r); err != nil {
		Finish(ctx, res.Ticket, 0, false)
		return nil, errors.Join(ErrLeft, err)
	}
	return res, nil
}

// Sleep waits out the delay of a request that [Engine.Take] allowed. If ctx
// ends first, it gives back what the limits can take back and returns ctx's
// error, and the request must not go ahead.
func (e *Engine) Sleep(ctx context.Context, r *Request) error {
	if r.result.Delay <= 0 {
		return nil
	}
	timer := time.NewTimer(r.result.Delay)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
	}
	if r.result.Ticket != nil {
		r.result.Ticket.abandon()
	}
	e.stores.Cancel(ctx, r.bill.all())
	return ctx.Err()
}
