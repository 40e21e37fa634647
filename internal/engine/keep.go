package engine

import (
	"context"
	"errors"
	"time"
)

// renewalsPerHold lets one renewal of a kept ticket fail.
const renewalsPerHold = 3

// keep renews the ticket in the background until [Finish]. Meanwhile, a Settle
// without a status leaves the rules with CountStatus for Finish to decide.
func (t *Ticket) keep() {
	if t.isEmpty() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.custody = kept
	t.renewal.Start(&t.mu, t.length/renewalsPerHold, (*keptTicket)(t))
}

// A keptTicket has the method for the renewal loop, which users must not see.
type keptTicket Ticket

func (k *keptTicket) RenewHold() (next time.Duration) {
	t := (*Ticket)(k)
	err := t.renew(context.Background(), &Usage{})
	if errors.Is(err, ErrNoTicket) {
		return 0
	}
	return t.length / renewalsPerHold
}

// Finish ends a request that [Engine.Admit] let in, whose ticket may be nil. It
// settles what is still open by the response's status, or 0 if that is unknown.
// failed tells adaptive limits of a panic or a timeout. If the store cannot be
// reached, Finish tries again in the background until the hold has ended.
func Finish(ctx context.Context, t *Ticket, status int, failed bool) {
	const firstPause = 250 * time.Millisecond
	if t != nil {
		t.finish(ctx, status, failed, firstPause)
	}
}

func (t *Ticket) finish(ctx context.Context, status int, failed bool, pause time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.renewal.Stop()
	t.custody = finished
	err := t.settle(ctx, &Usage{Status: status}, failed)
	storeFailed := err != nil && !errors.Is(err, ErrNoTicket)
	if storeFailed && pause < t.length {
		time.AfterFunc(pause, func() { t.finish(ctx, status, failed, 2*pause) })
	}
}

// NeedsStatus reports whether the response's status matters to the ticket.
func NeedsStatus(t *Ticket) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.holds {
		if h := &t.holds[i]; len(h.statuses) > 0 || h.isAdaptive() {
			return true
		}
	}
	return false
}

// IsEmpty reports whether the ticket holds nothing, and only takes costs that no rule needs.
func IsEmpty(t *Ticket) bool { return t.isEmpty() }

// abandon closes the ticket of a request whose charges were undone.
func (t *Ticket) abandon() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.holds {
		t.holds[i].done = true
	}
}
