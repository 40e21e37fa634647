package refusal

import (
	"context"
	"hash/maphash"
	"sync/atomic"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/failover"
)

// Changes is a remote store that counts what this node does to each key, so that a
// refusal can tell when it is out of date. A change is counted when its call ends,
// and a refusal keeps the count from before it was asked for. So one that raced
// with a change is out of date too.
type Changes struct {
	failover.Remote
	// Keys share counters, which at worst costs a needless call.
	counters [4096]Counter
}

// A Counter counts the changes to a key, under any limit.
type Counter struct{ corrections, charges atomic.Uint32 }

// Corrections counts the amendments, settlements, resets and grants.
func (c *Counter) Corrections() uint32 { return c.corrections.Load() }

func (c *Counter) all() uint32 { return c.corrections.Load() + c.charges.Load() }

var seed = maphash.MakeSeed()

// Of returns the key's counter.
func (c *Changes) Of(key mete.Key) *Counter {
	return &c.counters[maphash.Comparable(seed, key)%uint64(len(c.counters))]
}

// Take implements [mete.Store].
func (c *Changes) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	err := c.Remote.Take(ctx, charges, decisions)
	for i := range charges {
		c.noteCharge(charges[i].Key, &decisions[i])
	}
	return err
}

// TakeExtra implements [failover.Remote].
func (c *Changes) TakeExtra(ctx context.Context, charge mete.Charge, extra int64) (mete.Decision, int64, error) {
	d, granted, err := c.Remote.TakeExtra(ctx, charge, extra)
	c.noteCharge(charge.Key, &d)
	return d, granted, err
}

func (c *Changes) noteCharge(key mete.Key, d *mete.Decision) {
	if d.Receipt != 0 {
		c.Of(key).charges.Add(1)
	}
}

// Amend implements [mete.Store].
func (c *Changes) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	err := c.Remote.Amend(ctx, amendments, decisions)
	for i := range amendments {
		c.noteCorrection(amendments[i].Key)
	}
	return err
}

// Settle implements [mete.Store].
func (c *Changes) Settle(ctx context.Context, settlements []mete.Settlement, decisions []mete.Decision) error {
	err := c.Remote.Settle(ctx, settlements, decisions)
	for i := range settlements {
		c.noteCorrection(settlements[i].Key)
	}
	return err
}

// Reset implements [mete.Store].
func (c *Changes) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	defer c.noteCorrection(key)
	return c.Remote.Reset(ctx, key, limit)
}

// Grant implements [mete.Bookkeeper].
func (c *Changes) Grant(ctx context.Context, g mete.Grant) (d mete.Decision, repeated bool, err error) {
	defer c.noteCorrection(g.Key)
	return c.Remote.Grant(ctx, g)
}

func (c *Changes) noteCorrection(key mete.Key) { c.Of(key).corrections.Add(1) }
