package tree

import (
	"slices"
	"strings"
	"time"
)

// A Unit is a limit's period. Its numbers are those of RateLimitResponse.RateLimit.Unit.
type Unit uint8

// The units.
const (
	NoUnit Unit = iota
	Second
	Minute
	Hour
	Day
	Month
	Year
	Week
)

// UnitChoices lists the units, for error messages.
const UnitChoices = "second, minute, hour, day, week, month or year"

const day = 24 * time.Hour

var (
	unitNames   = []string{"unknown", "second", "minute", "hour", "day", "month", "year", "week"}
	unitPeriods = []time.Duration{0, time.Second, time.Minute, time.Hour, day, 30 * day, 365 * day, 7 * day}
)

// ParseUnit reads a unit's name in any case. It gives NoUnit for any other text.
func ParseUnit(name string) Unit {
	i := slices.IndexFunc(unitNames, func(known string) bool { return strings.EqualFold(known, name) })
	return Unit(max(i, 0))
}

// Valid reports whether u is one of Second to Week.
func (u Unit) Valid() bool { return u >= Second && u <= Week }

// String gives the unit's name in lower case.
func (u Unit) String() string {
	if !u.Valid() {
		return unitNames[NoUnit]
	}
	return unitNames[u]
}

// Period gives the unit's length, or 0 if it is not valid. A month has 30 days, and a year 365.
func (u Unit) Period() time.Duration {
	if !u.Valid() {
		return 0
	}
	return unitPeriods[u]
}
