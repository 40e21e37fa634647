package rulefile

import (
	"errors"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/zones"
	"github.com/mete/mete/internal/text/notation"
)

// A calendarDraft holds a rule's timezone and reset_day. They go to each of its
// limits that they fit, so that an unlimited rule can have them for its overrides.
type calendarDraft struct {
	zone     *time.Location
	resetDay int
	// The fields that no limit has taken yet.
	idleZone, idleResetDay *yaml.Node
}

func (c *calendarDraft) setZone(e entry) error {
	c.idleZone = e.key
	return into(&c.zone, scalar(zones.Parse), e)
}

func (c *calendarDraft) setResetDay(e entry) error {
	c.idleResetDay = e.key
	return into(&c.resetDay, dayOfMonth, e)
}

func (c *calendarDraft) apply(l mete.Limit) mete.Limit {
	if c.zone != nil && l.Calendar() != 0 {
		l = l.WithTimezone(c.zone)
		c.idleZone = nil
	}
	if c.resetDay != 0 && l.Calendar() == mete.Month {
		l = l.WithResetDay(c.resetDay)
		c.idleResetDay = nil
	}
	return l
}

// unused reports a field that fits none of the rule's limits.
func (c *calendarDraft) unused() error {
	switch {
	case c.idleZone != nil:
		return errorAt(c.idleZone, "timezone is only for a fixed-window of a calendar day, week or month; "+
			"remove it, or write the limit like 100/day, with no other algorithm")
	case c.idleResetDay != nil:
		return errorAt(c.idleResetDay, "reset_day is only for calendar months; "+
			"remove it, or write the limit like 100/month")
	}
	return nil
}

var dayOfMonth = scalar(func(s string) (int, error) {
	n, err := notation.ParseCount(s)
	if err != nil || n < 1 || n > 31 {
		return 0, errors.New("not a day of the month; use 1 to 31")
	}
	return int(n), nil
})
