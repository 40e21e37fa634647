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

// calendarEnd returns the end of the calendar window that holds now.
func (l *Limit) calendarEnd(now int64) int64 {
	local := time.UnixMicro(now).In(l.Zone)
	// The first date tried may have begun already: this month's reset day, or
	// tomorrow, where clocks go back across midnight.
	for skipped := 0; ; skipped++ {
		end := startOf(l.resetDate(local, skipped), l.Zone).UnixMicro()
		if end > now {
			return end
		}
	}
}

// CalendarStart returns the start of the calendar window that holds now.
func (l *Limit) CalendarStart(now int64) int64 {
	local := time.UnixMicro(now).In(l.Zone)
	for periods := 0; ; periods-- {
		start := startOf(l.resetDate(local, periods), l.Zone).UnixMicro()
		if start <= now {
			return start
		}
	}
}

// resetDate returns a date on which a window starts: tomorrow, next Monday or this
// month's reset day, or so many periods after that.
func (l *Limit) resetDate(local time.Time, periods int) time.Time {
	year, month, day := local.Date()
	switch l.Calendar {
	case Day:
		return utcDate(year, month, day+1+periods)
	case Week:
		sinceMonday := (int(local.Weekday()) + 6) % 7
		return utcDate(year, month, day-sinceMonday+7*(1+periods))
	default:
		month += time.Month(periods)
		lastDay := utcDate(year, month+1, 0).Day()
		return utcDate(year, month, min(int(l.ResetDay), lastDay))
	}
}

func utcDate(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// startOf returns the first moment at which the zone has reached the date.
// time.Date leaves that open where midnight is skipped or repeated.
func startOf(date time.Time, zone *time.Location) time.Time {
	from := date.Add(-24 * time.Hour).In(zone)
	for { // each turn tries one of the zone's offsets, from the time that it applies
		_, offset := from.Zone()
		midnight := date.Add(-time.Duration(offset) * time.Second)
		if !midnight.After(from) { // the clocks jumped over it
			return from
		}
		_, nextChange := from.ZoneBounds()
		changesFirst := !nextChange.IsZero() && nextChange.After(from) && !midnight.Before(nextChange)
		if !changesFirst {
			return midnight
		}
		from = nextChange
	}
}
