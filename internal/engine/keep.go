package engine

import (
	"context"
	"errors"
	"slices"
	"time"
)

// Keep renews the ticket in the background until [Ticket.Finish], which must
// follow. It is for doors that see the request end. Meanwhile, a Settle without
// a status leaves the rules with CountStatus for Finish to decide.
func (t *Ticket) keep() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.keeper == nil {
		t.keeper = time.AfterFunc(t.length/renewals, t.keepUp)
	}
}

// renewals is how often a kept ticket is renewed in one hold, so that one
// renewal may fail.
const renewals = 3

func (t *Ticket) keepUp() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.keeper != nil && !errors.Is(t.renew(context.Background(), &Usage{}), ErrNoTicket) {
		t.keeper.Reset(t.length / renewals)
	}
}

// Finish ends [Ticket.Keep] and settles what is still open, by the response's
// status, or 0 if that is unknown. failed tells adaptive limits of a panic or a
// timeout. If the store cannot be reached, Finish tries again in the background
// until the hold has ended.
func Finish(ctx context.Context, t *Ticket, status int, failed bool) {
	if t != nil {
		t.finish(ctx, status, failed, firstRetry)
	}
}

const firstRetry = 250 * time.Millisecond

func (t *Ticket) finish(ctx context.Context, status int, failed bool, pause time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.keeper != nil {
		t.keeper.Stop()
		t.keeper = nil
	}
	if err := t.settle(ctx, status, failed); err != nil && !errors.Is(err, ErrNoTicket) && pause < t.length {
		time.AfterFunc(pause, func() { t.finish(ctx, status, failed, 2*pause) })
	}
}

// NeedsStatus reports whether the response's status matters to the ticket.
func NeedsStatus(t *Ticket) bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.holds, func(h hold) bool { return len(h.statuses) > 0 || h.ceiling > 0 })
}

// abandon closes the ticket of a request whose charges were undone.
func (t *Ticket) abandon() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.holds {
		t.holds[i].done = true
	}
}
