package pace

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mete/mete"
)

// pair names the headers in which a server gives what is left of a limit, and
// when it resets.
type pair struct{ remaining, reset string }

// olderPairs say what today's RateLimit does, less exactly.
var olderPairs = []pair{
	// Early drafts of RateLimit.
	{"Ratelimit-Remaining", "Ratelimit-Reset"},
	// GitHub, Envoy and many more.
	{"X-Ratelimit-Remaining", "X-Ratelimit-Reset"},
}

// modelPairs are a model API's own limits, whatever a gateway before it adds.
var modelPairs = []pair{
	// OpenAI.
	{"X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests"},
	{"X-Ratelimit-Remaining-Tokens", "X-Ratelimit-Reset-Tokens"},
	// Anthropic.
	{"Anthropic-Ratelimit-Requests-Remaining", "Anthropic-Ratelimit-Requests-Reset"},
	{"Anthropic-Ratelimit-Tokens-Remaining", "Anthropic-Ratelimit-Tokens-Reset"},
	{"Anthropic-Ratelimit-Input-Tokens-Remaining", "Anthropic-Ratelimit-Input-Tokens-Reset"},
	{"Anthropic-Ratelimit-Output-Tokens-Remaining", "Anthropic-Ratelimit-Output-Tokens-Reset"},
}

var (
	allPairs   = slices.Concat(olderPairs, modelPairs)
	todaysForm = regexp.MustCompile(`; *r=`)
)

// vendorQuota returns the tightest limit that the response gives in any form but
// today's RateLimit.
func vendorQuota(resp *http.Response, now time.Time) quota {
	rateLimit := resp.Header.Get("Ratelimit")
	pairs := allPairs
	if todaysForm.MatchString(rateLimit) {
		pairs = modelPairs
	}
	tightest := parseDictionary(rateLimit, now)
	for _, names := range pairs {
		remaining := field(resp.Header, names.remaining)
		if remaining == "" && resp.StatusCode == http.StatusTooManyRequests {
			remaining = "0" // the status says so
		}
		q := parseQuota(remaining, field(resp.Header, names.reset), now)
		if q.tighter(tightest) {
			tightest = q
		}
	}
	return tightest
}

// parseDictionary reads RateLimit as draft 7 had it: "limit=100, remaining=0, reset=3".
func parseDictionary(text string, now time.Time) quota {
	if len(text) > maxField {
		return quota{}
	}
	var remaining, reset string
	for member := range strings.SplitSeq(text, ",") {
		member, _, _ = strings.Cut(member, ";")
		name, value, _ := strings.Cut(strings.TrimSpace(member), "=")
		switch name {
		case "remaining":
			remaining = value
		case "reset":
			reset = value
		}
	}
	return parseQuota(remaining, reset, now)
}

// parseQuota returns no limit unless both figures can be read.
func parseQuota(remaining, reset string, now time.Time) quota {
	if remaining == "" || reset == "" {
		return quota{}
	}
	left, err := strconv.ParseUint(remaining, 10, 63)
	window, ok := parseReset(reset, now)
	if err != nil || !ok {
		return quota{}
	}
	return quota{known: true, remaining: min(int64(left), mete.MaxUnits), window: window}
}

// Numbers from these on are Unix times. As spans, they would be over 30 years.
const (
	unixSeconds = 1e9
	unixMillis  = 1e12
)

// parseReset reads a time to wait, which is seconds, a Unix time in seconds or
// milliseconds, a duration such as "6m0s", or an RFC 3339 time.
func parseReset(text string, now time.Time) (time.Duration, bool) {
	n, isNumber := decimal(text)
	switch {
	case isNumber && n >= unixMillis:
		return span(max(n-float64(now.UnixMilli()), 0), time.Millisecond), true
	case isNumber && n >= unixSeconds:
		return span(max(n*1000-float64(now.UnixMilli()), 0), time.Millisecond), true
	case isNumber:
		return span(n, time.Second), true
	}
	if d, err := time.ParseDuration(text); err == nil && d >= 0 {
		return min(d, forever), true
	}
	at, err := time.Parse(time.RFC3339, text)
	return until(at, now), err == nil
}
