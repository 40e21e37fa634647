package pace

import (
	"cmp"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// advice is what one response says about sending more.
type advice struct {
	refused bool          // the server turned the request away for its rate
	retry   bool          // another attempt may fare better
	pause   time.Duration // nothing should be sent for so long
	quota   quota
}

// quota is the tightest limit that a response tells of. Its zero value is no limit.
type quota struct {
	known     bool
	remaining int64
	window    time.Duration
}

const (
	// statusOverloaded is Anthropic's.
	statusOverloaded = 529
	// githubPause is the least that GitHub asks for after a 429 that names no time.
	githubPause = time.Minute
)

func adviceOf(resp *http.Response, now time.Time) (a advice) {
	h, status := resp.Header, resp.StatusCode
	// The server's clock need not agree with ours.
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		now = date
	}
	// A cached response tells of a quota as it once was.
	if age := h.Get("Age"); age == "" || age == "0" {
		a.quota = parseRateLimit(h.Values("Ratelimit"))
		if other := vendorQuota(resp, now); other.tighter(a.quota) {
			a.quota = other
		}
	}
	spent := a.quota.known && a.quota.remaining == 0
	if spent {
		a.pause = a.quota.window
	}
	switch status {
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		a.retry = true
	case http.StatusTooManyRequests, statusOverloaded:
		a.pause = cmp.Or(retryAfter(h, now), a.pause)
		if a.pause == 0 && !spent && h.Get("X-Github-Request-Id") != "" {
			a.pause = githubPause
		}
		a.refused, a.retry = true, true
	case http.StatusServiceUnavailable:
		wait := retryAfter(h, now)
		a.pause = cmp.Or(wait, a.pause)
		a.refused, a.retry = wait > 0, true
	case http.StatusForbidden:
		wait := retryAfter(h, now)
		a.pause = cmp.Or(wait, a.pause)
		a.refused = wait > 0 || spent
		a.retry = a.refused
	}
	return a
}

// forever is longer than any wait that can be set, and safe to add to.
const forever = 2 * longestSetting

// retryAfter returns 0 for fields that are absent, malformed or in the past.
func retryAfter(h http.Header, now time.Time) time.Duration {
	if ms, ok := decimal(field(h, "Retry-After-Ms")); ok && ms > 0 {
		return span(ms, time.Millisecond)
	}
	text := field(h, "Retry-After")
	if n, ok := decimal(text); ok {
		return span(n, time.Second)
	}
	at, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	return until(at, now)
}

func field(h http.Header, name string) string { return strings.TrimSpace(h.Get(name)) }

var decimalText = regexp.MustCompile(`^\d+(?:\.\d+)?$`)

// decimal reads a number with no sign or exponent.
func decimal(text string) (float64, bool) {
	if !decimalText.MatchString(text) {
		return 0, false
	}
	n, _ := strconv.ParseFloat(text, 64) // out of range is infinity, which span caps
	return n, true
}

func span(n float64, unit time.Duration) time.Duration {
	return time.Duration(math.Round(min(n*float64(unit), float64(forever))))
}

func until(at, now time.Time) time.Duration { return min(max(at.Sub(now), 0), forever) }

func seconds(n int64) time.Duration {
	return time.Duration(min(n, int64(forever/time.Second))) * time.Second
}

// The grammar of RFC 9651, for a list of items.
const bareItem = `-?\d{1,12}\.\d{1,3}|@?-?\d{1,15}|"(?:[ !#-\[\]-~]|\\["\\])*"|%"[ !#-~]*"|` +
	"[A-Za-z*][\\w!#$%&'*+.^`|~:/-]*" + `|:[A-Za-z0-9+/=]*:|\?[01]`

var (
	item      = regexp.MustCompile(`^(?:` + bareItem + `)`)
	parameter = regexp.MustCompile(`^; *([a-z*][a-z0-9_.*-]*)(?:=(` + bareItem + `))?`)
)

const maxField = 4 << 10

// parseRateLimit returns the limit with the least remaining, and of those the
// one with the longest window. A malformed field counts for nothing, and so does
// a limit without t, which gives no time to wait for.
func parseRateLimit(lines []string) (tightest quota) {
	rest := strings.Trim(strings.Join(lines, ","), " \t")
	if len(rest) > maxField {
		return quota{}
	}
	for {
		name := item.FindString(rest)
		if name == "" {
			return quota{}
		}
		rest = rest[len(name):]
		var r, t string
		for m := parameter.FindStringSubmatch(rest); m != nil; m = parameter.FindStringSubmatch(rest) {
			switch rest = rest[len(m[0]):]; m[1] {
			case "r":
				r = m[2]
			case "t":
				t = m[2]
			}
		}
		if q := quotaOf(r, t); q.tighter(tightest) {
			tightest = q
		}
		if rest = strings.TrimLeft(rest, " \t"); rest == "" {
			return tightest
		}
		if rest[0] != ',' {
			return quota{}
		}
		rest = strings.TrimLeft(rest[1:], " \t")
	}
}

func quotaOf(r, t string) quota {
	remaining, badR := strconv.ParseUint(r, 10, 63)
	window, badT := strconv.ParseUint(t, 10, 63)
	if badR != nil || badT != nil {
		return quota{}
	}
	return quota{true, int64(remaining), seconds(int64(window))}
}

func (q quota) tighter(than quota) bool {
	return q.known && (!than.known || q.remaining < than.remaining || q.remaining == than.remaining && q.window > than.window)
}
