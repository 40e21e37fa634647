package envoy

import (
	"errors"
	"math"
	"slices"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/envoy/wire"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

// periods has the length of each of Envoy's units. An override's unit has the
// same numbers.
var periods = [...]time.Duration{
	rls.RateLimitResponse_RateLimit_SECOND: time.Second,
	rls.RateLimitResponse_RateLimit_MINUTE: time.Minute,
	rls.RateLimitResponse_RateLimit_HOUR:   time.Hour,
	rls.RateLimitResponse_RateLimit_DAY:    notation.Day,
	rls.RateLimitResponse_RateLimit_WEEK:   notation.Week,
	rls.RateLimitResponse_RateLimit_MONTH:  notation.Month,
	rls.RateLimitResponse_RateLimit_YEAR:   365 * notation.Day,
}

// periodOf returns 0 for an unknown unit.
func periodOf(unit uint32) time.Duration {
	if unit >= uint32(len(periods)) {
		return 0
	}
	return periods[unit]
}

// unitOf returns UNKNOWN for a period that is no unit, such as 15 minutes.
func unitOf(l *mete.Limit) rls.RateLimitResponse_RateLimit_Unit {
	if l.Calendar() == mete.Month {
		return rls.RateLimitResponse_RateLimit_MONTH
	}
	return rls.RateLimitResponse_RateLimit_Unit(max(slices.Index(periods[:], l.Period()), 0))
}

// headerNames are in the order of [header.Values].
var headerNames = [...]string{"ratelimit", "ratelimit-policy", "retry-after"}

// answer returns a RateLimitResponse. Building and marshalling the generated
// one took longer than deciding.
func answer(result *rules.Result, parts []*core.Part) wire.Message {
	values := header.Values(make([]byte, 0, 8*header.Room), result)
	const partSize, otherSize = 48, 56 // usually enough
	size := len(values[0]) + len(values[1]) + partSize*len(parts) + otherSize
	m := make(wire.Message, 0, size).Number(wire.ResponseCode, int64(codeOf(result.Outcome)))
	for _, part := range parts {
		m = m.Nest(wire.ResponseStatus, func(m wire.Message) wire.Message { return appendStatus(m, part.Result()) })
	}
	for i, value := range values {
		if value != "" {
			m = m.Header(wire.ResponseHeader, headerNames[i], value)
		}
	}
	if errors.Is(result.Err, mete.ErrInvalid) {
		m = m.String(wire.ResponseBody, result.Err.Error())
	}
	return m
}

func appendStatus(m wire.Message, result *rules.Result) wire.Message {
	m = m.Number(wire.StatusCode, int64(codeOf(result.Outcome)))
	a := core.Tightest(result)
	if a == nil {
		return m
	}
	m = m.Limit(min(core.Quota(a), math.MaxUint32), int64(unitOf(&a.Limit)), a.Rule)
	m = m.Number(wire.StatusRemaining, min(a.Decision.Remaining, math.MaxUint32))
	reset := a.Decision.ResetAfter
	if a.Decision.Outcome == mete.Limited { // Envoy can make Retry-After from it
		reset = a.Decision.RetryAfter
	}
	// Envoy drops nanoseconds, so a client would come back too soon.
	return m.Reset(header.Seconds(reset))
}

func codeOf(o mete.Outcome) rls.RateLimitResponse_Code {
	if o == mete.Limited || o == mete.Never {
		return rls.RateLimitResponse_OVER_LIMIT
	}
	return rls.RateLimitResponse_OK
}
