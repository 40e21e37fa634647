package envoy

import (
	"errors"
	"math"
	"slices"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/mete/mete"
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

// The fields of a RateLimitResponse.
const (
	responseCode   = 1<<3 | number
	responseStatus = 2<<3 | nested
	responseHeader = 3<<3 | nested
	responseBody   = 5<<3 | nested

	statusCode      = 1<<3 | number
	statusLimit     = 2<<3 | nested
	statusRemaining = 3<<3 | number
	statusReset     = 4<<3 | nested

	limitName       = 3<<3 | nested
	durationSeconds = 1<<3 | number
)

// answer returns a RateLimitResponse. Building and marshalling the generated
// one took longer than deciding.
func answer(result *rules.Result, parts []*core.Part) message {
	values := header.Values(make([]byte, 0, 8*header.Room), result)
	const partSize, otherSize = 48, 56 // usually enough
	size := len(values[0]) + len(values[1]) + partSize*len(parts) + otherSize
	m := make(message, 0, size).number(responseCode, int64(codeOf(result.Outcome)))
	for _, part := range parts {
		m = m.nest(responseStatus, func(m message) message { return m.status(part.Result()) })
	}
	for i, value := range values {
		if value != "" {
			m = m.nest(responseHeader, func(m message) message {
				return m.string(entryKey, headerNames[i]).string(entryValue, value)
			})
		}
	}
	if errors.Is(result.Err, mete.ErrInvalid) {
		m = m.string(responseBody, result.Err.Error())
	}
	return m
}

func (m message) status(result *rules.Result) message {
	m = m.number(statusCode, int64(codeOf(result.Outcome)))
	a := core.Tightest(result)
	if a == nil {
		return m
	}
	m = m.nest(statusLimit, func(m message) message {
		m = m.number(limitCount, min(core.Quota(a), math.MaxUint32))
		m = m.number(limitUnit, int64(unitOf(&a.Limit)))
		return m.string(limitName, a.Rule)
	})
	m = m.number(statusRemaining, min(a.Decision.Remaining, math.MaxUint32))
	reset := a.Decision.ResetAfter
	if a.Decision.Outcome == mete.Limited { // Envoy can make Retry-After from it
		reset = a.Decision.RetryAfter
	}
	// Envoy drops nanoseconds, so a client would come back too soon.
	return m.nest(statusReset, func(m message) message { return m.number(durationSeconds, header.Seconds(reset)) })
}

func codeOf(o mete.Outcome) rls.RateLimitResponse_Code {
	if o == mete.Limited || o == mete.Never {
		return rls.RateLimitResponse_OVER_LIMIT
	}
	return rls.RateLimitResponse_OK
}
