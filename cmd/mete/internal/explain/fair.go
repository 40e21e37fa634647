package explain

import (
	"math/big"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rules"
)

// A portion is what one kind of request may use of a budget.
type portion struct {
	limit    mete.Limit
	headroom int64 // units that it must leave free
	cost     int64 // 1 if it varies
}

func newPortion(l mete.Limit, cost rules.Cost, percent int) portion {
	units, _ := cost.Fixed()
	return portion{limit: l, headroom: ceilDiv(l.Capacity()*int64(percent), 100), cost: max(units, 1)}
}

func (s portion) usable() int64 { return s.limit.Capacity() - s.headroom }

// sharing describes headroom and fair, given the terms of a rule or an override.
func (p *printer) sharing(r *rules.Rule, l mete.Limit, unlimited bool, cost rules.Cost, percent int) {
	s := newPortion(l, cost, percent)
	if unlimited || l.Count() == 0 || s.cost > l.Capacity() {
		return
	}
	if percent > 0 {
		p.headroom(s, percent)
	}
	if len(r.Fair.By) > 0 && s.cost <= s.usable() {
		p.loneTenant(s, r.Fair.Weight != "")
		p.evenness(s)
	}
}

func (p *printer) headroom(s portion, percent int) {
	whole := "the burst of " + p.amount(s.limit.Capacity())
	if s.limit.Algorithm() == mete.AlgConcurrency {
		whole = "the " + words.Plural(s.limit.Capacity(), "slot")
	}
	text := "leaves " + p.amount(s.headroom) + " of " + whole + " (" + strconv.Itoa(percent) + "%) to other traffic, so "
	if s.cost > s.usable() {
		p.line("headroom", text+"it admits nothing")
		return
	}
	p.line("headroom", text+"it admits at most "+p.amount(s.usable())+" at once, "+
		"and under overload only what that traffic leaves")
}

// tenants says among whom a fair rule divides its budgets.
func (p *printer) tenants(r *rules.Rule) {
	if len(r.Fair.By) == 0 {
		return
	}
	how := "equally"
	if r.Fair.Weight != "" {
		how = "in proportion to " + show(r.Fair.Weight)
	}
	p.line("fair", "by "+join(r.Fair.By, " and ")+": busy tenants share a budget "+how+", and use what idle ones leave")
}

func (p *printer) loneTenant(s portion, weighted bool) {
	who := "a lone tenant"
	if weighted {
		who += " of weight 1"
	}
	text := who + " gets " + p.amount(s.loneAtOnce()) + " at once"
	if s.limit.Algorithm() != mete.AlgConcurrency {
		rate := "the whole rate"
		if n := s.loneRate(); n < s.limit.Count() {
			rate = "only about " + p.amount(n) + " per " + words.Period(s.limit.Period())
		}
		text += ", and " + rate
	}
	p.line("alone", text)
}

// loneAtOnce is what a tenant of weight 1 can take from an idle budget. Having
// taken u, it gets more while u × capacity ≤ 4 × count × (usable − cost − u).
func (s portion) loneAtOnce() int64 {
	count := s.limit.Count()
	last := mulDiv(4*count, s.usable()-s.cost, s.limit.Capacity()+4*count)
	return (last/s.cost + 1) * s.cost
}

// loneRate is the usage in a period at which even a full bucket refuses a tenant of weight 1.
func (s portion) loneRate() int64 {
	return mulDiv(4*s.limit.Count(), s.usable()-s.cost, s.limit.Capacity()) + s.cost
}

func (p *printer) evenness(s portion) {
	if s.limit.Algorithm() == mete.AlgConcurrency {
		return
	}
	requests := s.usable() / s.cost
	upTo := func(each int64) string { return humanize.Comma(requests / each) }
	const while = " while the busy tenants' weights add up to at most "
	switch {
	case requests >= 2*policy.EvenBurst:
		p.line("shares", "even"+while+upTo(policy.EvenBurst)+", and roughly even up to "+upTo(policy.RoughBurst))
	case requests >= policy.LeastFairBurst:
		p.line("shares", "roughly even"+while+upTo(policy.RoughBurst)+"; a larger burst makes them finer")
	default:
		p.line("shares", "uneven, as the burst is too small to divide")
	}
}

// mulDiv returns a × b ÷ c, rounded down.
func mulDiv(a, b, c int64) int64 {
	n := big.NewInt(a)
	n.Mul(n, big.NewInt(b))
	return n.Quo(n, big.NewInt(c)).Int64()
}
