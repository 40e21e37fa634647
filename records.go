package mete

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete/internal/count/sheet"
	"github.com/mete/mete/internal/count/table"
)

const defaultPage = 1000

// books is what a [Memory] knows of its sheets as a whole.
type books struct {
	// used is set by the first record or grant, which a snapshot of format 1 cannot hold.
	used atomic.Bool
	// shapes has those of the calendars with records. A query names a key, and no limit.
	shapes sync.Map
	// run tells this store's cursors from those of another, which orders keys differently.
	run uint64
}

func newBooks() *books { return &books{run: rand.Uint64()} }

func (b *books) note(shape uint64) {
	if _, known := b.shapes.Load(shape); !known {
		b.used.Store(true)
		b.shapes.Store(shape, nil)
	}
}

// A position is where a record comes in the paging.
type position struct {
	Part uint32
	ID   table.ID
	End  int64
}

func (p position) compare(q position) int {
	return cmp.Or(
		cmp.Compare(p.Part, q.Part), cmp.Compare(p.ID.Hi, q.ID.Hi), cmp.Compare(p.ID.Lo, q.ID.Lo),
		cmp.Compare(p.End, q.End))
}

type cursor struct {
	Run   uint64
	After position
}

func (c cursor) encode() (string, error) {
	b, err := binary.Append(nil, binary.BigEndian, c)
	return base64.RawURLEncoding.EncodeToString(b), err
}

func (b *books) decodeCursor(text string) (after position, err error) {
	if text == "" {
		return after, nil
	}
	var c cursor
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil {
		_, err = binary.Decode(data, binary.BigEndian, &c)
	}
	if err != nil || len(data) != binary.Size(c) || c.Run != b.run {
		return after, invalid("the cursor is not from this store, or is from before its restart")
	}
	return c.After, nil
}

// A listing gathers one page of records.
type listing struct {
	RecordQuery
	now   int64
	after position
	found []listed
}

type listed struct {
	position
	text   string
	period sheet.Period
}

// Records implements [Bookkeeper]. A page has at most Max records, or 1,000. It locks
// a shard for a small part of its keys at a time. A cursor does not outlast the store.
func (m *Memory) Records(_ context.Context, q RecordQuery) (page []Record, next string, err error) {
	if err := CheckRecordQuery(q); err != nil {
		return nil, "", err
	}
	l := listing{RecordQuery: q, now: m.clock.now()}
	l.Max = cmp.Or(q.Max, defaultPage)
	l.after, err = m.books.decodeCursor(q.Cursor)
	if err != nil {
		return nil, "", err
	}
	if q.Text != "" {
		m.listKey(&l)
	} else {
		m.listBook(&l)
	}
	slices.SortFunc(l.found, func(a, b listed) int { return a.compare(b.position) })
	if len(l.found) > l.Max {
		l.found = l.found[:l.Max]
		next, err = cursor{m.books.run, l.found[l.Max-1].position}.encode()
	}
	page = make([]Record, len(l.found))
	for i, f := range l.found {
		page[i] = Record{
			Text:  f.text,
			Start: time.UnixMicro(f.period.Start).UTC(), End: time.UnixMicro(f.period.End).UTC(),
			Used: f.period.Used, Granted: f.period.Granted,
		}
	}
	return page, next, err
}

func (m *Memory) listKey(l *listing) {
	for shape := range m.books.shapes.Range {
		key := l.Key.under(&Limit{shape: shape.(uint64)})
		var c cell
		m.locate(&c.spot, key)
		c.shard.Lock()
		if s := c.sheet(l.now); s != nil {
			l.add(position{ID: key.id()}, s, c.spot)
		}
		c.shard.Unlock()
	}
}

// listBook goes through whole parts of the table, until it has more than a page.
func (m *Memory) listBook(l *listing) {
	var number uint32
	visit := func(id table.ID, _ table.Room, slot *table.Slot[wide]) {
		if s := slot.Value.sheet; s != nil {
			l.add(position{Part: number, ID: id}, s, m.spotOf(m.table.Hash(id).Twin()))
		}
	}
	for part := range m.table.Parts() {
		number++
		if number >= l.after.Part {
			m.table.Each(part, l.now, nil, visit)
		}
		if len(l.found) > l.Max {
			return
		}
	}
}

// add lists the sheet's periods that the query picks. The state's shard is locked.
func (l *listing) add(at position, s *sheet.Sheet, state spot) {
	if s.Book() != l.Book {
		return
	}
	for _, p := range s.Periods {
		at.End = p.End
		if !l.picks(&p) || at.compare(l.after) <= 0 {
			continue
		}
		if p.End == s.Current {
			p.Add(state.recordedFigures())
		}
		l.found = append(l.found, listed{at, s.Text, p})
	}
}

func (l *listing) picks(p *sheet.Period) bool {
	if l.From.IsZero() && l.To.IsZero() {
		return p.Start <= l.now && l.now < p.End
	}
	start := time.UnixMicro(p.Start)
	return p.IsKept(l.now) && !start.Before(l.From) && start.Before(l.To)
}

// recordedFigures returns what a window counts that is not yet on its sheet.
func (s spot) recordedFigures() (used, granted int64) {
	slot := s.shard.Narrow.Find(s.hash)
	if slot == nil {
		return 0, 0
	}
	h := head(slot)
	if !isMarkedRecorded(&h) {
		return 0, 0
	}
	h = unmarkRecorded(h)
	return h.Used, h.Aux
}
