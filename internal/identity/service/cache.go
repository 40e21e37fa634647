package service

import (
	"container/list"
	"time"
)

const (
	knownBytes   = 64 << 20
	unknownBytes = 8 << 20

	// entryBytes is about what an entry takes without its row, and cellBytes
	// what a cell takes without its text.
	entryBytes = 256
	cellBytes  = 24
)

type entry struct {
	answer
	id      digest
	fetched time.Time
	failed  time.Time // when it last could not be refreshed
}

func (e *entry) bytes() int {
	n := entryBytes
	for _, cell := range e.row {
		n += cellBytes + len(cell)
	}
	return n
}

// A cache keeps 404s apart from rows, so that invented keys cannot evict real ones.
type cache struct{ known, unknown lru }

func newCache() *cache {
	return &cache{
		known:   lru{free: knownBytes, byID: map[digest]*list.Element{}},
		unknown: lru{free: unknownBytes, byID: map[digest]*list.Element{}},
	}
}

// get returns an entry of any age, or nil.
func (c *cache) get(id digest) *entry {
	if e := c.known.get(id); e != nil {
		return e
	}
	return c.unknown.get(id)
}

func (c *cache) knows(id digest) bool { return c.known.byID[id] != nil }

func (c *cache) put(e *entry) {
	c.known.remove(e.id)
	c.unknown.remove(e.id)
	if e.known {
		c.known.add(e)
	} else {
		c.unknown.add(e)
	}
}

// An lru drops the entries that were used longest ago, to stay within its bytes.
type lru struct {
	free  int
	byID  map[digest]*list.Element
	order list.List // of *entry, the latest first
}

func (l *lru) get(id digest) *entry {
	element := l.byID[id]
	if element == nil {
		return nil
	}
	l.order.MoveToFront(element)
	return element.Value.(*entry)
}

func (l *lru) add(e *entry) {
	l.byID[e.id] = l.order.PushFront(e)
	l.free -= e.bytes()
	for l.free < 0 {
		l.remove(l.order.Back().Value.(*entry).id)
	}
}

func (l *lru) remove(id digest) {
	element := l.byID[id]
	if element == nil {
		return
	}
	l.order.Remove(element)
	delete(l.byID, id)
	l.free += element.Value.(*entry).bytes()
}
