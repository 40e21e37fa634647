package mete

import (
	"cmp"
	"hash/crc64"
	"time"

	"github.com/mete/mete/internal/count/algo"
)

// Calendar is a period that ends at a local midnight.
type Calendar uint8

// The calendar periods.
const (
	Day = Calendar(algo.Day)
	// Week starts on Monday.
	Week = Calendar(algo.Week)
	// Month starts on the first, or on the day of [Limit.WithResetDay].
	Month = Calendar(algo.Month)
)

// String returns "day", "week" or "month".
func (c Calendar) String() string {
	return [...]string{"", "day", "week", "month", "unknown"}[min(c, Month+1)]
}

// CalendarWindow admits n in each calendar day, week or month, in UTC unless
// [Limit.WithTimezone] says otherwise. It is a [FixedWindow] whose [Limit.Period] is a
// nominal 24 hours, 7 days or 30 days.
func CalendarWindow(n int64, per Calendar) Limit {
	l := FixedWindow(n, [...]time.Duration{0, day, 7 * day, 30 * day, 0}[min(per, Month+1)])
	l.spec.Calendar = algo.Calendar(per)
	l.spec.Zone = time.UTC
	l.spec.ResetDay = 1
	return l.with(0)
}

// WithTimezone returns a calendar window that follows the zone's midnights, through
// daylight saving. Zones with different names keep separate usage. The limit is valid
// only if the zone has a fixed offset, or a name that [time.LoadLocation] finds.
func (l Limit) WithTimezone(zone *time.Location) Limit {
	l.spec.Zone = zone
	return l.with(withZone)
}

// WithResetDay returns a monthly window that starts on that day of the month,
// or on the last day of a shorter month.
func (l Limit) WithResetDay(day int) Limit {
	l.spec.ResetDay = uint8(min(max(day, 0), 32))
	return l.with(withResetDay)
}

// Calendar returns a calendar window's period, or else 0.
func (l Limit) Calendar() Calendar { return Calendar(l.spec.Calendar) }

// Timezone returns a calendar window's zone, or else UTC.
func (l Limit) Timezone() *time.Location { return cmp.Or(l.spec.Zone, time.UTC) }

// ResetDay returns the day of the month on which a monthly window starts.
func (l Limit) ResetDay() int { return int(l.spec.ResetDay) }

// WindowEnd returns the end of the fixed or calendar window that holds t. It is
// the zero time for a limit that is not valid.
func (l Limit) WindowEnd(t time.Time) time.Time {
	if !l.valid {
		return time.Time{}
	}
	return time.UnixMicro(l.spec.WindowEnd(t.UnixMicro()))
}

var zoneHash = crc64.MakeTable(crc64.ECMA)

// calendarShape has the top bit set, which no other shape has.
func calendarShape(s *algo.Limit) uint64 {
	zone := crc64.Checksum([]byte(s.Zone.String()), zoneHash)
	return 1<<63 | zone<<10 | uint64(s.ResetDay)<<2 | uint64(s.Calendar)
}
