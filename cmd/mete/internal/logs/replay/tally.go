package replay

import (
	"maps"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

const microsPerSecond = 1_000_000

func (c *Counts) add(d *mete.Decision) {
	c.Requests++
	switch {
	case d.Allowed():
		c.Allowed++
	case refused(d):
		c.Refused++
	default:
		c.Unavailable++
	}
}

func (c *Counts) include(other Counts) {
	c.Requests += other.Requests
	c.Allowed += other.Allowed
	c.Refused += other.Refused
	c.Unavailable += other.Unavailable
}

func refused(d *mete.Decision) bool { return d.Outcome == mete.Limited || d.Outcome == mete.Never }

// A tally follows the verdicts of one rule, or of all together.
type tally struct {
	Counts
	rate               peakRate
	delayed            int64
	totalMs, longestMs float64  // of the delays
	history            *history // nil without Options.Charts
}

// add counts a verdict, on a request whose verdict over all rules is in result.
func (t *tally) add(d *mete.Decision, result *rules.Result, now int64) {
	t.Counts.add(d)
	if t.history != nil {
		t.history.add(now/microsPerSecond, d)
	}
	if !d.Allowed() || !result.Allowed() || result.Peek {
		return
	}
	goes := now + max(d.Delay, result.Delay).Microseconds()
	t.rate.add(now/microsPerSecond, goes/microsPerSecond)
	if d.Delay > 0 {
		ms := float64(d.Delay) / float64(time.Millisecond)
		t.delayed++
		t.totalMs += ms
		t.longestMs = max(t.longestMs, ms)
	}
}

func (t *tally) delays() Delays {
	return Delays{Requests: t.delayed, MeanMs: t.totalMs / float64(max(t.delayed, 1)), LongestMs: t.longestMs}
}

// A peakRate finds the second in which the most requests went ahead.
type peakRate struct {
	second, count, peak int64
	later               map[int64]int64 // delayed requests, by their second
	pruneAt             int             // the size of later at which past seconds are dropped
}

// add counts a request that came in the second now, and goes ahead in the second goes.
func (p *peakRate) add(now, goes int64) {
	if now != p.second {
		p.second = now
		p.count = p.later[now]
	}
	if goes == now {
		p.count++
		p.peak = max(p.peak, p.count)
		return
	}
	if p.later == nil {
		p.later = map[int64]int64{}
	} else if len(p.later) > p.pruneAt {
		maps.DeleteFunc(p.later, func(second, _ int64) bool { return second <= now })
		p.pruneAt = 2*len(p.later) + 64
	}
	p.later[goes]++
	p.peak = max(p.peak, p.later[goes])
}
