// Package header tells HTTP clients about a decision, the same way in every
// door. RateLimit and RateLimit-Policy follow
// draft-ietf-httpapi-ratelimit-headers-10.
package header

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// Status returns 200, 429 or 503. A client is never blamed for a store's failure.
func Status(o mete.Outcome) int {
	switch o {
	case mete.Allowed:
		return http.StatusOK
	case mete.Limited, mete.Never:
		return http.StatusTooManyRequests
	}
	return http.StatusServiceUnavailable
}

// Room is how many bytes the [Values] of one limit usually fit in.
const Room = 80

// Write sets Retry-After on a limited request, and adds each enforced limit that
// has figures to RateLimit and RateLimit-Policy.
func Write(h http.Header, res *rules.Result) {
	if len(res.Limits) == 0 {
		return
	}
	values := valuesToKeep(res)
	switch {
	case values[0] == "":
	case len(h) == 0 || h["Ratelimit"] == nil:
		h["Ratelimit"] = values[0:1:1]
		h["Ratelimit-Policy"] = values[1:2:2]
	default: // an outer limiter's lines stay
		h.Add("Ratelimit", values[0])
		h.Add("Ratelimit-Policy", values[1])
	}
	if res.Outcome == mete.Limited {
		h["Retry-After"] = values[2:]
	}
}

// valuesToKeep is [Values] for a header. It runs on every request, so the values and
// their slice share one allocation, if they are short.
func valuesToKeep(res *rules.Result) []string {
	// An admission under one limit is the usual case, and needs half the memory.
	if a := &res.Limits[0]; len(res.Limits) == 1 && res.Outcome == mete.Allowed && isAsWritten(a) {
		mem := new(struct {
			values [2]string
			text   [32]byte
		})
		mem.values[0] = asText(appendState(mem.text[:0], a, res))
		mem.values[1] = engine.Advertised(a)
		return mem.values[:]
	}
	mem := new(struct {
		values [3]string
		text   [Room]byte
	})
	mem.values = Values(mem.text[:0], res)
	return mem.values[:]
}

func isAsWritten(a *rules.Applied) bool { return a.Counted && !a.Shadow && engine.Advertised(a) != "" }

// asText saves a copy, of bytes that are never written again.
func asText(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Values returns those of RateLimit, RateLimit-Policy and Retry-After, each empty
// if it is not to be sent. They use room, which must never be written again.
func Values(room []byte, res *rules.Result) [3]string {
	b := appendStates(slices.Grow(room[:0], Room*len(res.Limits)), res)
	states := len(b)
	b = appendPolicies(b, res)
	policies := len(b)
	if res.Outcome == mete.Limited {
		b = strconv.AppendInt(b, max(Seconds(res.RetryAfter), 1), 10)
	}
	text := asText(b)
	return [3]string{text[:states], text[states:policies], text[policies:]}
}

// appendStates appends the value of RateLimit.
func appendStates(b []byte, res *rules.Result) []byte {
	start := len(b)
	for a := range engine.Enforced(res) {
		if !a.Counted {
			continue
		}
		if len(b) > start {
			b = append(b, ", "...)
		}
		b = appendState(b, a, res)
	}
	return b
}

// appendState appends one limit's item of RateLimit.
func appendState(b []byte, a *rules.Applied, res *rules.Result) []byte {
	b = append(b, engine.QuotedName(a)...)
	b = append(b, ";r="...)
	b = strconv.AppendInt(b, min(a.Decision.Remaining, mete.MaxUnits), 10)
	if t, ok := untilMore(a, res); ok {
		b = append(b, ";t="...)
		b = strconv.AppendInt(b, t, 10)
	}
	return b
}

// appendPolicies appends the value of RateLimit-Policy.
func appendPolicies(b []byte, res *rules.Result) []byte {
	start := len(b)
	for a := range engine.Enforced(res) {
		if !a.Counted {
			continue
		}
		if len(b) > start {
			b = append(b, ", "...)
		}
		b = engine.AppendPolicy(b, a)
	}
	return b
}

// untilMore returns a limit's t: the seconds until it has more quota, or enough for
// the request that it refused. It is left out where it would point later than
// Retry-After, or promise quota that never comes, and for slots that are free.
func untilMore(a *rules.Applied, res *rules.Result) (int64, bool) {
	d := &a.Decision
	if d.Outcome == mete.Limited {
		return Seconds(d.RetryAfter), true
	}
	if d.Outcome != mete.Allowed || a.Limit.Algorithm() == mete.AlgConcurrency {
		return 0, false
	}
	t := Seconds(cmp.Or(d.MoreAfter, d.ResetAfter)) // a store that cannot tell has more by then
	afterRetry := res.Outcome == mete.Limited && t > Seconds(res.RetryAfter)
	return t, !afterRetry
}

// WriteLegacy sets X-RateLimit-Limit, -Remaining and -Reset for the tightest
// limit. Reset is in Unix seconds.
func WriteLegacy(h http.Header, res *rules.Result, now time.Time) {
	a := engine.Tightest(res)
	if a == nil {
		return
	}
	tightest := &a.Decision
	reset := now.Add(tightest.ResetAfter).Add(time.Second - 1).Unix()
	h.Set("X-Ratelimit-Limit", strconv.FormatInt(engine.Quota(a), 10))
	h.Set("X-Ratelimit-Remaining", strconv.FormatInt(tightest.Remaining, 10))
	h.Set("X-Ratelimit-Reset", strconv.FormatInt(reset, 10))
}

// Seconds rounds up, so that a client that waits that long is admitted.
func Seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
