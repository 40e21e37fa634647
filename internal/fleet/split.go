package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/failover"
)

// This file makes one request all or nothing over parts that cannot decide
// together: this process's memory, each lease, each group of a remote store,
// and the shadows of a request that is too large for one call.
//
// Parts are taken one after another. Once one refuses, the rest are only asked
// for their verdicts and the earlier ones are refunded. Meanwhile other requests
// see those charges, so a limit is briefly too strict, and never too loose.

// A place is where an entry is counted. The cheapest to refund comes first.
type place uint8

const (
	inMemory place = iota
	inLease
	inStore
)

// A partID is equal for entries that can be decided in one call.
type partID struct {
	place place
	call  int // tells apart leases, and the calls of an oversized request
	group int // of the remote store
}

type part struct {
	partID
	entries  []*Entry
	enforced bool // not all are shadows
}

// partOf returns the part of the i-th of the entries.
func (c *Coordinator) partOf(entries []*Entry, i int) partID {
	e := entries[i]
	switch {
	case e.OnNode:
		return partID{place: inMemory}
	case c.node == nil:
		return partID{place: inStore}
	case e.Leased():
		return partID{place: inLease, call: i}
	}
	id := partID{place: inStore, group: c.node.config.Group(e.Key)}
	if e.Apart {
		id.call = -1 - i // first, so that if its policy refuses, the others are not charged
	} else if most := c.node.config.MaxCharges; e.Shadow && len(entries) > most {
		id.call = 1 + i/most // shadows must not make a request too large
	}
	return id
}

// onePart returns the first entry's part, and whether all the others are in it.
func (c *Coordinator) onePart(entries []*Entry) (first partID, together bool) {
	first = c.partOf(entries, 0)
	for i := 1; i < len(entries); i++ {
		if c.partOf(entries, i) != first {
			return first, false
		}
	}
	return first, true
}

// parts returns the parts in the order in which they are taken. Those with only
// shadows go last, where they cannot use up the others' time.
func (c *Coordinator) parts(entries []*Entry) []part {
	parts := make([]part, 0, few)
	for i, e := range entries {
		id := c.partOf(entries, i)
		at := slices.IndexFunc(parts, func(p part) bool { return p.partID == id })
		if at < 0 {
			at = len(parts)
			parts = append(parts, part{partID: id, entries: entries[i : i+1 : i+1]})
		} else {
			parts[at].entries = append(parts[at].entries, e)
		}
		parts[at].enforced = parts[at].enforced || !e.Shadow
	}
	slices.SortFunc(parts, func(a, b part) int {
		switch {
		case a.enforced && !b.enforced:
			return -1
		case b.enforced && !a.enforced:
			return 1
		}
		return cmp.Or(cmp.Compare(a.place, b.place), cmp.Compare(a.call, b.call), cmp.Compare(a.group, b.group))
	})
	return parts
}

func (c *Coordinator) takeInTurn(ctx context.Context, entries []*Entry) error {
	if err := entry.Check(entries); err != nil {
		return err
	}
	for _, e := range entries {
		e.Decision = mete.Decision{} // an earlier take's receipt must not be refunded
	}
	parts := c.parts(entries)
	if c.node != nil && remoteParts(parts) > 1 { // they share the one timeout
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, c.node.config.Timeout)
		defer cancel()
	}

	outcome := mete.Allowed
	var cause error
	for _, p := range parts {
		var err error
		if outcome == mete.Allowed {
			err = c.takePart(ctx, p.place, p.entries)
		} else {
			err = c.judgePart(ctx, p)
		}
		invalid := errors.Is(err, mete.ErrInvalid) // by a rule of that store's own
		if invalid || errors.Is(err, failover.ErrRegroup) {
			c.Undo(ctx, entries)
			return err
		}
		cause = cmp.Or(cause, err)
		outcome = max(outcome, entry.Outcome(p.entries))
	}
	if outcome == mete.Allowed {
		return nil
	}
	for _, p := range parts {
		c.Undo(ctx, p.entries) // what stays errs on the strict side
	}
	if outcome != mete.Unavailable {
		return nil
	}
	return cause
}

func remoteParts(parts []part) (n int) {
	for _, p := range parts {
		if p.place != inMemory {
			n++
		}
	}
	return n
}

// judgePart gets the verdicts of a part of a refused request, and leaves its
// charges as the caller wrote them.
func (c *Coordinator) judgePart(ctx context.Context, p part) error {
	refused := make([]*Entry, 0, few)
	for _, e := range p.entries {
		if !e.Peek {
			e.Refuse()
			refused = append(refused, e)
		}
	}
	err := c.takePart(ctx, p.place, p.entries)
	for _, e := range refused {
		e.Peek = false
		e.Refused = false
	}
	return err
}
