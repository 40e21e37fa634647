package engine

import (
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// dateLine is a zone just east of all but the Line Islands. A date's midnight falls
// within that date here for every zone from Chatham to Hawaii.
var dateLine = time.FixedZone("", (13*60+45)*60)

// periodsOf returns the span in which the periods of a month or a day start. Both times
// are zero for no text.
func periodsOf(rule *policy.Rule, text string) (from, to time.Time, err error) {
	if text == "" {
		return from, to, nil
	}
	zone := rule.Boundless.Timezone()
	if hasSeveralZones(rule) { // Tokyo's January must not be found in London's December
		zone = dateLine
	}
	if month, err := time.Parse("2006-01", text); err == nil {
		return midnight(month, zone), midnight(month.AddDate(0, 1, 0), zone), nil
	}
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return midnight(day, zone), midnight(day.AddDate(0, 0, 1), zone), nil
	}
	return from, to, policy.Invalidf("the period %.64q is no month or day; write it like 2027-01 or 2027-01-15", text)
}

// midnight returns when a date starts in a zone. It asks the calendar that counts, since
// clocks can skip midnight, or show it twice.
func midnight(date time.Time, zone *time.Location) time.Time {
	noonBefore := time.Date(date.Year(), date.Month(), date.Day()-1, 12, 0, 0, 0, zone)
	return mete.CalendarWindow(1, mete.Day).WithTimezone(zone).WindowEnd(noonBefore)
}

func hasSeveralZones(rule *policy.Rule) bool {
	for t := range rule.AllTerms {
		if t.Limited && t.Limit.Timezone().String() != rule.Boundless.Timezone().String() {
			return true
		}
	}
	return rule.From.Timezone != policy.NoAttr
}

// windowAt returns the bounds of the fixed window that holds t, in its zone.
func windowAt(l *mete.Limit, t time.Time) (start, end time.Time) {
	end = l.WindowEnd(t)
	inEarlier := end.Add(-l.Period() * 3 / 2) // whatever the lengths of months and days
	return l.WindowEnd(inEarlier).In(l.Timezone()), end.In(l.Timezone())
}
