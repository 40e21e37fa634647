package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/mete/mete"
)

// DefaultHold is how long a ticket lasts unless [Request.Hold] says otherwise.
const DefaultHold = time.Minute

// anchorLimit is the limit of a charge of 0, which makes a portable ticket
// known to the store when no enforced rule applied.
var anchorLimit = mete.FixedWindow(1, time.Second)

var tallyMark = mete.NewKey("tally")

// tallyKey needs only the rule's key, which is all that a digest gives to a reset.
func tallyKey(key mete.Key) mete.Key { return key.Held(tallyMark) }

// noteHold records that the newest charge is to be held.
//
// A rule with both a ban and CountStatus also gets a tally: an unlisted charge
// of 0 on a key of its own, which is settled with the cost only if the response
// counts. The tally carries the ban, because the rule's own usage includes
// requests in flight that may yet be refunded.
func (r *Request) noteHold(rule *rule, limit, cost *terms) {
	i := len(r.charges) - 1
	c := &r.charges[i]
	h := hold{charge: i, rule: rule.name, key: c.Key, limit: c.Limit, estimate: c.Cost, real: mete.KeepCost,
		statuses: rule.statuses, node: rule.scope == ScopeNode, shadow: rule.shadow, byRequest: !cost.cost.set, byAttribute: cost.cost.attribute}
	if limit.controller != nil {
		h.ceiling = limit.limit.Count()
	}
	r.holds = append(r.holds, h)
	if len(rule.statuses) > 0 && rule.ban > 0 {
		c.Ban = 0
		h.key = tallyKey(c.Key)
		h.ban = rule.ban
		r.holds, r.tallies = append(r.holds, h), append(r.tallies, i)
	}
}

// newTicket appends the unlisted charges, and names the holder of all that are
// held. It returns nil if none is.
func (r *Request) newTicket() *Ticket {
	t := &Ticket{engine: r.engine, length: cmp.Or(r.Hold, DefaultHold)}
	t.holds = append(t.first[:0], r.holds...)
	for i := range t.holds {
		h := &t.holds[i]
		if h.ceiling > 0 {
			t.start, t.adaptive = r.engine.now(), true
		}
		if h.ban > 0 {
			c := mete.Charge{Key: h.key, Limit: h.limit, Peek: r.Peek, Shadow: h.shadow, OnFailure: r.charges[h.charge].OnFailure, Ban: h.ban, BanLater: true}
			h.charge, r.charges = len(r.charges), append(r.charges, c)
		}
	}
	if r.Hold > 0 && r.Portable && !r.Peek && !slices.ContainsFunc(t.holds, func(h hold) bool { return !h.shadow }) {
		key := mete.NewHolder()
		t.holds = append(t.holds, hold{charge: len(r.charges), key: key, limit: anchorLimit, real: mete.KeepCost})
		r.charges = append(r.charges, mete.Charge{Key: key, Limit: anchorLimit, OnFailure: mete.FailAllow})
	}
	if len(t.holds) == 0 {
		return nil
	}
	if r.Portable {
		t.text = t.encode()
		t.holder = mete.NewKey(t.text)
	} else {
		t.holder = mete.NewHolder()
	}
	for i := range t.holds {
		c := &r.charges[t.holds[i].charge]
		c.Holder, c.Hold = t.holder, t.length
	}
	return t
}

// issue readies the ticket of an admitted request, unless it holds nothing.
func (t *Ticket) issue(r *Request) {
	t.start = t.start.Add(r.result.Delay)
	holds, plain := false, true
	for i := range t.holds {
		h := &t.holds[i]
		switch d := &r.decisions[h.charge]; {
		case h.shadow && !d.Allowed():
			h.place, h.done = refused, true
		case !counted(&r.charges[h.charge], d):
			h.place = nowhere
		default:
			if h.inFlight = d.Limit - d.Remaining; d.Degraded {
				h.place = inShare
			}
		}
		holds, plain = holds || !h.done, plain && h.place == inStore
	}
	if !holds {
		return
	}
	if t.text != "" && !plain {
		t.text = t.withPlaces(t.text)
	}
	r.result.Ticket = t
}

// foldTallies makes each tally's refusal its rule's.
func (r *Request) foldTallies() {
	for i, listed := range r.tallies {
		d, own := &r.decisions[listed], &r.decisions[len(r.result.Limits)+i]
		if own.Allowed() {
			continue
		}
		d.Outcome, d.Degraded, d.Banned = max(d.Outcome, own.Outcome), d.Degraded || own.Degraded, own.Banned
		if d.Remaining > 0 { // only the tally is in the way
			d.MoreAfter = 0
		}
		d.MoreAfter = max(d.MoreAfter, own.MoreAfter)
		d.Remaining, d.Delay, d.ResetAfter = 0, 0, max(d.ResetAfter, own.ResetAfter)
		if d.Outcome == mete.Limited {
			d.RetryAfter = max(d.RetryAfter, own.RetryAfter)
		}
	}
}
