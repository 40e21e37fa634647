package redisstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/failover"
)

// call is one caller's operations on one Cluster slot, on their way through a
// queue. It holds copies, since the caller may give up and reuse its own.
type call struct {
	operations []operation
	decisions  []mete.Decision
	err        error

	claimed atomic.Bool // by the sender, or by a caller who gave up first
	done    chan struct{}
	timer   *time.Timer
}

var calls = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}

var (
	errClosed  = notRun{errors.New("the store is closed")}
	errBusy    = notRun{errors.New("too many calls are waiting")}
	errTimeout = fmt.Errorf("no reply in time: %w", context.DeadlineExceeded)
)

// notRun is the error of a call that certainly changed nothing.
type notRun struct{ error }

func (e notRun) Unwrap() []error { return []error{e.error, failover.ErrNotRun} }

func newCall() *call { return calls.Get().(*call) }

// do has the call sent, and writes its decisions. It ends by the store's timeout
// or with ctx, whatever the client does. The call must not be used afterwards.
func (s *remote) do(ctx context.Context, c *call, decisions []mete.Decision) error {
	if err := ctx.Err(); err != nil {
		return notRun{err}
	}
	if s.closed.Err() != nil {
		return errClosed
	}
	lane := s.lanes.of(tagOf(c.operations[0].key))
	if lane.sendAlone(ctx, c) {
		return c.finish(decisions)
	}
	if !lane.queue.push(c) {
		return errBusy
	}
	if c.timer == nil {
		c.timer = time.NewTimer(s.timeout)
	} else {
		c.timer.Reset(s.timeout)
	}
	var err error
	select {
	case <-c.done:
		c.timer.Stop()
		return c.finish(decisions)
	case <-c.timer.C:
		err = errTimeout
	case <-ctx.Done():
		c.timer.Stop()
		err = ctx.Err()
	}
	if !c.claimed.Swap(true) {
		return notRun{err}
	}
	return err
}

func (c *call) finish(decisions []mete.Decision) error {
	copy(decisions, c.decisions)
	err := c.err
	c.operations, c.decisions, c.err = c.operations[:0], c.decisions[:0], nil
	c.claimed.Store(false)
	calls.Put(c)
	return err
}
