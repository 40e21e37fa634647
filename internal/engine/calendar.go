package engine

import (
	"strconv"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/zones"
)

// callersCalendar applies the time zone and reset day of the rule's From.
func (r *Request) callersCalendar(rule *rule, limit *mete.Limit) error {
	if attr := rule.fromZone; attr != noAttr && r.values[attr].present && limit.Calendar() != 0 {
		zone, err := zones.Parse(r.values[attr].text)
		if err != nil {
			return r.badAttribute(rule, attr, "timezone", err.Error())
		}
		*limit = limit.WithTimezone(zone)
	}
	if attr := rule.fromResetDay; attr != noAttr && r.values[attr].present && limit.Calendar() == mete.Month {
		day, err := strconv.Atoi(r.values[attr].text)
		if err != nil || day < 1 || day > 31 {
			return r.badAttribute(rule, attr, "reset_day", "it is not a day from 1 to 31")
		}
		*limit = limit.WithResetDay(day)
	}
	return nil
}
