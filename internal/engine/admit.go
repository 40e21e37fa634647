package engine

import (
	"context"
	"errors"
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
