package replay

import (
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/rules"
)

const microsPerSecond = 1_000_000

func (c *Counts) add(d *mete.Decision) {
	switch c.Requests++; {
	case d.Allowed():
		c.Allowed++
	case refused(d):
		c.Refused++
	default:
		c.Unavailable++
	}
}

func refused(d *mete.Decision) bool { return d.Outcome == mete.Limited || d.Outcome == mete.Never }

// A tally follows the verdicts of one rule, or of all together.
type tally struct {
	Counts
	rate             peakRate
	delayed          int64
	delayMs, longest float64
	history          *history // nil without Options.Charts
}

// add counts a verdict, on a request whose verdict over all rules is in result.
func (t *tally) add(d *mete.Decision, result *rules.Result, now int64) {
	t.Counts.add(d)
	if t.history != nil {
		t.history.add(now/microsPerSecond, d.Allowed())
	}
	if !d.Allowed() || !result.Allowed() || result.Peek {
		return
	}
	t.rate.add(now/microsPerSecond, (now+max(d.Delay, result.Delay).Microseconds())/microsPerSecond)
	if d.Delay > 0 {
		ms := float64(d.Delay) / float64(time.Millisecond)
		t.delayed, t.delayMs, t.longest = t.delayed+1, t.delayMs+ms, max(t.longest, ms)
	}
}

func (t *tally) delays() Delays {
	return Delays{t.delayed, t.delayMs / float64(max(t.delayed, 1)), t.longest}
}

// A peakRate finds the second in which the most requests went ahead.
type peakRate struct {
	second, count, peak int64
	later               map[int64]int64 // delayed requests, by their second
	pruneAt             int
}

func (p *peakRate) add(now, goes int64) {
	if now != p.second {
		p.second, p.count = now, p.later[now]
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

type ruleTally struct {
	tally
	keys, paths counter
	peaks       *peakFinder // nil without Options.Charts
	gaps        gaps
	// coarse is set if it refused or delayed a request that a finer stamp might have spared.
	coarse       bool
	wholeSeconds int64 // requests whose time has no fraction
}

// gaps counts the requests that a rule could not be tried on.
type gaps struct {
	requests int64
	needs    []string
}

func (g *gaps) add(gap core.Gap) {
	if g.requests++; !slices.Contains(g.needs, gap.Needs) {
		g.needs = append(g.needs, gap.Needs)
	}
}

func keyHash(a *rules.Applied) uint64 { return maphash.Comparable(seed, a.Key) }

// keyName is a key as it may be shown.
func keyName(a *rules.Applied) string {
	parts := a.ShownKey()
	switch len(parts) {
	case 0:
		return "(everyone)"
	case 1:
		return parts[0].Value
	}
	words := make([]string, len(parts))
	for i, part := range parts {
		words[i] = part.Name + "=" + part.Value
	}
	return strings.Join(words, " ")
}

// printable escapes what a terminal could obey, and cuts text short after most bytes.
func printable(text string, most int) string {
	shown := hint.Printable(text[:min(len(text), most)])
	if len(text) > most {
		shown += "…"
	}
	return shown
}
