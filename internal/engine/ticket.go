package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/renewal"
	"github.com/mete/mete/internal/fleet"
)

// ErrNoTicket is returned for a ticket that is unknown, altered or expired, for
// renewing one that is settled, and for a cost that is named after its request
// has finished. A cost that came with it was not recorded.
var ErrNoTicket = errors.New("rules: the ticket is unknown, expired or settled")

// An UnrecordedError says that a cost did not reach one rule, whose hold has ended, is
// on another node, or is settled. The rest of the call took effect. It wraps [ErrNoTicket].
type UnrecordedError struct {
	Rule    string
	Settled bool // an earlier settlement stands
}

func (e *UnrecordedError) Error() string {
	if e.Settled {
		return fmt.Sprintf("the cost was not recorded under rule %q: the ticket was already settled at another cost", e.Rule)
	}
	const format = "the cost was not recorded under rule %q: its hold has ended, or is on the node that issued the ticket"
	return fmt.Sprintf(format, e.Rule)
}

// Unwrap returns [ErrNoTicket].
func (e *UnrecordedError) Unwrap() error { return ErrNoTicket }

// A Ticket stands for an admitted request that has not finished: it holds slots,
// and costs that may yet be corrected. If it expires, its slots are freed and
// its estimates stand, though they can still be corrected for [mete.Grace].
//
// It is safe for concurrent use, and its methods reach the store even if their
// context has ended. A nil Ticket holds nothing: its methods do nothing, and
// return an error if they are given a cost.
type Ticket struct {
	engine *Engine
	holder mete.Key
	text   string    // empty unless portable
	start  time.Time // kept only for adaptive limits

	withHold bool    // its door offers it to the handler for costs
	outer    *Ticket // that of the next such door around it

	mu          sync.Mutex
	length      time.Duration
	holds       []hold
	first       [1]hold // saves most tickets an allocation
	unheld      []unheldCost
	firstUnheld [1]unheldCost // likewise
	custody     custody
	standing    standing
	renewal     renewal.Loop // runs while it is kept
}

// A custody says who is to end a ticket.
type custody uint8

const (
	byCaller custody = iota // whoever has it, with Settle
	kept                    // a door, which renews it until Finish
	finished                // the door has done so
)

// A standing says what it means if the store does not know a ticket.
type standing uint8

const (
	// The store should know it, or it has expired.
	onRecord standing = iota
	// A settlement that leaves no mark may have reached the store, so a repeat
	// looks unknown, and is no fault.
	maybeSettled
	// The store did not know it.
	lost
)

// isEmpty reports whether the request asked for a hold, and no rule had anything to hold.
func (t *Ticket) isEmpty() bool { return len(t.holds) == 0 }

func (t *Ticket) isPortable() bool { return t.text != "" }

// Degraded reports whether the store failed to count some of what the ticket
// holds. Only the node that issued it can correct what its share counted;
// elsewhere Settle and Renew pass over that part, which ends with its hold.
func (t *Ticket) Degraded() bool {
	if t == nil {
		return false
	}
	for i := range t.holds {
		if h := &t.holds[i]; h.place != inStore && !h.shadow {
			return true
		}
	}
	return false
}

// Usage says what a request really used. What it leaves out keeps its estimate.
type Usage struct {
	// Cost is for rules that charge the request's cost.
	Cost *int64
	// Attributes are for rules that take their cost from one.
	Attributes map[string]int64
	// Status is the response's HTTP status. With 0, a rule with CountStatus
	// counts the request. Adaptive limits take 500 and above as failures.
	Status int
	// Hold is how long a renewed ticket lasts from now. Zero repeats its length.
	Hold time.Duration
}

// Settle corrects the costs that u names, and frees the slots. A ticket settles
// once: a repeat changes nothing, and returns nil unless it names another cost, which
// gets an [UnrecordedError]. Middleware settles its ticket when the handler returns.
//
// The error wraps [ErrNoTicket] or [mete.ErrInvalid], or else says why the store
// could not be reached, and then the call can be repeated. A cost that was not held,
// or that is under the wrong name, is invalid, and leaves the ticket as it was.
func (t *Ticket) Settle(ctx context.Context, u Usage) error {
	if t == nil {
		return u.checkWithoutTicket()
	}
	if t.outer != nil {
		return t.applyToNest(ctx, u, (*Ticket).settleOwn)
	}
	return t.settleOwn(ctx, u)
}

func (t *Ticket) settleOwn(ctx context.Context, u Usage) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.check(ctx, &u); err != nil {
		return err
	}
	t.noteCosts(&u)
	if err := t.settle(ctx, &u, false); err != nil {
		return err
	}
	return t.conflict(&u)
}

// Renew extends the hold, and raises the estimates that u names. It never
// lowers one. Its errors are those of [Ticket.Settle].
func (t *Ticket) Renew(ctx context.Context, u Usage) error {
	if t == nil {
		return u.checkWithoutTicket()
	}
	if t.outer != nil {
		return t.applyToNest(ctx, u, (*Ticket).renewOwn)
	}
	return t.renewOwn(ctx, u)
}

func (t *Ticket) renewOwn(ctx context.Context, u Usage) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.check(ctx, &u); err != nil {
		return err
	}
	if t.isEmpty() {
		return nil
	}
	return t.renew(ctx, &u)
}

// addHold adds a settlement of a ticket's i-th hold.
func (b *batch) addHold(t *Ticket, i int) *fleet.Settlement {
	h := &t.holds[i]
	s := b.settle(i, h.key, &h.limit, t.holder, h.onNode)
	s.Tenant = h.tenant
	s.HasGrace = h.hasGrace()
	return s
}

// renew asks about slots first. Costs outlast their hold and slots do not, so a ticket
// that has lost its slots would otherwise pass for renewed.
func (t *Ticket) renew(ctx context.Context, u *Usage) error {
	t.length = cmp.Or(u.Hold, t.length)
	raises := t.coverRaises(ctx, u)
	slots, costs := newBatch(), newBatch()
	defer slots.release()
	defer costs.release()
	for i := range t.holds {
		h := &t.holds[i]
		switch {
		case h.done:
		case h.isSlot() && t.isWithinReach(h):
			slots.addRenewal(t, i, u)
		default:
			costs.addRenewal(t, i, u)
		}
	}
	hasSlots, err := t.send(ctx, slots)
	if err == nil && !hasSlots && len(slots.settlements) > 0 {
		return ErrNoTicket
	}
	hasCosts, costsErr := t.send(ctx, costs)
	if err := cmp.Or(err, costsErr); err != nil {
		return err
	}
	if !hasSlots && !hasCosts {
		return ErrNoTicket
	}
	t.replaceSlots(ctx, raises)
	err = t.unrecorded(costs, u)
	for i := range t.holds {
		h := &t.holds[i]
		h.estimate = max(h.estimate, h.costIn(u))
	}
	return err
}

func (b *batch) addRenewal(t *Ticket, i int, u *Usage) {
	a := b.addHold(t, i)
	a.Renew = t.length
	if h := &t.holds[i]; !h.isTally() { // a tally is charged only once the status is known
		a.Cost = h.costIn(u)
	}
}

// isWithinReach reports whether an enforced hold that this node cannot find has ended,
// and is not merely on another node.
func (t *Ticket) isWithinReach(h *hold) bool {
	mayBeElsewhere := h.onNode && t.isPortable()
	return h.place == inStore && !h.shadow && !mayBeElsewhere
}

// unrecorded returns an error if u had a new cost for an enforced hold that the store
// did not find, though it knew others of the ticket.
func (t *Ticket) unrecorded(sent *batch, u *Usage) error {
	for i, answer := range sent.answers {
		h := &t.holds[i]
		cost := h.costIn(u)
		mayBeRaised := h.place == inShare && t.isPortable() // by a renewal on the node that has it
		isNews := cost != mete.KeepCost && (cost != h.estimate || mayBeRaised)
		if isNews && h.countsCost() && answer.Outcome == mete.Never {
			return &UnrecordedError{Rule: h.rule}
		}
	}
	return nil
}

// settle ends the open holds. failed tells adaptive limits of a panic or a timeout.
func (t *Ticket) settle(ctx context.Context, u *Usage, failed bool) error {
	status := u.Status
	if t.isAdaptive() {
		t.probe(ctx)
	}
	statusToCome := status == 0 && t.custody == kept
	open := newBatch()
	defer open.release()
	for i := range t.holds {
		h := &t.holds[i]
		waitsForStatus := statusToCome && len(h.statuses) > 0
		if h.done || waitsForStatus {
			continue
		}
		a := open.addHold(t, i)
		a.Cost, a.Ban = h.settlement(status)
		a.Forget = !t.isPortable()
	}

	known, err := t.send(ctx, open)
	for i, answer := range open.answers {
		h := &t.holds[i]
		if !h.isAnsweredBy(answer) {
			h.unanswered = true
			continue
		}
		h.done = true
		t.engine.lookAgain(h.key, &h.limit, answer)
		h.conflicts = answer.Conflict || h.revised && answer.Outcome == mete.Never
		if h.isAdaptive() && h.inFlight > 0 {
			t.observe(h, failed || status >= http.StatusInternalServerError || !answer.Allowed())
		}
	}

	wasOnRecord := t.standing == onRecord
	if wasOnRecord && len(open.settlements) > 0 {
		t.standing = t.standingAfter(known, err)
	}
	if t.standing == lost {
		return ErrNoTicket
	}
	if err != nil || !wasOnRecord {
		return err
	}
	err = t.unrecorded(open, u)
	if err != nil { // a repeat must not pass for a success
		t.standing = lost
	}
	return err
}

// settlement returns the cost to settle the hold at, and any ban that it may start.
func (h *hold) settlement(status int) (cost int64, ban time.Duration) {
	counts := len(h.statuses) == 0 || status == 0 || slices.Contains(h.statuses, status)
	if !counts {
		return 0, 0
	}
	if !h.isTally() {
		return h.real, 0
	}
	cost = h.real
	if cost == mete.KeepCost { // a tally was charged 0
		cost = h.estimate
	}
	if cost == 0 {
		return 0, 0
	}
	return cost, h.ban
}

// standingAfter returns the standing of a ticket once a settlement has been sent.
func (t *Ticket) standingAfter(known bool, err error) standing {
	switch {
	case !known && err == nil:
		return lost
	case t.isPortable(): // the store marks it as settled
		return onRecord
	}
	return maybeSettled
}

// send reports whether any of the holds may be known, and why the store did not
// answer for an enforced one.
func (t *Ticket) send(ctx context.Context, b *batch) (known bool, err error) {
	cause := b.send(ctx, t.engine.stores)
	for i, answer := range b.answers {
		h := &t.holds[i]
		switch {
		case h.isAnsweredBy(answer):
			onAnotherNode := h.place == inShare && t.isPortable()
			known = known || answer.Allowed() || h.place == nowhere || onAnotherNode
		case h.shadow: // it fails no call, and ends by itself if no repeat settles it
			known = true
		default:
			err = cause
		}
	}
	return known, err
}

// isAnsweredBy reports whether there is no need to ask again. The store is asked even
// about an uncounted hold, since a take that timed out may have reached it, but any
// answer will do then.
func (h *hold) isAnsweredBy(d *mete.Decision) bool {
	return d.Outcome == mete.Allowed || d.Outcome == mete.Never || h.place == nowhere
}
