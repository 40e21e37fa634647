package service

import (
	"errors"
	"fmt"

	"github.com/mete/mete/cmd/mete/internal/door/envoy/wire"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	core "github.com/mete/mete/internal/engine"
)

const (
	maxDescriptors = core.MaxSteps
	maxEntries     = 10_000 // in all of a request's descriptors
)

var (
	errTooLarge  = fmt.Errorf("a request has at most %d descriptors and %d entries", maxDescriptors, maxEntries)
	errMalformed = errors.New("the message is not a RateLimitRequest")
)

// A request is a RateLimitRequest. Its strings are slices of the message.
type request struct {
	domain      string
	hits        uint32
	descriptors []descriptor
	entries     []tree.Entry // of all the descriptors
}

type descriptor struct {
	entries []tree.Entry
	// hits is its own hits_addend, if it hasHits.
	hits     uint64
	hasHits  bool
	negative bool
	// count and unit are those of its own limit if it hasLimit, or else of its leaf's.
	count    uint32
	unit     tree.Unit
	hasLimit bool

	// What is made of it.
	leaf *tree.Leaf // nil if it reaches no limit
	step *core.Step // nil if it is not counted
}

// read fills the request from a message.
func (q *request) read(m wire.Message) error {
	var r wire.Reader
	for tag, f := range r.Fields(m) {
		switch tag {
		case wire.RequestDomain:
			q.domain = f.Message.Text()
		case wire.RequestHits:
			q.hits = uint32(f.Number)
		case wire.RequestDescriptor:
			if err := q.readDescriptor(&r, f.Message); err != nil {
				return err
			}
		}
	}
	if r.Bad {
		return errMalformed
	}
	return q.check()
}

func (q *request) readDescriptor(r *wire.Reader, m wire.Message) error {
	if len(q.descriptors) == maxDescriptors {
		return errTooLarge
	}
	var d descriptor
	var unit uint64
	first := len(q.entries)
	for tag, f := range r.Fields(m) {
		switch tag {
		case wire.DescriptorEntry:
			if len(q.entries) == maxEntries {
				return errTooLarge
			}
			key, value := r.Entry(f.Message)
			q.entries = append(q.entries, tree.Entry{Key: key, Value: value})
		case wire.DescriptorLimit:
			d.hasLimit = true
			d.count = uint32(r.Find(f.Message, wire.LimitCount, uint64(d.count)))
			unit = r.Find(f.Message, wire.LimitUnit, unit)
		case wire.DescriptorHits:
			d.hasHits = true
			d.hits = r.Find(f.Message, wire.HitsValue, d.hits)
		case wire.DescriptorNegative:
			d.negative = f.Number != 0
		}
	}
	if unit <= uint64(tree.Week) {
		d.unit = tree.Unit(unit)
	}
	d.entries = q.entries[first:]
	q.descriptors = append(q.descriptors, d)
	return nil
}

func (q *request) check() error {
	switch {
	case q.domain == "":
		return errors.New("the request has no domain")
	case len(q.descriptors) == 0:
		return errors.New("the request has no descriptors")
	}
	for i := range q.descriptors {
		d := &q.descriptors[i]
		if d.hasLimit && !d.unit.Valid() {
			return fmt.Errorf("the limit of descriptor %d needs a unit: %s", i+1, tree.UnitChoices)
		}
	}
	return nil
}

// costOf returns what a descriptor asks for, or gives back.
func (q *request) costOf(d *descriptor) uint64 {
	if d.hasHits {
		return d.hits
	}
	return uint64(max(q.hits, 1))
}

// forget empties the request, and lets go of its message.
func (q *request) forget() {
	clear(q.descriptors)
	clear(q.entries)
	*q = request{descriptors: q.descriptors[:0], entries: q.entries[:0]}
}
