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
)

// ErrNoTicket is returned for a ticket that is unknown, altered or expired, and
// for renewing one that is settled. Nothing has changed.
var ErrNoTicket = errors.New("rules: the ticket is unknown, expired or settled")

// A Ticket stands for an admitted request that has not finished: it holds slots,
// and costs that may yet be corrected. If it expires, its slots are freed and
// its costs stand.
//
// It is safe for concurrent use, and its methods reach the store even if their
// context has ended. A nil Ticket holds nothing, and its methods do nothing.
type Ticket struct {
	engine   *Engine
	holder   mete.Key
	text     string    // empty unless portable
	start    time.Time // kept only for adaptive limits
	adaptive bool

	mu     sync.Mutex
	length time.Duration
	holds  []hold
	first  [1]hold     // saves most tickets an allocation
	keeper *time.Timer // set between Keep and Finish
	unsure bool        // a failed settlement may have reached the store
	lost   bool
}

// A hold is one charge of a ticket, with all that it takes to settle it without
// the rule, which may have changed since.
type hold struct {
	rule     string
	key      mete.Key
	limit    mete.Limit
	estimate int64
	// The real cost is named by Usage.Cost, by an attribute, or not at all.
	byRequest   bool
	byAttribute string
	statuses    []int
	ban         time.Duration // set on a tally
	ceiling     int64         // set on an adaptive limit
	node        bool
	shadow      bool
	place       place

	charge   int // its place in the request
	real     int64
	inFlight int64
	done     bool
}

// A place says who counted a hold.
type place byte

const (
	inStore place = iota
	inShare       // the node that issued the ticket, while the store failed
	nowhere       // on_failure admitted it uncounted
	refused       // a shadow rule did not admit it, and holds nothing
)

// Degraded reports whether the store failed to count some of what the ticket
// holds. Only the node that issued it can correct what its share counted;
// elsewhere Settle and Renew pass over that part, which ends with its hold.
func (t *Ticket) Degraded() bool {
	for i := 0; t != nil && i < len(t.holds); i++ {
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
// once: a repeat changes nothing and returns nil.
//
// The error is [ErrNoTicket], or wraps [mete.ErrInvalid], or else says why the
// store could not be reached, and then the call can be repeated.
func (t *Ticket) Settle(ctx context.Context, u Usage) error {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.check(&u); err != nil {
		return err
	}
	for i := range t.holds {
		if h := &t.holds[i]; h.named(&u) != mete.KeepCost {
			h.real = h.named(&u)
		}
	}
	return t.settle(ctx, u.Status, false)
}

// Renew extends the hold, and raises the estimates that u names. It never
// lowers one. Its errors are those of [Ticket.Settle].
func (t *Ticket) Renew(ctx context.Context, u Usage) error {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.check(&u); err != nil {
		return err
	}
	return t.renew(ctx, &u)
}

func (t *Ticket) check(u *Usage) error {
	switch {
	case u.Cost != nil && !inRange(*u.Cost):
		return invalid(fmt.Sprintf("the cost must be 0 or more, and below 10^15, not %d", *u.Cost))
	case u.Status != 0 && !isStatus(u.Status):
		return invalid(fmt.Sprintf("the status must be from 100 to 599, not %d", u.Status))
	}
	for name, n := range u.Attributes {
		costs := func(h hold) bool { return name != "" && h.byAttribute == name }
		if !slices.ContainsFunc(t.holds, costs) {
			if _, err := t.engine.policy.Load().settable(name); err != nil {
				return err
			}
		} else if !inRange(n) && slices.ContainsFunc(t.holds, func(h hold) bool { return costs(h) && !h.shadow }) {
			return invalid(fmt.Sprintf("the attribute %.64q is a cost, but it is not a whole number from 0 to below 10^15", name))
		}
	}
	return checkHold(u.Hold)
}

// MaxHold is the longest that a ticket can last without being renewed.
const MaxHold = 400 * 24 * time.Hour

func checkHold(d time.Duration) error {
	if d != 0 && (d < time.Millisecond || d > MaxHold) {
		return invalid(fmt.Sprintf("a hold must be from 1 ms to 400 days, not %v", d))
	}
	return nil
}

func inRange(n int64) bool { return 0 <= n && n <= mete.MaxUnits }

func isStatus(n int) bool { return 100 <= n && n <= 599 }

// named returns the cost that u gives the hold, or KeepCost.
func (h *hold) named(u *Usage) int64 {
	if h.byRequest && u.Cost != nil {
		return *u.Cost
	}
	if n, ok := u.Attributes[h.byAttribute]; ok && inRange(n) {
		return n
	}
	return mete.KeepCost
}

func (t *Ticket) renew(ctx context.Context, u *Usage) error {
	t.length = cmp.Or(u.Hold, t.length)
	found, _, err := t.amend(ctx, func(h *hold, a *mete.Amendment) bool {
		if a.Renew = t.length; h.ban == 0 {
			a.Cost = h.named(u)
		}
		h.estimate = max(h.estimate, h.named(u))
		return true
	}, func(*hold, *mete.Decision) {})
	if err == nil && !found {
		return ErrNoTicket
	}
	return err
}

func (t *Ticket) settle(ctx context.Context, status int, failed bool) error {
	if t.adaptive {
		t.probe(ctx)
	}
	// Whoever keeps the ticket will know the status.
	statusToCome := status == 0 && t.keeper != nil
	found, asked, err := t.amend(ctx, func(h *hold, a *mete.Amendment) bool {
		a.Cost, a.Forget = h.real, t.text == ""
		switch {
		case len(h.statuses) == 0:
		case statusToCome:
			return false
		case status != 0 && !slices.Contains(h.statuses, status):
			a.Cost = 0
		case h.ban > 0:
			if a.Cost == mete.KeepCost {
				a.Cost = h.estimate
			}
			if a.Cost > 0 {
				a.Ban = h.ban
			}
		}
		return true
	}, func(h *hold, d *mete.Decision) {
		h.done = true
		if h.ceiling > 0 && h.inFlight > 0 {
			t.observe(h, failed || status >= http.StatusInternalServerError || !d.Allowed())
		}
	})
	// A settlement that leaves no mark looks unknown when it is repeated.
	t.unsure = t.unsure || t.text == "" && (err != nil || found)
	if t.lost = t.lost || asked && err == nil && !found && !t.unsure; t.lost {
		return ErrNoTicket
	}
	return err
}

// amend sends an amendment for each open hold that prepare accepts, and passes
// on each answer. It reports whether the stores knew any, and were asked any.
func (t *Ticket) amend(ctx context.Context, prepare func(*hold, *mete.Amendment) bool, answered func(*hold, *mete.Decision)) (found, asked bool, err error) {
	b := batches.Get().(*batch)
	defer batches.Put(b)
	for _, node := range [...]bool{true, false} {
		b.holds, b.amendments = b.holds[:0], b.amendments[:0]
		for i := range t.holds {
			h := &t.holds[i]
			if h.done || h.node != node {
				continue
			}
			a := grow(&b.amendments)
			a.Key, a.Limit, a.Holder, a.Cost = h.key, h.limit, t.holder, mete.KeepCost
			if prepare(h, a) {
				b.holds = append(b.holds, i)
			}
			b.amendments = b.amendments[:len(b.holds)]
		}
		if len(b.holds) == 0 {
			continue
		}
		asked, b.decisions = true, append(b.decisions[:0], make([]mete.Decision, len(b.holds))...)
		store := t.engine.storeOf(node)
		if _, inProcess := store.(*mete.Memory); !inProcess {
			ctx = context.WithoutCancel(ctx)
		}
		cause, unanswered := store.Amend(ctx, b.amendments, b.decisions), false
		for j, i := range b.holds {
			// The store is asked even about an uncounted hold, since a take that
			// timed out may have reached it. Any answer will do then.
			h, d := &t.holds[i], &b.decisions[j]
			if !d.Allowed() && d.Outcome != mete.Never && h.place != nowhere {
				// A shadow fails no call. Its hold ends by itself, if no repeat settles it.
				unanswered, found = unanswered || !h.shadow, found || h.shadow
				continue
			}
			elsewhere := h.place == inShare && t.text != ""
			found = found || d.Allowed() || h.place == nowhere || elsewhere
			answered(h, d)
		}
		if unanswered {
			err = errors.Join(err, cause)
		}
	}
	return found, asked, err
}

// A batch is the room for one call to a store.
type batch struct {
	holds      []int
	amendments []mete.Amendment
	decisions  []mete.Decision
}

var batches = sync.Pool{New: func() any { return new(batch) }}
