package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

const (
	// DefaultHold is how long a ticket lasts unless [Request.Hold] says otherwise.
	DefaultHold = time.Minute
	// MaxHold is the longest that a ticket can last without being renewed.
	MaxHold = 400 * 24 * time.Hour
)

// A hold is one charge of a ticket, with all that it takes to settle it without
// the rule, which may have changed since.
type hold struct {
	rule     string
	key      mete.Key
	limit    mete.Limit
	tenant   mete.Key // set under a fair rule
	estimate int64
	// The real cost is named by Usage.Cost, by an attribute, or not at all.
	byRequest   bool
	byAttribute string
	statuses    []int
	ban         time.Duration // set on a tally
	ceiling     int64         // set on an adaptive limit
	headroom    int           // likewise
	onNode      bool
	shadow      bool
	place       place
	spend       *policy.Spend // its rule's, if a door meters the call

	real     int64 // the cost to settle at, or KeepCost
	inFlight int64 // how full an adaptive limit was when last seen
	done     bool

	unanswered bool // a settlement got no answer, and may have been made
	revised    bool // the cost has changed since then
	conflicts  bool // it was, or may have been, settled at a cost other than real
}

func (h *hold) isTally() bool    { return h.ban > 0 }
func (h *hold) isAdaptive() bool { return h.ceiling > 0 }
func (h *hold) hasTenant() bool  { return h.tenant != mete.Key{} }
func (h *hold) isSlot() bool     { return h.limit.Algorithm() == mete.AlgConcurrency }
func (h *hold) takesCost() bool  { return h.byRequest || h.byAttribute != "" }

// hasGrace reports whether a late settlement could change what the hold has charged.
func (h *hold) hasGrace() bool { return (h.takesCost() || len(h.statuses) > 0) && !h.isSlot() }

// canHaveTenant reports whether a store would take a settlement of the hold that names one.
func (h *hold) canHaveTenant() bool {
	return (h.isSlot() || h.limit.Algorithm() == mete.AlgTokenBucket) && !h.isTally()
}

// A place says who counted a hold. The numbers are in tickets' text.
type place byte

const (
	inStore place = iota
	inShare       // the node that issued the ticket, while the store failed
	nowhere       // on_failure admitted it uncounted
	refused       // a shadow rule did not admit it, and holds nothing
)

// anchorRule stands in for the rule of an anchor; see asAnchor.
var anchorRule = policy.Rule{
	Limit:     mete.FixedWindow(1, time.Second),
	Cost:      policy.Cost{Source: policy.CostFixed, Attr: policy.NoAttr},
	OnFailure: mete.FailAllow,
}

func (e *entry) isMetered() bool { return e.rule.HasLLMCost && e.request.metering.estimated }

func (e *entry) isHeld() bool { return e.isMetered() || e.rule.Held || e.request.Hold > 0 }

// prepareTicket adds the tallies and any anchor to the bill, and returns the ticket
// of all that is held. That is nil if nothing is, and the request asked for no hold.
func (r *Request) prepareTicket() *Ticket {
	b := &r.bill
	anyHeld, anyEnforced := false, false
	for i := range len(b.entries) {
		e := &b.entries[i]
		needsSlots := e.needsSlots()
		anyHeld = anyHeld || e.isHeld()
		anyEnforced = anyEnforced || !e.Shadow
		if e.hasTally() {
			b.addTally(i)
		}
		if needsSlots {
			b.addEstimate(i)
		}
	}
	needsAnchor := r.Hold > 0 && r.Portable && !r.Peek && !anyEnforced
	if needsAnchor {
		r.addAnchor()
	}
	if !anyHeld && r.Hold == 0 {
		return nil
	}
	return r.newTicket()
}

func (r *Request) addAnchor() {
	e := r.bill.add()
	e.role = asAnchor
	e.Limit = anchorRule.Limit
	e.price = price{terms: &anchorRule.Terms, costTerms: &anchorRule.Cost}
	e.ask(r, &anchorRule, mete.NewHolder())
}

func (r *Request) newTicket() *Ticket {
	t := &Ticket{engine: r.engine, length: cmp.Or(r.Hold, DefaultHold)}
	t.holds = t.first[:0]
	t.unheld = t.firstUnheld[:0]
	for i := range r.bill.entries {
		e := &r.bill.entries[i]
		if !e.isHeld() {
			t.noteUnheld(e)
			continue
		}
		e.heldAt = len(t.holds)
		t.holds = append(t.holds, hold{})
		e.writeHold(&t.holds[e.heldAt])
	}
	if t.isAdaptive() {
		t.start = r.engine.now()
	}
	if r.Portable {
		t.text = t.encode()
		t.holder = mete.NewKey(t.text)
	} else {
		t.holder = mete.NewHolder()
	}
	for i := range r.bill.entries {
		if e := &r.bill.entries[i]; e.isHeld() {
			e.Holder = t.holder
			e.Hold = t.length
			e.HasGrace = t.holds[e.heldAt].hasGrace()
		}
	}
	return t
}

// noteUnheld remembers a cost that the caller might try to correct.
func (t *Ticket) noteUnheld(e *entry) {
	if e.Shadow || e.costTerms.Source == policy.CostFixed {
		return
	}
	cost := unheldCost{name: e.costName(), charged: e.fullCost}
	if !slices.Contains(t.unheld, cost) {
		t.unheld = append(t.unheld, cost)
	}
}

// costName names the attribute or header that gives the entry's cost, or else requestCost.
func (e *entry) costName() string {
	if e.costTerms.Source == policy.CostOfResponse {
		return responseMark + e.costTerms.Header
	}
	if e.costTerms.Source != policy.CostOfAttribute {
		return requestCost
	}
	return e.request.policy.Attributes[e.costTerms.Attr].Name
}

func (e *entry) writeHold(h *hold) {
	h.rule = e.rule.Name
	h.key = e.Key
	h.limit = e.Limit
	h.tenant = e.Tenant
	h.estimate = e.fullCost
	h.real = mete.KeepCost
	h.statuses = e.rule.Statuses
	h.onNode = e.rule.OnNode
	h.shadow = e.Shadow
	h.byRequest = e.costTerms.Source == policy.CostOfRequest
	h.byAttribute = e.costName()
	if e.terms.Controller != nil {
		h.ceiling = e.terms.Limit.Count()
		h.headroom = e.Headroom
	}
	if e.isMetered() {
		h.spend = &e.rule.Counts.Spend
	}
	if e.role == asTally {
		h.ban = e.rule.Ban
	}
}

// issue notes who counted each hold of an admitted request. It returns the ticket,
// or nil if that holds nothing after all. A request that asked for a hold gets an empty
// ticket then, so that the cost which it reports is no error.
func (t *Ticket) issue(entries []entry, delay time.Duration, askedForHold bool) *Ticket {
	if delay > 0 {
		t.start = t.start.Add(delay)
	}
	anyOpen, allInStore := false, true
	for i := range entries {
		e := &entries[i]
		if !e.isHeld() {
			continue
		}
		h := &t.holds[e.heldAt]
		h.place = e.place()
		h.done = h.place == refused
		if h.place == inStore || h.place == inShare {
			h.inFlight = e.Decision.Used
		}
		anyOpen = anyOpen || !h.done
		allInStore = allInStore && h.place == inStore
	}
	if !anyOpen && !askedForHold {
		return nil
	}
	if !anyOpen {
		t.holds = nil
		return t
	}
	if t.isPortable() && !allInStore {
		t.text = t.withPlaces(t.text)
	}
	return t
}

func (e *entry) place() place {
	switch {
	case e.Shadow && !e.Decision.Allowed():
		return refused
	case !e.Decision.Counted():
		return nowhere
	case e.Decision.Degraded:
		return inShare
	}
	return inStore
}

// isAdaptive reports whether any hold is on an adaptive limit.
func (t *Ticket) isAdaptive() bool {
	for i := range t.holds {
		if t.holds[i].isAdaptive() {
			return true
		}
	}
	return false
}
