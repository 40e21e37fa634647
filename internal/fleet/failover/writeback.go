package failover

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/observe/loss"
)

const (
	writers        = 8
	accountsAtOnce = 64
)

// writeBack starts to give the shards that are well their usage and bans, unless
// that is under way, and returns a channel that is closed when it is done.
func (s *Store) writeBack(ctx context.Context, running *sync.WaitGroup, well [MaxShards]bool) <-chan struct{} {
	done := make(chan struct{})
	if !slices.Contains(well[:], true) {
		close(done)
		return done
	}
	free := s.ledger.writing.TryLock()
	if !free {
		close(done)
		return done
	}
	running.Go(func() {
		defer close(done)
		defer s.ledger.writing.Unlock()
		s.writeWhere(ctx, func(key mete.Key) bool { return well[s.Shard(key)] })
	})
	return done
}

// writeWhere writes the usage and bans of the keys that keep accepts. It stops at
// the first failure or when ctx ends, and leaves the rest in the ledger.
func (s *Store) writeWhere(ctx context.Context, keep func(mete.Key) bool) {
	accounts := s.ledger.accountsWhere(keep)
	var failed atomic.Bool
	var all sync.WaitGroup
	for part := range slices.Chunk(accounts, len(accounts)/writers+1) {
		all.Go(func() {
			for some := range slices.Chunk(part, accountsAtOnce) {
				if failed.Load() || ctx.Err() != nil {
					return
				}
				// A call that was cut short would leave its usage in doubt.
				if err := s.write(context.WithoutCancel(ctx), some); err != nil {
					failed.Store(true)
				}
			}
		})
	}
	s.writeBans(ctx, keep)
	all.Wait()
}

// write sends the accounts' usage. That leaves the ledger first, and returns only
// if it certainly did not arrive, so it is written at most once.
func (s *Store) write(ctx context.Context, accounts []account) error {
	var debts []debt
	var usage []mete.Amendment
	for _, a := range accounts {
		for _, owed := range s.ledger.withdraw(ctx, a).byTenant() {
			if s.stillCounts(owed) {
				debts = append(debts, owed)
				usage = append(usage, owed.amendment())
			}
		}
	}
	answers := make([]mete.Decision, len(usage))
	err := s.Remote.Amend(ctx, usage, answers)
	for i, owed := range debts {
		if answers[i].Unrecorded {
			s.Lost.AddNoRecord(owed.units)
		}
		switch {
		case answered(&answers[i]):
			s.exhausted.noteCorrection(owed.key, &owed.limit, 0, &answers[i])
			s.remainders.note(owed.key, &owed.limit, &answers[i], false)
		case errors.Is(err, ErrNotRun):
			s.putBack(ctx, owed)
		case errors.Is(err, ErrOneKey) || owed.units < 0:
			lose(s.Lost, owed.units, err)
		default:
			s.Lost.Add(loss.Unconfirmed, owed.units, err)
		}
	}
	return err
}

func (s *Store) putBack(ctx context.Context, owed debt) {
	if s.stillCounts(owed) {
		s.ledger.amend(ctx, owed.amendment())
	}
}
