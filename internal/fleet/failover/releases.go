package failover

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/observe/loss"
)

// A take that got no reply may have left holds on the remote, which no caller was
// told of. So may a last settlement that failed. This file ends such holds by their
// holder, once the remote answers. Settling twice does no harm, so it tries until then.

const (
	releaseEvery   = 250 * time.Millisecond
	releasesAtOnce = 64
	// Holds past this many, in one outage, are left to lapse.
	maxReleases = 100_000
)

// A release is a settlement that the remote is owed.
type release struct {
	mete.Settlement
	// units is the loss if it is never made, or 0 if its caller has counted that.
	units int64
	// notBefore is the last time at which the hold may still come to be made. Until
	// then, a remote that does not know the hold is asked again.
	notBefore time.Time
}

// releases holds them until they are answered.
type releases struct {
	mu      sync.Mutex
	waiting []release
}

// add reports false if there is no room.
func (r *releases) add(one release) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) >= maxReleases {
		return false
	}
	r.waiting = append(r.waiting, one)
	return true
}

func (r *releases) takeAll() []release {
	r.mu.Lock()
	defer r.mu.Unlock()
	waiting := r.waiting
	r.waiting = nil
	return waiting
}

var (
	errManyReleases = errors.New("too many holds are waiting to be released")
	errStopped      = errors.New("the node stopped before the store answered")
)

// owe keeps the releases for the next turn.
func (s *Store) owe(releases ...release) {
	for _, r := range releases {
		kept := s.releases.add(r)
		if !kept {
			s.Lost.Add(loss.NotRefunded, r.units, errManyReleases)
		}
	}
}

// mayHaveCharged reports whether a take that failed with err may have been made.
func mayHaveCharged(err error) bool {
	return !errors.Is(err, ErrNotRun) && !errors.Is(err, ErrOneKey) && !errors.Is(err, mete.ErrInvalid)
}

// disown takes back whatever holds the entries' take, which failed with err, has made.
func (s *Store) disown(entries []*entry.Entry, err error) {
	if !mayHaveCharged(err) {
		return
	}
	for _, e := range entries {
		if e.Hold == 0 || e.Peek {
			continue
		}
		undo := mete.Settlement{Key: e.Key, Limit: e.Limit, Holder: e.Holder, Tenant: e.Tenant, Cost: 0, Forget: true}
		s.owe(release{Settlement: undo, units: e.Cost, notBefore: time.Now().Add(s.Timeout)})
	}
}

// settleLater repeats a settlement that failed, if it is the hold's last. Any other
// is its caller's to repeat, perhaps on another node.
func (s *Store) settleLater(hold *mete.Settlement, err error) {
	isLast := hold.Forget && hold.Renew == 0
	if isLast && !errors.Is(err, ErrOneKey) {
		s.owe(release{Settlement: *hold})
	}
}

// keepReleasing sends releases until ctx ends, and once more then.
func (s *Store) keepReleasing(ctx context.Context) {
	ticker := time.NewTicker(releaseEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			s.sendReleases(ctx)
		case <-ctx.Done():
		}
	}
	last, cancel := context.WithTimeout(context.Background(), s.Timeout)
	defer cancel()
	s.sendReleases(last)
	for _, r := range s.releases.takeAll() {
		s.Lost.Add(loss.NotRefunded, r.units, errStopped)
	}
}

func (s *Store) sendReleases(ctx context.Context) {
	var byShard [MaxShards][]release
	for _, r := range s.releases.takeAll() {
		shard := s.Shard(r.Key)
		byShard[shard] = append(byShard[shard], r)
	}
	var shards sync.WaitGroup
	for _, some := range byShard {
		if len(some) > 0 {
			shards.Go(func() { s.releaseOnShard(ctx, some) })
		}
	}
	shards.Wait()
}

// releaseOnShard stops at the first failure, and keeps the rest for the next turn.
func (s *Store) releaseOnShard(ctx context.Context, waiting []release) {
	var failure error
	for some := range slices.Chunk(waiting, releasesAtOnce) {
		if failure != nil {
			s.owe(some...)
			continue
		}
		failure = s.release(ctx, some)
	}
}

// release makes one call, and puts back the releases that are still owed.
func (s *Store) release(ctx context.Context, some []release) error {
	settlements := make([]mete.Settlement, len(some))
	for i := range some {
		settlements[i] = some[i].Settlement
	}
	answers := make([]mete.Decision, len(some))
	sent := time.Now()
	err := s.call(ctx, some[0].Key, func(ctx context.Context) error {
		return s.Remote.Settle(ctx, settlements, answers)
	})
	for i, r := range some {
		unanswered := answers[i].Outcome == 0
		mayYetBeMade := answers[i].Outcome == mete.Never && sent.Before(r.notBefore)
		if unanswered || mayYetBeMade {
			s.owe(r)
		}
		if answers[i].Allowed() {
			s.exhausted.noteCorrection(r.Key, &r.Limit, r.Ban, &answers[i])
		}
	}
	if errors.Is(err, ErrOneKey) { // that key expires by itself, and the rest were answered
		return nil
	}
	return err
}
