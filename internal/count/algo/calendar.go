package algo

import "time"

// A calendar window is a fixed window that ends at a local midnight, so its
// length follows the months and daylight saving.

// Calendar is a calendar period, or 0 for none.
type Calendar uint8

// The calendar periods. A week starts on Monday.
const (
	Day Calendar = iota + 1
	Week
	Month
)

func (l *Limit) calendarEnd(now int64) int64 {
	local := time.UnixMicro(now).In(l.Zone)
	year, month, day := local.Date()
	// The first date tried may have begun already: this month's reset day, or
	// tomorrow, where clocks go back across midnight.
	for i := 0; ; i++ {
		var date time.Time
		switch l.Calendar {
		case Day:
			date = utcDate(year, month, day+1+i)
		case Week:
			date = utcDate(year, month, day+7*(i+1)-(int(local.Weekday())+6)%7)
		default:
			month := month + time.Month(i)
			date = utcDate(year, month, min(int(l.ResetDay), utcDate(year, month+1, 0).Day()))
		}
		if end := startOf(date, l.Zone).UnixMicro(); end > now {
			return end
		}
	}
}

func utcDate(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// startOf returns the first moment at which the zone has reached the date.
// time.Date leaves that open where midnight is skipped or repeated.
func startOf(date time.Time, zone *time.Location) time.Time {
	for from := date.Add(-24 * time.Hour).In(zone); ; {
		_, offset := from.Zone()
		_, change := from.ZoneBounds()
		midnight := date.Add(-time.Duration(offset) * time.Second)
		switch {
		case !midnight.After(from):
			return from
		case change.IsZero() || midnight.Before(change) || !change.After(from):
			return midnight
		}
		from = change
	}
}
