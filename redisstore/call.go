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
	granted    int64 // the extra units that were charged
	late       bool  // Redis found it past its deadline, and charged nothing
	err        error

	claimed atomic.Bool // see claim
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

// do has the call sent, and writes its decisions and, unless granted is nil, the
// extra units charged. It ends by the store's timeout
// or with ctx, whatever the client does. The call must not be used afterwards.
func (s *remote) do(ctx context.Context, c *call, decisions []mete.Decision, granted *int64) error {
	if err := ctx.Err(); err != nil {
		return notRun{err}
	}
	if s.closed.Err() != nil {
		return errClosed
	}
	lane := s.lanes.of(tagOf(c.operations[0].key))
	sent := lane.sendAlone(ctx, c)
	if sent {
		return c.finish(decisions, granted)
	}
	queued := lane.queue.push(c)
	if !queued {
		return errBusy
	}
	if err := c.await(ctx, s.timeout); err != nil {
		return c.abandon(err)
	}
	return c.finish(decisions, granted)
}

// await returns nil once a sender has answered the call.
func (c *call) await(ctx context.Context, timeout time.Duration) error {
	if c.timer == nil {
		c.timer = time.NewTimer(timeout)
	} else {
		c.timer.Reset(timeout)
	}
	defer c.timer.Stop()
	select {
	case <-c.done:
		return nil
	case <-c.timer.C:
		return errTimeout
	case <-ctx.Done():
		return ctx.Err()
	}
}

// claim reports whether the caller is the first to want the call: a sender, to
// send it, or its own caller, to withdraw it.
func (c *call) claim() bool { return c.claimed.CompareAndSwap(false, true) }

// abandon gives up on the call. It stays out of the pool, as a sender may have it.
func (c *call) abandon(cause error) error {
	withdrawn := c.claim()
	if withdrawn {
		return notRun{cause}
	}
	return cause
}

// finish hands over the call's results, and puts it back in the pool.
func (c *call) finish(decisions []mete.Decision, granted *int64) error {
	copy(decisions, c.decisions)
	if granted != nil {
		*granted = c.granted
	}
	c.granted = 0
	err := c.err
	c.operations = c.operations[:0]
	c.decisions = c.decisions[:0]
	c.err = nil
	c.claimed.Store(false)
	calls.Put(c)
	return err
}
