package notation

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mete/mete/internal/text/hint"
)

// The units that package time lacks.
const (
	Day  = 24 * time.Hour
	Week = 7 * Day
	// Month only stands for the calendar month, in a [Rate].
	Month = 30 * Day
)

var units = map[string]time.Duration{
	"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": Day, "day": Day, "days": Day,
	"w": Week, "wk": Week, "week": Week, "weeks": Week,
}

var termPattern = regexp.MustCompile(`^(\d*\.?\d+)? ?(\pL+) ?`)

// ParsePeriod reads a bare unit, or terms such as 15m, 1.5s and 1h30m, in lower case.
func ParsePeriod(text string) (time.Duration, error) {
	if unit, bare := units[text]; bare {
		return unit, nil
	}
	micros, err := sumTerms(text)
	if err != nil {
		return 0, err
	}
	switch {
	case !micros.IsInt():
		return 0, errors.New("the period is not a whole number of microseconds; round it")
	case micros.Sign() == 0 || micros.Num().Cmp(big.NewInt(math.MaxInt64/1000)) > 0:
		return 0, errors.New("the period is out of range; use one from 1ms to 400d")
	}
	return time.Duration(micros.Num().Int64()) * time.Microsecond, nil
}

// sumTerms returns microseconds exactly, where time.ParseDuration would round.
// Each term's unit must be smaller than the one before.
func sumTerms(text string) (*big.Rat, error) {
	micros := new(big.Rat)
	previous := time.Duration(math.MaxInt64)
	rest := text
	for first := true; first || rest != ""; first = false {
		term := termPattern.FindStringSubmatch(rest)
		if term == nil && first {
			return nil, fmt.Errorf("%s is not a period; write a positive length with its unit, like s, min or 15m",
				hint.Quote(text))
		}
		if term == nil {
			return nil, leftOver(rest)
		}
		whole, number, name := term[0], term[1], term[2]
		unit, known := units[name]
		switch {
		case first && !known:
			return nil, unknownUnit(name)
		case !first && (!known || number == "" || unit >= previous):
			return nil, leftOver(rest)
		case groupedByDot.MatchString(number) && strings.HasSuffix(number, "000"):
			return nil, fmt.Errorf("%s could be thousands or a fraction; drop the dot or the zeros after it",
				hint.Quote(number))
		}
		rest = rest[len(whole):]
		length := big.NewRat(unit.Microseconds(), 1)
		times, hasNumber := new(big.Rat).SetString(number)
		if hasNumber {
			length.Mul(length, times)
		} else if rest != "" { // nothing may follow a bare unit
			return nil, leftOver(rest)
		}
		micros.Add(micros, length)
		previous = unit
	}
	return micros, nil
}

func leftOver(text string) error {
	return fmt.Errorf("%s follows the period; remove it", hint.Quote(text))
}

// ParseDuration is [ParsePeriod] for a length of time that stands alone, in any case.
func ParseDuration(text string) (time.Duration, error) {
	if len(text) > maxRateLength {
		return 0, errors.New("it is too long; write it like 15m")
	}
	return ParsePeriod(fold(text))
}

func fold(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), " ")) }

func unknownUnit(name string) error {
	switch strings.TrimSuffix(name, "s") {
	case "mo", "month":
		return errors.New("a month has no fixed length; write a number of days, like 30d, " +
			"or for a calendar quota N/month")
	case "y", "yr", "year":
		return errors.New("a year has no fixed length; write a number of days, like 365d")
	}
	if near := hint.Nearest(name, append(slices.Sorted(maps.Keys(units)), "month")); near != "" {
		return fmt.Errorf("unknown unit %s; did you mean %q?", hint.Quote(name), near)
	}
	return fmt.Errorf("unknown unit %s; use ms, s, min, hour, day, week or month", hint.Quote(name))
}

// FormatPeriod writes whole microseconds in words that [ParsePeriod] reads
// back, such as "1 minute", "36 hours" and "1.5 seconds".
func FormatPeriod(d time.Duration) string {
	name := "second"
	for _, larger := range [...]string{"minute", "hour", "day"} {
		if d > 0 && d%units[larger] == 0 {
			name = larger
		}
	}
	if d == units[name] {
		return "1 " + name
	}
	number := float64(d.Microseconds()) / float64(units[name].Microseconds())
	return strconv.FormatFloat(number, 'f', -1, 64) + " " + name + "s"
}
