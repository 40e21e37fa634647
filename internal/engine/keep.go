package engine

import (
	"context"
	"errors"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/observe/loss"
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
	if err != nil {
		t.engine.warnings.Warn("a running request's hold could not be renewed, and may lapse", err)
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
	} else if storeFailed {
		t.giveUp(status, err)
	}
}

// giveUp counts the corrections that the ticket will now never make.
func (t *Ticket) giveUp(status int, cause error) {
	lost := t.engine.Lost()
	for i := range t.holds {
		h := &t.holds[i]
		cost, _ := h.settlement(status)
		if h.limit.Algorithm() == mete.AlgConcurrency {
			cost = 0
		}
		if h.done || h.shadow || h.isTally() || cost == mete.KeepCost {
			continue
		}
		lost.Add(loss.Unconfirmed, cost-h.estimate, cause)
		lost.Add(loss.NotRefunded, h.estimate-cost, cause)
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

// abandon closes the ticket of a request whose charges were undone.
func (t *Ticket) abandon() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.holds {
		t.holds[i].done = true
	}
}
