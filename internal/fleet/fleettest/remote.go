// Package fleettest is a remote store in memory, for the tests of what stands
// before one.
package fleettest

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/failover"
)

// Timeout is that of [Remote.Config].
const Timeout = 250 * time.Millisecond

// ErrDown is the error of a call that a [Remote] refuses.
var ErrDown = fmt.Errorf("connection refused: %w", failover.ErrNotRun)

// Remote is a [failover.Remote] that counts its takes, and can be down.
type Remote struct {
	Memory *mete.Memory
	Down   atomic.Bool

	mu    sync.Mutex // makes TakeExtra one step
	takes map[mete.Key]int
}

// NewRemote returns an empty remote.
func NewRemote(t *testing.T) *Remote {
	t.Helper()
	memory, err := mete.NewMemory(mete.WithMaxMemory(16 << 20))
	if err != nil {
		t.Fatal(err)
	}
	return &Remote{Memory: memory, takes: map[mete.Key]int{}}
}

// Config describes the remote to one of so many nodes.
func (r *Remote) Config(nodes int) failover.Config {
	return failover.Config{
		Remote: r, Timeout: Timeout, Shard: OneGroup,
		Nodes: nodes, MaxMemory: 2 << 20, Log: slog.New(slog.DiscardHandler),
	}
}

// OneGroup puts every key in the same group, or shard.
func OneGroup(mete.Key) int { return 0 }

// Watch starts counting the takes of a key.
func (r *Remote) Watch(key mete.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.takes[key] = 0
}

// Takes returns how many takes have named a watched key, answered or not.
func (r *Remote) Takes(key mete.Key) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.takes[key]
}

// Left returns what remains of the charge's budget.
func (r *Remote) Left(t *testing.T, c mete.Charge) int64 {
	t.Helper()
	answer := make([]mete.Decision, 1)
	peek := mete.Charge{Key: c.Key, Limit: c.Limit, Peek: true}
	if err := r.Memory.Take(t.Context(), []mete.Charge{peek}, answer); err != nil {
		t.Fatal(err)
	}
	return answer[0].Remaining
}

// do runs a call, unless the remote is down.
func (r *Remote) do(charges []mete.Charge, call func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range charges {
		if _, watched := r.takes[charges[i].Key]; watched {
			r.takes[charges[i].Key]++
		}
	}
	if r.Down.Load() {
		return ErrDown
	}
	return call()
}

// Take implements [mete.Store].
func (r *Remote) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	return r.do(charges, func() error { return r.Memory.Take(ctx, charges, decisions) })
}

// TakeExtra implements [failover.Remote].
func (r *Remote) TakeExtra(ctx context.Context, c mete.Charge, extra int64) (mete.Decision, int64, error) {
	answer := make([]mete.Decision, 1)
	var granted int64
	err := r.do([]mete.Charge{c}, func() error {
		peek := c
		peek.Peek = true
		err := r.Memory.Take(ctx, []mete.Charge{peek}, answer)
		if err != nil || c.Peek || !answer[0].Allowed() {
			return err
		}
		granted = min(extra, max(answer[0].Remaining-c.Cost, 0)/2)
		c.Cost += granted
		return r.Memory.Take(ctx, []mete.Charge{c}, answer)
	})
	return answer[0], granted, err
}

// Amend implements [mete.Store].
func (r *Remote) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	return r.do(nil, func() error { return r.Memory.Amend(ctx, amendments, decisions) })
}

// Settle implements [mete.Store].
func (r *Remote) Settle(ctx context.Context, settlements []mete.Settlement, decisions []mete.Decision) error {
	return r.do(nil, func() error { return r.Memory.Settle(ctx, settlements, decisions) })
}

// Reset implements [mete.Store].
func (r *Remote) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	return r.do(nil, func() error { return r.Memory.Reset(ctx, key, limit) })
}

// Grant implements [mete.Bookkeeper].
func (r *Remote) Grant(ctx context.Context, g mete.Grant) (d mete.Decision, repeated bool, err error) {
	err = r.do(nil, func() (err error) {
		d, repeated, err = r.Memory.Grant(ctx, g)
		return err
	})
	return d, repeated, err
}

// Records implements [mete.Bookkeeper].
func (r *Remote) Records(ctx context.Context, q mete.RecordQuery) (page []mete.Record, next string, err error) {
	if r.Down.Load() {
		return nil, "", ErrDown
	}
	return r.Memory.Records(ctx, q)
}

// Recorded returns the usage on record for the charge's label, in the period that starts then.
func (r *Remote) Recorded(t *testing.T, c mete.Charge, start time.Time) (used int64) {
	t.Helper()
	query := mete.RecordQuery{Book: c.Label.Book, Key: c.Key, Text: c.Label.Text, From: start, To: start.Add(time.Second)}
	page, _, err := r.Records(t.Context(), query)
	if err != nil {
		t.Fatal(err)
	}
	for _, record := range page {
		used += record.Used
	}
	return used
}
