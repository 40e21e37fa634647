package mete

import (
	"context"
	"crypto/sha256"

	"github.com/mete/mete/internal/count/sheet"
	"github.com/mete/mete/internal/count/table"
)

// Grant implements [Bookkeeper]. With no room for it, the error is [ErrFull].
func (m *Memory) Grant(_ context.Context, g Grant) (d Decision, repeated bool, err error) {
	if err := CheckGrant(g); err != nil {
		return Decision{}, false, err
	}
	d, repeated = m.grant(&g)
	for d.Outcome == Unavailable && m.reclaim() {
		d, repeated = m.grant(&g)
	}
	return d, repeated, causeOf(d.Outcome)
}

func (m *Memory) grant(g *Grant) (d Decision, repeated bool) {
	l := &g.Limit.spec
	digest := sha256.Sum256([]byte(g.ID))
	id := sheet.GrantID(digest[:])
	cell := cell{room: table.Room(g.Room), need: table.KnownKey}
	shards, now := m.lock(m.place(make([]int, 0, 1), &cell, g.Key, &g.Limit, Key{}, false))
	defer m.unlock(shards)
	m.advance(&cell, l, now)

	hasID := g.ID != ""
	repeated = hasID && cell.hasGrant(id, now)
	if !repeated {
		hasRoom := cell.reserve(l, now) && (!hasID || cell.reserveSheet(table.KnownKey, sheet.GrantBytes, now))
		if !hasRoom {
			return Decision{Outcome: Unavailable, Basis: Uncounted, Limit: l.Count}, false
		}
		m.books.used.Store(true)
		cell.forgetEndedGrants(now)
		if hasID {
			cell.editSheet(cell.Expiry, now, func(s *sheet.Sheet) { s.AddGrant(id) })
		}
		cell.Grant(g.Units)
		cell.save(now)
	}
	d = Decision{Outcome: Allowed, Limit: l.Count}
	if g.Label.Book != "" && !cell.recorded {
		m.openRecord(&cell, &g.Limit, g.Label, now)
		d.Unrecorded = !cell.recorded
	}
	d.report(l, &cell.State)
	return d, repeated
}

// hasGrant reports whether the window has had the grant. If it has had none, the
// sheet's IDs are an earlier window's.
func (c *cell) hasGrant(id sheet.GrantID, now int64) bool {
	s := c.sheet(now)
	return c.Aux > 0 && s != nil && s.HasGrant(id)
}

func (c *cell) forgetEndedGrants(now int64) {
	if c.Aux == 0 && c.sheet(now) != nil {
		c.editSheet(now, now, (*sheet.Sheet).ForgetGrants)
	}
}
