package mete

import (
	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/sheet"
	"github.com/mete/mete/internal/count/table"
)

// A period's record is its window's own state, plus an entry on the key's sheet.
// The entry is opened by the first labelled charge, and later charges touch only
// the state. That is then marked as recorded, and outlives its window, until the
// key's next call moves its figures to the sheet.
//
// A key's sheet lies beside its state, under the same lock.

// sheet returns the key's sheet, or nil.
func (c *cell) sheet(now int64) *sheet.Sheet {
	slot := c.shard.Wide.Find(c.hash.Twin())
	if slot == nil || slot.Expiry <= now {
		return nil
	}
	return slot.Value.sheet
}

// reserveSheet reports whether the memory budget lets the key's sheet grow by so much.
func (c *cell) reserveSheet(need table.Need, bytes, now int64) bool {
	isNew := c.sheet(now) == nil
	if isNew {
		bytes += sheet.EmptyBytes
	}
	return c.shard.Wide.Allows(c.room, need, isNew, bytes, now) && c.shard.Wide.Reserve(isNew, bytes, now)
}

// editSheet changes the key's sheet, or a new one, and keeps it at least until then.
func (c *cell) editSheet(until, now int64, edit func(*sheet.Sheet)) {
	slot := c.shard.Wide.PutIn(c.room, c.hash.Twin(), now)
	before := slot.Value.sheet.Bytes()
	if slot.Expiry <= now || slot.Value.sheet == nil {
		slot.Value.sheet = new(sheet.Sheet)
	}
	slot.Expiry = max(slot.Expiry, until)
	edit(slot.Value.sheet)
	c.shard.Wide.Spend(c.room, c.hash.Twin(), slot.Value.sheet.Bytes()-before)
}

// recordCharge opens the period's record for a labelled charge, made or refused.
func (m *Memory) recordCharge(c *Charge, cell *cell, d *Decision, made bool, now int64) {
	hasFigures := made || cell.Used > 0 || cell.Aux > 0
	if c.Peek || !hasFigures {
		return
	}
	m.openRecord(cell, &c.Limit, c.Label, now)
	d.Unrecorded = !cell.recorded
}

// recordCorrection opens the period's record for a correction that charged more.
// Without a label, it goes by the key's earlier periods.
func (m *Memory) recordCorrection(cell *cell, l *Limit, label Label, d *Decision, now int64) {
	if cell.recorded || l.spec.Calendar == 0 {
		return
	}
	if s := cell.sheet(now); s != nil && label.Book == "" {
		label = Label{s.Book(), s.Text}
	}
	if label.Book != "" {
		m.openRecord(cell, l, label, now)
		d.Unrecorded = !cell.recorded
	}
}

// isLateUsage reports whether the amendment is for the record of a closed period.
func (a *Amendment) isLateUsage(now int64) bool {
	return a.Change > 0 && a.Label.Book != "" && a.Receipt > 0 && a.Receipt <= now
}

func (m *Memory) recordLateUsage(c *cell, a *Amendment, d *Decision, now int64) {
	s := m.includePeriod(c, &a.Limit, a.Label, a.Receipt-1, now)
	if s == nil {
		d.Unrecorded = true
		return
	}
	s.Add(a.Receipt, a.Change, 0)
}

// openRecord marks the cell as recorded, if there is room.
func (m *Memory) openRecord(c *cell, l *Limit, label Label, now int64) {
	if !c.reserve(&l.spec, now) {
		return
	}
	s := m.includePeriod(c, l, label, now, now)
	if s == nil {
		return
	}
	s.Current = l.spec.WindowEnd(now)
	c.recorded = true
	c.save(now)
}

// includePeriod returns the key's sheet, with the period that holds the time at, or nil
// for want of room. Records get room only while the budget or the room's own share is
// under half full, so that they crowd out no key.
func (m *Memory) includePeriod(c *cell, l *Limit, label Label, at, now int64) *sheet.Sheet {
	bytes := sheet.PeriodBytes + int64(len(label.Text))
	hasRoom := c.need != table.Overflow && m.table.Roomy(c.room) && c.reserveSheet(table.NewKey, bytes, now)
	if !hasRoom {
		return nil
	}
	m.books.note(l.shape)
	end := l.spec.WindowEnd(at)
	c.editSheet(end+sheet.Life, now, func(s *sheet.Sheet) {
		s.Shape = l.shape
		s.Name(label.Book, label.Text)
		s.Include(l.spec.CalendarStart(at), end, now)
	})
	return c.sheet(now)
}

// closeRecord moves the figures of a window that has ended to the sheet.
func (c *cell) closeRecord(now int64) {
	if s := c.sheet(now); s != nil {
		s.Add(s.Current, c.Used, c.Aux)
	}
	c.recorded = false
	c.save(now)
}

// refundRecord takes off a record what its window could not take back, because it
// has ended or was reset.
func (c *cell) refundRecord(l *algo.Limit, units, receipt, now int64) {
	if units <= 0 || l.Calendar == 0 {
		return
	}
	if receipt == 0 {
		receipt = c.Expiry
	}
	if s := c.sheet(now); s != nil {
		s.Add(receipt, -units, 0)
	}
}

// forgive empties a fixed window, and keeps its grants and its record.
func (c *cell) forgive(now int64) {
	if s := c.sheet(now); s != nil && c.recorded {
		s.Add(s.Current, c.Used, 0)
	}
	c.Used = 0
	c.save(now)
}

// markRecorded returns the stored form of a recorded window: it lasts as long as
// its record, and has a negative Aux, as no other state has.
func markRecorded(h algo.Head) algo.Head {
	h.Expiry += sheet.Life
	h.Aux = ^h.Aux
	return h
}

func isMarkedRecorded(h *algo.Head) bool { return h.Aux < 0 }

func unmarkRecorded(h algo.Head) algo.Head {
	h.Expiry -= sheet.Life
	h.Aux = ^h.Aux
	return h
}
