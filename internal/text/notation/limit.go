package notation

import (
	"fmt"
	"time"

	"github.com/mete/mete"
)

var calendars = map[time.Duration]mete.Calendar{Day: mete.Day, Week: mete.Week, Month: mete.Month}

// Limit returns the rate under an algorithm, for a rate that is not unlimited.
// The error says why the two do not go together; [mete.Limit.Err] has the rest.
func (r Rate) Limit(a mete.Algorithm) (mete.Limit, error) {
	switch {
	case a == mete.AlgConcurrency && r.Period != 0:
		return mete.Limit{}, fmt.Errorf("concurrency counts requests in flight, and has no period; "+
			"write %d alone", r.Count)
	case a == mete.AlgConcurrency:
		return mete.Concurrency(r.Count), nil
	case r.Period == 0:
		return mete.Limit{}, fmt.Errorf("it has no period; write %s/s, %[1]s/min or the like, "+
			"or for requests in flight set algorithm: concurrency", FormatUnits(r.Count, r.Dollars))
	case r.Calendar && a == mete.AlgFixedWindow:
		return mete.CalendarWindow(r.Count, calendars[r.Period]), nil
	case r.Calendar && r.Period == Month:
		return mete.Limit{}, fmt.Errorf("only fixed-window can follow calendar months, and this rule is %s; "+
			"write 30d, or set algorithm: fixed-window", a)
	}
	return mete.NewLimit(a, r.Count, r.Period), nil
}

var defaultBuckets = mete.SlidingWindow(1, time.Second).Buckets()

// Inherit gives a limit that replaces a rule's own the options that it keeps:
// those that fit it, that it has left at their defaults, and that were not sized
// for the other rate as burst and queue are.
func Inherit(l, rule mete.Limit) mete.Limit {
	if l.Algorithm() != rule.Algorithm() {
		return l
	}
	if l.Buckets() == defaultBuckets && rule.Buckets() != defaultBuckets {
		l = l.WithBuckets(rule.Buckets())
	}
	_, hasInitial := l.Initial()
	if !hasInitial && l.Warmup() == 0 && rule.Warmup() != 0 {
		l = l.WithWarmup(rule.Warmup())
	}
	_, adaptsItself := l.Adaptive()
	floor, ruleAdapts := rule.Adaptive()
	if ruleAdapts && !adaptsItself && l.Count() > 0 {
		l = l.WithAdaptive(min(floor, l.Count()))
	}
	if l.Calendar() != 0 && rule.Calendar() != 0 && l.Timezone() == time.UTC && rule.Timezone() != time.UTC {
		l = l.WithTimezone(rule.Timezone())
	}
	if l.Calendar() == mete.Month && l.ResetDay() <= 1 && rule.ResetDay() > 1 {
		l = l.WithResetDay(rule.ResetDay())
	}
	return l
}
