package service

import (
	"cmp"
	"fmt"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
)

// Options are the settings that change decisions and answers. The zero Options
// are envoyproxy/ratelimit's defaults.
type Options struct {
	// Algorithm counts every limit. The default is fixed-window.
	Algorithm mete.Algorithm
	// CalendarMonth starts fixed windows of a month on the first, and not every 30 days.
	CalendarMonth bool
	// MondayWeeks starts fixed windows of a week on Monday, and not on Thursday.
	MondayWeeks bool
	// AllOrNothing charges nothing for a request that is refused.
	AllOrNothing bool
	// Shadow makes every overall code OK.
	Shadow bool
	// Quota makes every limit a quota.
	Quota bool

	// ResponseHeaders are for the client, and RequestHeaders for the upstream. Either may be nil.
	ResponseHeaders, RequestHeaders *HeaderNames
	// UnitHeaders adds response headers for each unit, such as RateLimit-Limit-Minutes.
	UnitHeaders bool
	// Metadata adds dynamic metadata to each answer.
	Metadata bool
}

// HeaderNames name the three headers that describe a limit.
type HeaderNames struct{ Limit, Remaining, Reset string }

// Check returns an error if Envoy's calls cannot be counted by the algorithm.
func (o *Options) Check() error {
	const choices = "use fixed-window, sliding-window, sliding-counter, sliding-log or token-bucket"
	switch {
	case o.algorithm() == mete.AlgConcurrency:
		return fmt.Errorf("concurrency must hear when a request ends, which Envoy does not say; %s", choices)
	case o.algorithm() == mete.AlgLeakyBucket:
		return fmt.Errorf("leaky-bucket delays requests, which Envoy cannot do; %s", choices)
	case o.limit(1, tree.Second).Err() != nil:
		return fmt.Errorf("%.64q is not an algorithm; %s", o.Algorithm, choices)
	}
	return nil
}

func (o *Options) algorithm() mete.Algorithm { return cmp.Or(o.Algorithm, mete.AlgFixedWindow) }

func (o *Options) hasFixedWindows() bool { return o.algorithm() == mete.AlgFixedWindow }

// longestLog is the most that a sliding log counts.
const longestLog = 1_000_000

// limit returns how a count per unit is enforced.
func (o *Options) limit(count uint32, unit tree.Unit) mete.Limit {
	n := int64(count)
	switch {
	case o.hasFixedWindows() && o.CalendarMonth && unit == tree.Month:
		return mete.CalendarWindow(n, mete.Month)
	case o.hasFixedWindows() && o.MondayWeeks && unit == tree.Week:
		return mete.CalendarWindow(n, mete.Week)
	case o.Algorithm == mete.AlgSlidingLog && n > longestLog:
		return mete.SlidingWindow(n, unit.Period())
	}
	return mete.NewLimit(o.algorithm(), n, unit.Period())
}
