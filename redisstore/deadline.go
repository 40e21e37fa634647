package redisstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// A Redis that has paused runs what was sent meanwhile, though its callers have
// been given other answers. So a script carries a deadline, after which it makes
// no charge. Corrections still run: late is better than never for them.
//
// The deadline is on Redis's clock, as its replies show it. This process's clock
// only measures spans, so the two need not agree.

// errLate is the error of a request that reached Redis after its deadline.
var errLate = notRun{errors.New("the call reached Redis too late")}

// redisClock follows the clock of a lane's server.
type redisClock struct {
	// origin is what it read at processStart, in microseconds, or 0 before any reply.
	origin atomic.Int64
}

var processStart = time.Now()

func uptime(t time.Time) int64 { return t.Sub(processStart).Microseconds() }

// observe notes that the clock gave the reading at some time between sent and
// received. The estimate moves only as far as it must, so a slow reply does not
// spoil it, and a clock that is set is followed at once.
func (c *redisClock) observe(reading int64, sent, received time.Time) {
	least := reading - uptime(received)
	most := reading - uptime(sent)
	old := c.origin.Load()
	origin := min(max(old, least), most)
	if origin != old { // a read keeps the cache line shared
		c.origin.Store(origin)
	}
}

// at returns what the clock will read at t, or noTime if that is unknown.
func (c *redisClock) at(t time.Time) int64 {
	origin := c.origin.Load()
	if origin == 0 {
		return noTime
	}
	return origin + uptime(t)
}

// clockOf returns the clock of the server that the calls go to.
func (s *remote) clockOf(calls []*call) *redisClock {
	return &s.lanes.of(tagOf(calls[0].operations[0].key)).clock
}

// deadline returns when ctx ends by Redis's clock, or noTime.
func (w *sender) deadline(ctx context.Context, calls []*call) int64 {
	end, ends := ctx.Deadline()
	readsRedisClock := w.store.clock == nil
	if !ends || !readsRedisClock || w.resending {
		return noTime
	}
	return w.store.clockOf(calls).at(end)
}

// resendLate sends again, with no deadline, the requests that Redis found late.
// Its reply has come in time, so they were not: its clock has jumped.
func (w *sender) resendLate(ctx context.Context) {
	var late []*call
	for _, c := range w.batch {
		if c.late {
			c.late = false
			c.decisions = c.decisions[:0]
			c.err = errLate
			late = append(late, c)
		}
	}
	if len(late) == 0 || ctx.Err() != nil {
		return
	}
	for _, c := range late {
		c.err = nil
	}
	whole := w.batch
	w.batch = late
	w.resending = true
	w.send(ctx)
	w.resending = false
	w.batch = whole
}
