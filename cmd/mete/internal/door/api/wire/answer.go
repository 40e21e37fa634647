package wire

import (
	"encoding/json/jsontext"
	"strconv"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

// AppendAnswer appends the members of a take's answer to b. The braces are the
// caller's, who may have members to add.
func AppendAnswer(b []byte, result *rules.Result) []byte {
	b = appendOutcome(b, result.Outcome)
	b = appendRetry(b, &result.Decision)
	b = appendMillis(b, `,"delay_ms":`, result.Delay)
	b = strconv.AppendBool(append(b, `,"degraded":`...), result.Degraded)
	if result.Unrecorded {
		b = append(b, `,"unrecorded":true`...)
	}
	b = append(b, `,"limits":[`...)
	for i := range result.Limits {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendLimit(b, &result.Limits[i])
	}
	return append(b, ']')
}

func appendLimit(b []byte, applied *rules.Applied) []byte {
	d := &applied.Decision
	b = AppendString(append(b, `{"rule":`...), applied.Rule)
	b = appendOutcome(append(b, ','), d.Outcome)
	b = strconv.AppendInt(append(b, `,"limit":`...), d.Limit, 10)
	if applied.Counted {
		b = strconv.AppendInt(append(b, `,"remaining":`...), d.Remaining, 10)
		b = appendRetry(b, d)
		b = appendMillis(b, `,"reset_after_ms":`, d.ResetAfter)
		b = strconv.AppendBool(append(b, `,"banned":`...), d.Banned)
	}
	b = strconv.AppendBool(append(b, `,"shadow":`...), applied.Shadow)
	return append(b, '}')
}

// AppendString appends text to b as a JSON string.
func AppendString(b []byte, text string) []byte {
	b, _ = jsontext.AppendQuote(b, text) // invalid UTF-8 is replaced
	return b
}

func appendOutcome(b []byte, outcome mete.Outcome) []byte {
	b = append(b, `"outcome":"`...)
	return append(append(b, outcome.String()...), '"')
}

// appendRetry leaves the time out where there is none: 0 would mean "at once".
func appendRetry(b []byte, d *mete.Decision) []byte {
	if d.Outcome == mete.Never || d.Outcome == mete.Unavailable {
		return b
	}
	return appendMillis(b, `,"retry_after_ms":`, d.RetryAfter)
}

func appendMillis(b []byte, member string, d time.Duration) []byte {
	return strconv.AppendInt(append(b, member...), millis(d), 10)
}

// millis rounds up, so that a caller who waits that long is never early.
func millis(d time.Duration) int64 {
	n := int64(d / time.Millisecond)
	if d%time.Millisecond > 0 {
		n++
	}
	return n
}
