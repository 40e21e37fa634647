package explain

import (
	"time"

	"github.com/mete/mete"
)

// bounds are what one budget admits to a client that asks without end.
type bounds struct {
	sustained int64 // in the long run, in each span
	span      time.Duration
	atOnce    int64 // within two ticks of the clock, refill aside
	inPeriod  int64 // in any half-open span of the limit's period
}

// boundsOf is for a limit whose count is above 0.
func boundsOf(l mete.Limit) bounds {
	n, period := l.Count(), l.Period()
	ticks := period.Microseconds()
	b := bounds{sustained: n, span: period, atOnce: l.Capacity(), inPeriod: n}
	switch l.Algorithm() {
	case mete.AlgTokenBucket, mete.AlgLeakyBucket:
		// The whole capacity, and the refill of every tick but the last.
		b.inPeriod = l.Capacity() + n - ceilDiv(n, ticks)
	case mete.AlgFixedWindow:
		b.atOnce = 2 * n
		b.inPeriod = 2 * n
	case mete.AlgSlidingCounter:
		// n on a window's last tick has all but faded one period later. It
		// never fades entirely, so a window after a busy one falls short of n.
		b.inPeriod = 2*n - ceilDiv(2*n, ticks)
		b.sustained = n - ceilDiv(n, ticks)
		if n == 1 { // every other window admits it
			b.sustained = 1
			b.span = 2 * period
		}
	case mete.AlgSlidingWindow:
		b.span += time.Duration(ceilDiv(ticks, int64(l.Buckets()))) * time.Microsecond
	}
	return b
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
