// Package fleet stands between a caller and its stores.
//
// A [Coordinator] takes a request's entries to wherever each is counted, all or
// nothing. A [Node] is one process's way to a remote store, through leases and
// failover:
//
//	Coordinator -> this process's memory
//	            -> a plain store
//	            -> Node: lease or refusal -> failover -> remote store
package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/observe/loss"
)

type (
	// An Entry is a charge, its caller's policy, and its decision.
	Entry = entry.Entry
	// A Policy is what a caller wants of a charge that no store acts on.
	Policy = entry.Policy
)

// A Coordinator sends charges and their corrections to where they are counted.
// It is safe for concurrent use.
type Coordinator struct {
	store mete.Store
	node  *Node // set if the store is a node's
	// memory counts the entries that are OnNode, and all of them if inProcess.
	memory    *mete.Memory
	inProcess bool
	lost      *loss.Log
	// user tells this coordinator's rooms from those of others on the same memory.
	user mete.Key
}

// NewCoordinator returns a coordinator for the store. Entries that are OnNode
// are counted in nodeMemory, or in a new one if that is nil, unless the store is
// in this process already.
func NewCoordinator(store mete.Store, nodeMemory *mete.Memory) (*Coordinator, error) {
	if memory, ok := store.(*mete.Memory); ok {
		return &Coordinator{store: store, memory: memory, inProcess: true, lost: loss.New(nil), user: mete.NewHolder()}, nil
	}
	c := &Coordinator{store: store, memory: nodeMemory, lost: loss.New(nil), user: mete.NewHolder()}
	if front, ok := store.(Front); ok && front.Serves(store) {
		c.node = front.self()
		c.lost = c.node.failover.Lost
	}
	if c.memory != nil {
		return c, nil
	}
	var err error
	c.memory, err = mete.NewMemory()
	return c, err
}

// Lost returns the log of lost usage, which is the node's if the store has one.
func (c *Coordinator) Lost() *loss.Log { return c.lost }

// LogTo sets where lost usage is logged, unless the store has a log of its own.
// Call it before any other method.
func (c *Coordinator) LogTo(to *slog.Logger) {
	if c.node == nil {
		c.lost = loss.New(to)
	}
}

// InProcess reports whether the store is a [mete.Memory].
func (c *Coordinator) InProcess() bool { return c.inProcess }

// Memory returns the store if it is in this process, and else the memory for rules of scope node.
func (c *Coordinator) Memory() *mete.Memory { return c.memory }

// Remote reports whether the store is known to be shared with other processes.
func (c *Coordinator) Remote() bool {
	_, ok := c.store.(Front)
	return ok
}

// Take makes all the charges or none, shadows apart, and gives every entry its
// decision. The error wraps [mete.ErrInvalid], and then nothing was charged, or
// is the cause of an [mete.Unavailable] request.
func (c *Coordinator) Take(ctx context.Context, entries []*Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if c.inProcess {
		return c.takePlain(ctx, inMemory, entries)
	}
	if c.node != nil {
		if err := c.node.check(entries); err != nil {
			return err
		}
	}
	err := c.takeParts(ctx, entries)
	for errors.Is(err, failover.ErrRegroup) { // each time the parts are smaller
		c.takeBack(ctx, entries, (*Entry).Charged, false) // reports too, since all are taken again
		err = c.takeParts(ctx, entries)
	}
	for _, e := range entries {
		e.Apart = false
	}
	return err
}

func (c *Coordinator) takeParts(ctx context.Context, entries []*Entry) error {
	if first, together := c.onePart(entries); together {
		return c.takePart(ctx, first.place, entries)
	}
	return c.takeInTurn(ctx, entries)
}

// takePart decides entries that one store can decide together.
func (c *Coordinator) takePart(ctx context.Context, p place, entries []*Entry) error {
	switch {
	case p == inLease:
		return c.node.leases.Take(ctx, entries[0])
	case p == inStore && c.node != nil:
		return c.node.refusals.Take(ctx, entries)
	}
	return c.takePlain(ctx, p, entries)
}

// Reset forgets the key's usage under the limit, and lifts its ban.
func (c *Coordinator) Reset(ctx context.Context, key mete.Key, limit mete.Limit, onNode bool) error {
	if onNode {
		return c.memory.Reset(ctx, key, limit)
	}
	return c.store.Reset(ctx, key, limit)
}

// takeInMemory copies neither charges nor decisions, which would make a take a fifth slower.
func (c *Coordinator) takeInMemory(entries []*Entry) error {
	if len(entries) > few {
		pairs := borrowPairs(entries)
		defer pairLists.Put(pairs)
		return c.memory.TakePairs(*pairs)
	}
	var pairs [few]mete.Pair
	return c.memory.TakePairs(appendPairs(pairs[:0], entries))
}

// few is how many pairs are listed on the stack. More borrow a list.
const few = 4

var pairLists = sync.Pool{New: func() any { return new([]mete.Pair) }}

func borrowPairs(entries []*Entry) *[]mete.Pair {
	pairs := pairLists.Get().(*[]mete.Pair)
	*pairs = appendPairs((*pairs)[:0], entries)
	return pairs
}

func appendPairs(pairs []mete.Pair, entries []*Entry) []mete.Pair {
	for _, e := range entries {
		pairs = append(pairs, mete.Pair{Charge: &e.Charge, Decision: &e.Decision})
	}
	return pairs
}
