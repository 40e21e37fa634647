package explain

import (
	"math/big"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/inspect"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/rules"
)

// worst is the most that some budgets admit together: at once, and in any span
// of a limit's period. A million nodes' worth can pass 64 bits.
type worst struct{ atOnce, inPeriod *big.Int }

// worstOf is for so many budgets under l, which is a limit of the given period or
// a share of one.
func worstOf(l mete.Limit, period time.Duration, budgets int64) worst {
	one := bounds{atOnce: l.Capacity(), inPeriod: l.Capacity()}
	if l.Algorithm() != mete.AlgConcurrency {
		one = boundsOf(l)
	}
	inPeriod := big.NewInt(one.inPeriod)
	if period != l.Period() { // a bucket's share earns the whole count, over a longer period
		refill := times(big.NewInt(l.Count()), period.Microseconds()-1)
		refill.Quo(refill, big.NewInt(l.Period().Microseconds()))
		inPeriod.Add(big.NewInt(l.Capacity()), refill)
	}
	return worst{atOnce: times(big.NewInt(one.atOnce), budgets), inPeriod: times(inPeriod, budgets)}
}

func times(a *big.Int, b int64) *big.Int { return new(big.Int).Mul(a, big.NewInt(b)) }

func (w worst) plus(other worst) worst {
	return worst{new(big.Int).Add(w.atOnce, other.atOnce), new(big.Int).Add(w.inPeriod, other.inPeriod)}
}

// worst puts the figures in the terms of l.
func (p *printer) worst(w worst, l mete.Limit) string {
	atOnce := words.BigAmount(w.atOnce, p.dollars)
	switch {
	case l.Algorithm() == mete.AlgConcurrency:
		return atOnce + " in flight"
	case l.Calendar() != 0:
		return atOnce + " at once (across a reset)"
	}
	return atOnce + " at once, and " + words.BigAmount(w.inPeriod, p.dollars) + " in any " + words.Period(l.Period())
}

// onNode reports whether each node counts the rule alone. One adaptive limit
// makes it so for all of the rule's.
func onNode(r *rules.Rule) bool { return r.Scope == rules.ScopeNode || inspect.Adapts(r) }

// fleet gives the worst cases of p.nodes nodes that share a Redis.
func (p *printer) fleet(r *rules.Rule, l mete.Limit, cost rules.Cost) {
	if onNode(r) {
		all := worstOf(l, l.Period(), p.nodes)
		p.line("fleet", p.worst(all, l)+", as each node counts alone; an outage changes nothing")
		return
	}
	exact := worstOf(l, l.Period(), 1)
	switch {
	case !r.Lease:
		p.line("fleet", p.worst(exact, l)+", as on one node")
	case l.Algorithm() == mete.AlgFixedWindow:
		p.line("fleet", p.worst(exact, l)+", as on one node; leases add nothing, since blocks end with the window")
	default:
		p.line("fleet", p.worst(exact, l)+", plus what nodes hold unspent as that begins")
		p.line("leased", "a node's block is at most "+p.amount(l.Capacity()/2)+" and 100 ms of its demand; "+
			"it is paid for first, so the sustained rate holds")
	}
	p.outage(r, l, cost)
}

// outage says what the nodes admit while Redis is down.
func (p *printer) outage(r *rules.Rule, l mete.Limit, cost rules.Cost) {
	share := failover.Share(l, p.nodes)
	units, fixed := cost.Fixed()
	switch {
	case r.OnFailure == mete.FailAllow:
		p.line("outage", "no bound, as every request is admitted")
	case r.OnFailure == mete.FailRefuse:
		p.line("outage", "adds nothing, as requests are unavailable")
	case fixed && units > share.Capacity() && !r.Postpaid:
		p.line("outage", "adds nothing, as the cost of "+p.amount(units)+" is above a node's share of "+
			p.amount(share.Capacity())+", so requests are unavailable")
	default:
		p.shares(l, share)
	}
}

func (p *printer) shares(l, share mete.Limit) {
	text := p.amount(share.Capacity()) + " for each node"
	isBucket := l.Algorithm() == mete.AlgTokenBucket || l.Algorithm() == mete.AlgLeakyBucket
	if isBucket && p.nodes > 1 {
		text += ", refilled at " + p.amount(share.Count()) + " per " + words.Period(share.Period())
	}
	if l.Capacity() < p.nodes {
		text += "; a share is at least one unit, so together they exceed the limit"
	}
	if failover.IsLong(&l) {
		text += "; less once the node has seen the key, as it then shares what was left"
	}
	p.line("share", text)
	local := worstOf(share, l.Period(), p.nodes)
	p.line("outage", p.worst(local, l)+", from the shares")
	p.line("with both", p.worst(local.plus(worstOf(l, l.Period(), 1)), l)+", as an outage begins or ends")
}
