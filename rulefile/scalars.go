package rulefile

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/clean"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

// The readers of single values.
var (
	count  = scalar(notation.ParseCount)
	caller = oneOf(map[string]rules.Source{"caller": rules.FromCaller})
	scope  = oneOf(map[string]rules.Scope{"shared": rules.ScopeShared, "node": rules.ScopeNode})

	failurePolicy = oneOf(map[string]mete.FailurePolicy{
		"local": mete.FailLocal, "allow": mete.FailAllow, "refuse": mete.FailRefuse,
	})

	algorithm = oneOf(func() map[string]mete.Algorithm {
		names := map[string]mete.Algorithm{}
		for _, a := range mete.Algorithms() {
			names[string(a)] = a
		}
		return names
	}())

	// smallCount saturates, so that no count wraps into range where int has 32 bits.
	smallCount = scalar(func(s string) (int, error) {
		n, err := notation.ParseCount(s)
		return int(min(n, 1<<30)), err
	})

	boolean = scalar(func(s string) (bool, error) {
		switch strings.ToLower(s) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return false, errors.New("write true or false")
	})

	duration = scalar(notation.ParseDuration)

	status = scalar(func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < 100 || n > 599 {
			return 0, errors.New("not an HTTP status; write each one out, like [401, 403]")
		}
		return n, nil
	})

	addressRange = scalar(func(s string) (netip.Prefix, error) {
		p, err := clean.ParseRange(s)
		if err != nil {
			return p, errors.New("not an address or a range; " +
				"write it like 10.0.0.0/8, and several as a list in brackets")
		}
		return p, nil
	})

	prefixLength = scalar(func(s string) (int, error) {
		n, err := notation.ParseCount(strings.TrimPrefix(s, "/"))
		if err != nil || n < 1 || n > 128 {
			return 0, errors.New("not a prefix length; use 1 to 128, usually 64")
		}
		return int(n), nil
	})

	plainCost = scalar(func(s string) (rules.Cost, error) {
		if s != "" && (s[0] == '_' || unicode.IsLetter(rune(s[0]))) {
			return rules.CostFrom(s), nil
		}
		n, err := notation.ParseAmount(s)
		return rules.FixedCost(n), err
	})

	moment = scalar(parseMoment)
)

// parseMoment reads RFC 3339, and what date, databases and spreadsheets write
// for it: a space for the T or before the zone, no seconds, +0100, +01 or UTC.
func parseMoment(s string) (time.Time, error) {
	s = strings.ToUpper(s)
	if !strings.Contains(strings.TrimSuffix(s, "UTC"), "T") {
		s = strings.Replace(s, " ", "T", 1)
	}
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", "UTC", " Z07:00", " Z0700", " Z07", " UTC"} {
			t, err := time.Parse("2006-01-02T"+clock+zone, s)
			if err == nil && !t.IsZero() {
				return t, nil
			}
		}
	}
	return time.Time{}, errors.New("not a date, time and zone; " +
		"write it like 2027-03-01T18:00:00Z or 2027-03-01T18:00:00+01:00")
}

// percent needs its sign, since a bare 80 could be meant as units.
var percent = scalar(func(s string) (int, error) {
	digits, hasSign := strings.CutSuffix(s, "%")
	n, err := notation.ParseCount(strings.TrimSpace(digits))
	if !hasSign || err != nil || n < 1 || n > 100 {
		return 0, errors.New("not a share of the limit; write a whole percentage from 1% to 100%, like 80%")
	}
	return int(n), nil
})
