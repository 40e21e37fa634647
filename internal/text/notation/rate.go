// Package notation reads and writes rates, counts and periods as people do.
package notation

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mete/mete/internal/text/hint"
)

// maxRateLength is far above any real rate, and bounds the work on a caller's text.
const maxRateLength = 100

var (
	groupedCount = regexp.MustCompile(`^[1-9]\d{0,2}(?:[, _]\d{3})+$`)
	groupedByDot = regexp.MustCompile(`^[1-9]\d{0,2}(?:\.\d{3})+$`)
	separators   = strings.NewReplacer(",", "", " ", "", "_", "", ".", "")
)

// A Rate is a limit before an algorithm is chosen for it.
type Rate struct {
	Unlimited bool
	Count     int64
	Period    time.Duration // 0 for a bare count
	// Calendar is set when the period is a bare day, week or month, with no number.
	Calendar bool
	// Dollars is set when Count was written with a $, and is in millionths.
	Dollars bool
}

// ParseLimit is [ParseRate] that also reads a bare count.
func ParseLimit(text string) (Rate, error) {
	amount := strings.TrimSpace(text)
	n, err := ParseAmount(amount)
	isBareDollars := IsDollars(amount) && !strings.ContainsAny(amount, "/ ")
	if err == nil || isBareDollars && len(text) <= maxRateLength {
		return Rate{Count: n, Dollars: IsDollars(amount)}, err
	}
	return ParseRate(text)
}

// ParseRate reads "unlimited", or N/period in any of its usual spellings.
// An error gives the cause and the fix, but does not repeat the text.
func ParseRate(text string) (Rate, error) {
	if len(text) > maxRateLength {
		return Rate{}, errors.New("it is too long; write it like 100/min")
	}
	text = fold(text)
	if text == "unlimited" {
		return Rate{Unlimited: true}, nil
	}
	count, period, found := strings.Cut(text, "/")
	if !found {
		count, period, found = strings.Cut(text, " per ")
	}
	if !found {
		if n, err := ParseCount(text); err == nil {
			return Rate{}, fmt.Errorf("it has no period; write %d/s, %[1]d/min or the like", n)
		}
		return Rate{}, errors.New("write a number and a period, like 100/min or 5/15m, or write unlimited")
	}
	n, err := ParseAmount(trimNoun(strings.TrimSpace(count)))
	if err != nil {
		return Rate{}, err
	}
	period = strings.TrimSpace(period)
	if period == "month" || period == "mo" {
		return Rate{Count: n, Period: Month, Calendar: true, Dollars: IsDollars(count)}, nil
	}
	per, err := ParsePeriod(period)
	if err != nil {
		return Rate{}, err
	}
	return Rate{Count: n, Period: per, Calendar: units[period] >= Day, Dollars: IsDollars(count)}, nil
}

// trimNoun turns "100r" and "100 requests" into "100".
func trimNoun(count string) string {
	for _, noun := range [...]string{"r", "req", "reqs", "request", "requests"} {
		if number, found := strings.CutSuffix(count, noun); found {
			return strings.TrimSpace(number)
		}
	}
	return count
}

// ParseCount reads a decimal whole number, whose thousands may be set apart.
func ParseCount(text string) (int64, error) {
	digits := text
	if groupedCount.MatchString(text) {
		digits = separators.Replace(text)
	}
	n, err := strconv.ParseUint(digits, 10, 63)
	switch {
	case err == nil:
		return int64(n), nil
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%s is too large; use a number below 10^15", hint.Quote(text))
	case groupedByDot.MatchString(text):
		return 0, fmt.Errorf("%s could be thousands or a fraction; write a whole number, like %s",
			hint.Quote(text), hint.Quote(separators.Replace(text)))
	}
	return 0, fmt.Errorf("%s is not a whole number from 0 up; write it like 5 or 1000", hint.Quote(text))
}
