package explain

import (
	"math"
	"math/big"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

func (p *printer) admits(r *rules.Rule, l mete.Limit, unlimited bool, cost rules.Cost) {
	units, fixed := cost.Fixed()
	switch {
	case unlimited:
		p.line("admits", "everything")
		return
	case l.Count() == 0:
		p.line("admits", "nothing")
		return
	case fixed && units == 0 && !r.Postpaid:
		p.line("admits", "everything, as the cost is 0")
		return
	case fixed && units > l.Capacity() && !r.Postpaid:
		p.line("admits", "nothing, as the cost of "+p.amount(units)+" can never fit in "+p.amount(l.Capacity()))
		return
	case fixed && p.dollars:
		p.line("cost", p.amount(units)+" a request")
	case policy.IsLLMName(cost.Attribute()):
		p.line("cost", llmCosts[cost.Attribute()])
		p.line("estimate", "mete proxy holds one until the call ends, and corrects it; an overrun is debt")
	case fixed && units > 1:
		p.line("cost", p.amount(units)+" units a request; the figures below are units")
	case cost.ResponseHeader() != "":
		p.line("cost", "1 at first, then the response's "+show(cost.ResponseHeader())+"; the figures below are its units")
	case cost.Attribute() != "":
		p.line("cost", "the value of "+show(cost.Attribute())+"; the figures below are its units")
	}

	switch {
	case l.Algorithm() == mete.AlgConcurrency:
		p.slots(l)
	case l.Calendar() != 0:
		p.quota(l)
	default:
		p.rate(l)
	}
	if p.nodes > 0 {
		p.fleet(r, l, cost)
	}
}

func (p *printer) slots(l mete.Limit) {
	p.line("in flight", p.amount(l.Count())+" at once, at whatever rate they finish")
	if floor, ok := l.Adaptive(); ok {
		p.line("adaptive", "each node moves that between "+p.amount(floor)+" and "+p.amount(l.Count())+
			", by the latency and failures that it sees")
	}
}

// quota gives no figure for "any day", as calendar periods differ in length.
func (p *printer) quota(l mete.Limit) {
	var day string
	switch l.Calendar() {
	case mete.Day:
	case mete.Week:
		day = " on Monday"
	case mete.Month:
		day = " on the " + humanize.Ordinal(l.ResetDay())
		if l.ResetDay() > 28 {
			day += " (or a shorter month's last day)"
		}
	}
	p.line("sustained", p.amount(l.Count())+" per calendar "+l.Calendar().String())
	p.line("resets", "at midnight"+day+", "+show(l.Timezone().String())+" time")
	p.line("at worst", p.amount(2*l.Count())+" at once (across a reset)")
}

func (p *printer) rate(l mete.Limit) {
	b := boundsOf(l)
	p.line("sustained", p.sustained(l, b))

	worst := p.amount(b.atOnce) + " at once"
	if l.Algorithm() == mete.AlgFixedWindow {
		worst += " (across the end of a window)"
	}
	p.line("at worst", worst+", and "+p.amount(b.inPeriod)+" in any "+words.Period(l.Period()))

	if l.Algorithm() == mete.AlgLeakyBucket && l.Capacity() > 1 {
		p.line("delay", "up to "+notation.FormatPeriod(longestDelay(l))+", so that they go evenly spaced")
	}
	if w := l.Warmup(); w > 0 {
		p.line("warm-up", "a new or long idle budget admits one request, "+
			"then climbs from a third of the rate over "+notation.FormatPeriod(w))
	}
	if initial, given := l.Initial(); given {
		p.line("at start", p.amount(initial)+" at once")
	}
}

// sustained says what a limit admits in the long run.
func (p *printer) sustained(l mete.Limit, b bounds) string {
	text := p.amount(b.sustained) + " per " + words.Period(b.span)
	if l.Algorithm() == mete.AlgSlidingWindow { // its span is odd, such as 26.4 hours
		perPeriod := float64(b.sustained) * float64(l.Period()) / float64(b.span)
		rounded := p.amount(int64(math.Round(perPeriod)))
		if perPeriod < 100 && !p.dollars {
			rounded = humanize.Commaf(math.Round(perPeriod*10) / 10)
		}
		text = "about " + rounded + " per " + words.Period(l.Period())
	}
	if b.sustained != l.Count() || b.span != l.Period() {
		text += ", under the limit of " + p.amount(l.Count()) + " per " + words.Period(l.Period())
	}
	return text
}

// longestDelay is the time that a full queue takes to drain, rounded up.
func longestDelay(l mete.Limit) time.Duration {
	micros := big.NewInt(l.Capacity() - 1)
	micros.Mul(micros, big.NewInt(l.Period().Microseconds()))
	micros.Add(micros, big.NewInt(l.Count()-1))
	micros.Quo(micros, big.NewInt(l.Count()))
	return time.Duration(micros.Int64()) * time.Microsecond
}
