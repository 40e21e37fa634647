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
	// This runs on every request, so the three values and their slice share one
	// allocation, if they are short.
	mem := new(struct {
		values [3]string
		text   [Room]byte
	})
	mem.values = Values(mem.text[:0], res)
	values := mem.values[:]
	switch {
	case values[0] == "":
	case len(h) == 0 || h["Ratelimit"] == nil:
		h["Ratelimit"], h["Ratelimit-Policy"] = values[0:1:1], values[1:2:2]
	default: // an outer limiter's lines stay
		h.Add("Ratelimit", values[0])
		h.Add("Ratelimit-Policy", values[1])
	}
	if res.Outcome == mete.Limited {
		h["Retry-After"] = values[2:]
	}
}

// Values returns those of RateLimit, RateLimit-Policy and Retry-After, each empty
// if it is not to be sent. They use room, which must never be written again.
func Values(room []byte, res *rules.Result) [3]string {
	b := appendList(slices.Grow(room[:0], Room*len(res.Limits)), res, false)
	states := len(b)
	b = appendList(b, res, true)
	policies := len(b)
	if res.Outcome == mete.Limited {
		b = strconv.AppendInt(b, max(Seconds(res.RetryAfter), 1), 10)
	}
	text := unsafe.String(unsafe.SliceData(b), len(b))
	return [3]string{text[:states], text[states:policies], text[policies:]}
}

func appendList(b []byte, res *rules.Result, policies bool) []byte {
	start := len(b)
	for i := range res.Limits {
		a := &res.Limits[i]
		if !a.Counted || a.Shadow {
			continue
		}
		if len(b) > start {
			b = append(b, ", "...)
		}
		b = appendName(b, a.Rule)
		slots := a.Limit.Algorithm() == mete.AlgConcurrency
		if policies {
			b = strconv.AppendInt(append(b, ";q="...), a.Decision.Limit, 10)
			// w is whole seconds, and a rounded one would misstate the rate. A
			// month has no one length.
			if period := a.Limit.Period(); slots {
				b = append(b, `;qu="concurrent-requests"`...)
			} else if period%time.Second == 0 && a.Limit.Calendar() != mete.Month {
				b = strconv.AppendInt(append(b, ";w="...), int64(period/time.Second), 10)
			}
			continue
		}
		b = strconv.AppendInt(append(b, ";r="...), min(a.Decision.Remaining, mete.MaxUnits), 10)
		if t, ok := untilMore(&a.Decision, res); ok && (!slots || !a.Decision.Allowed()) {
			b = strconv.AppendInt(append(b, ";t="...), t, 10)
		}
	}
	return b
}

// untilMore returns a limit's t: the time until it has more quota, or enough for
// the request that it refused. It is left out where it would point later than
// Retry-After, or promise quota that never comes.
func untilMore(d *mete.Decision, res *rules.Result) (int64, bool) {
	if d.Outcome == mete.Limited {
		return Seconds(d.RetryAfter), true
	}
	t := Seconds(cmp.Or(d.MoreAfter, d.ResetAfter)) // a store that cannot tell has more by then
	return t, d.Outcome == mete.Allowed && (res.Outcome != mete.Limited || t <= Seconds(res.RetryAfter))
}

// appendName quotes a rule's name, which is printable ASCII.
func appendName(b []byte, name string) []byte {
	b = append(b, '"')
	for i := range len(name) {
		if name[i] == '"' || name[i] == '\\' {
			b = append(b, '\\')
		}
		b = append(b, name[i])
	}
	return append(b, '"')
}

// WriteLegacy sets X-RateLimit-Limit, -Remaining and -Reset for the [Tightest]
// limit. Reset is in Unix seconds.
func WriteLegacy(h http.Header, res *rules.Result, now time.Time) {
	a := Tightest(res)
	if a == nil {
		return
	}
	tightest := &a.Decision
	reset := now.Add(tightest.ResetAfter).Add(time.Second - 1).Unix()
	h.Set("X-Ratelimit-Limit", strconv.FormatInt(tightest.Limit, 10))
	h.Set("X-Ratelimit-Remaining", strconv.FormatInt(tightest.Remaining, 10))
	h.Set("X-Ratelimit-Reset", strconv.FormatInt(reset, 10))
}

// Tightest returns the enforced limit that refused longest, or else has the least
// left. It is nil if none has figures.
func Tightest(res *rules.Result) (tightest *rules.Applied) {
	for i := range res.Limits {
		if a := &res.Limits[i]; a.Counted && !a.Shadow && (tightest == nil || tighter(&a.Decision, &tightest.Decision)) {
			tightest = a
		}
	}
	return tightest
}

func tighter(a, b *mete.Decision) bool {
	return cmp.Or(cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(a.RetryAfter, b.RetryAfter), cmp.Compare(b.Remaining, a.Remaining)) > 0
}

// Seconds rounds up, so that a client that waits that long is admitted.
func Seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
