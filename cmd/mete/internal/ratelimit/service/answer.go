package service

import (
	"math"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/envoy/wire"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/text/header"
)

func code(overLimit bool) int64 {
	if overLimit {
		return int64(rls.RateLimitResponse_OVER_LIMIT)
	}
	return int64(rls.RateLimitResponse_OK)
}

// refusal answers a request that is too large to decide.
func refusal(cause error, shadow bool) wire.Message {
	return wire.Message{}.Number(wire.ResponseCode, code(!shadow)).String(wire.ResponseBody, cause.Error())
}

// answer returns a decided call's RateLimitResponse.
func (c *call) answer(result *core.Result) wire.Message {
	const statusSize = 32 // usually enough
	m := make(wire.Message, 0, statusSize*len(c.descriptors)+8)
	m = m.Number(wire.ResponseCode, code(!result.Allowed()))
	for i := range c.descriptors {
		m = m.Nest(wire.ResponseStatus, c.descriptors[i].appendStatus)
	}
	m = c.appendHeaders(m)
	if c.options.Metadata {
		m = c.appendMetadata(m)
	}
	return m
}

func (d *descriptor) appendStatus(m wire.Message) wire.Message {
	m = m.Number(wire.StatusCode, code(d.isOverLimit()))
	if d.isUnlimited() {
		return m.Number(wire.StatusRemaining, math.MaxUint32)
	}
	if d.step == nil {
		return m
	}
	var name string
	if d.followsLeaf() {
		name = d.leaf.Limit.Name
	}
	m = m.Limit(int64(d.count), int64(d.unit), name)
	return m.Number(wire.StatusRemaining, d.remaining()).Reset(d.secondsToReset())
}

func (d *descriptor) isOverLimit() bool { return d.step != nil && d.step.Refuses() }

// The methods below are for a descriptor that has a step.

func (d *descriptor) remaining() int64 { return min(d.step.Decision.Remaining, math.MaxUint32) }

// secondsToReset is the time to a fixed window's end. Under another algorithm it is
// until a refused cost fits, or else until the whole limit is free.
func (d *descriptor) secondsToReset() int64 {
	decision, limit := &d.step.Decision, &d.step.Limit
	wait := decision.ResetAfter
	switch {
	case limit.Algorithm() == mete.AlgFixedWindow:
		if wait == 0 { // the store has no count, or else its clock would be the better
			now := time.Now()
			wait = limit.WindowEnd(now).Sub(now)
		}
	case decision.Outcome == mete.Limited:
		wait = decision.RetryAfter
	case decision.Outcome == mete.Never: // 0 would invite a retry at once
		wait = limit.Period()
	}
	return header.Seconds(wait)
}
