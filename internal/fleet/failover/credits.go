package failover

import (
	"context"
	"errors"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/observe/loss"
)

// A share's estimate may be written back before its ticket is settled for less. The
// book then has too little to refund, and the rest is a credit that the remote owes.
// Only fixed windows get one: their receipt, the window's end, means the same there.

// loan is more than any refund in practice, and leaves a book room for its usage.
const loan = mete.MaxUnits / 2

// settleInBook settles a hold of the account in its book, with the ledger locked.
// A book cannot go below zero, so it is lent units meanwhile, to see how far it would.
func (l *ledger) settleInBook(ctx context.Context, a account, s mete.Settlement) error {
	settle := func() error { return l.memory.Settle(ctx, []mete.Settlement{s}, make([]mete.Decision, 1)) }
	if s.Limit.Algorithm() != mete.AlgFixedWindow {
		return settle()
	}
	var cause error
	amend := func(change, receipt int64) mete.Decision {
		answer := make([]mete.Decision, 1)
		amendment := mete.Amendment{Key: s.Key, Limit: s.Limit, Change: change, Receipt: receipt}
		cause = errors.Join(cause, l.memory.Amend(ctx, []mete.Amendment{amendment}, answer))
		return answer[0]
	}

	lent := amend(loan, 0)
	if !lent.Allowed() { // a full table, where only a settlement finds room
		return settle()
	}
	err := settle()
	after := amend(1, 0) // only a charge has a receipt, which tells its window
	amend(-1, after.Receipt)
	amend(-loan, lent.Receipt)

	sameWindow := after.Receipt == lent.Receipt
	credit := loan + 1 - (after.Limit - after.Remaining)
	if sameWindow && credit > 0 {
		l.addCredit(mete.Amendment{Key: a.key, Limit: a.limit, Change: -credit, Receipt: lent.Receipt})
	}
	return errors.Join(err, cause)
}

// addCredit needs the ledger locked.
func (l *ledger) addCredit(credit mete.Amendment) {
	if len(l.credits) >= maxAccounts {
		l.lost.Add(loss.NotRefunded, -credit.Change, errLedgerFull)
		return
	}
	l.credits = append(l.credits, credit)
}

// takeCredits removes and returns those whose keys keep accepts.
func (l *ledger) takeCredits(keep func(mete.Key) bool) (taken []mete.Amendment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var rest []mete.Amendment
	for _, credit := range l.credits {
		if keep(credit.Key) {
			taken = append(taken, credit)
		} else {
			rest = append(rest, credit)
		}
	}
	l.credits = rest
	return taken
}

func (l *ledger) returnCredit(credit mete.Amendment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addCredit(credit)
}

// writeCredits sends each credit at most once. It must follow the usage that they refund.
func (s *Store) writeCredits(ctx context.Context, keep func(mete.Key) bool) {
	failed := false
	for some := range slices.Chunk(s.ledger.takeCredits(keep), accountsAtOnce) {
		answers := make([]mete.Decision, len(some))
		err := ErrNotRun
		if !failed && ctx.Err() == nil {
			err = s.Remote.Amend(context.WithoutCancel(ctx), some, answers)
		}
		failed = err != nil
		for i, credit := range some {
			switch {
			case answered(&answers[i]):
				s.exhausted.noteCorrection(credit.Key, &credit.Limit, 0, &answers[i])
			case errors.Is(err, ErrNotRun):
				s.ledger.returnCredit(credit)
			default:
				s.Lost.Add(loss.NotRefunded, -credit.Change, err)
			}
		}
	}
}

// abandonCredits counts those that a stopping node could not send.
func (s *Store) abandonCredits() {
	for _, credit := range s.ledger.takeCredits(func(mete.Key) bool { return true }) {
		s.Lost.Add(loss.NotRefunded, -credit.Change, errStopped)
	}
}
