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

func adviceOf(resp *http.Response, now time.Time) advice {
	// The server's clock need not agree with ours.
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		now = date
	}
	a := advice{quota: quotaIn(resp, now)}
	spent := a.quota.known && a.quota.remaining == 0
	if spent {
		a.pause = a.quota.window
	}
	switch resp.StatusCode {
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		a.retry = true
	case http.StatusTooManyRequests, statusOverloaded:
		a.pause = cmp.Or(retryAfter(resp.Header, now), a.pause)
		namesNoTime := a.pause == 0 && !spent
		if namesNoTime && resp.Header.Get("X-Github-Request-Id") != "" {
			a.pause = githubPause
		}
		a.refused = true
		a.retry = true
	case http.StatusServiceUnavailable:
		wait := retryAfter(resp.Header, now)
		a.pause = cmp.Or(wait, a.pause)
		a.refused = wait > 0
		a.retry = true
	case http.StatusForbidden:
		wait := retryAfter(resp.Header, now)
		a.pause = cmp.Or(wait, a.pause)
		a.refused = wait > 0 || spent
		a.retry = a.refused
	}
	return a
}

// quotaIn returns the tightest limit that a response tells of, in any form.
func quotaIn(resp *http.Response, now time.Time) quota {
	age := resp.Header.Get("Age")
	cached := age != "" && age != "0"
	if cached { // it tells of a quota as it once was
		return quota{}
	}
	standard := parseRateLimit(resp.Header.Values("Ratelimit"))
	vendors := vendorQuota(resp, now)
	if vendors.tighter(standard) {
		return vendors
	}
	return standard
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
		var q quota
		q, rest = cutParameters(rest[len(name):])
		if q.tighter(tightest) {
			tightest = q
		}
		rest = strings.TrimLeft(rest, " \t")
		if rest == "" {
			return tightest
		}
		if rest[0] != ',' {
			return quota{}
		}
		rest = strings.TrimLeft(rest[1:], " \t")
	}
}

// cutParameters reads the parameters of one item, and returns what follows them.
func cutParameters(text string) (q quota, rest string) {
	var remaining, window string
	for {
		m := parameter.FindStringSubmatch(text)
		if m == nil {
			return quotaOf(remaining, window), text
		}
		whole, name, value := m[0], m[1], m[2]
		text = text[len(whole):]
		switch name {
		case "r":
			remaining = value
		case "t":
			window = value
		}
	}
}

func quotaOf(r, t string) quota {
	remaining, badR := strconv.ParseUint(r, 10, 63)
	window, badT := strconv.ParseUint(t, 10, 63)
	if badR != nil || badT != nil {
		return quota{}
	}
	return quota{known: true, remaining: int64(remaining), window: seconds(int64(window))}
}

func (q quota) tighter(than quota) bool {
	switch {
	case !q.known || !than.known:
		return q.known
	case q.remaining != than.remaining:
		return q.remaining < than.remaining
	}
	return q.window > than.window
}
