package accesslog

import (
	"slices"
	"unsafe"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
)

// A packer makes batches, reusing its own memory.
type packer struct {
	turns     []turn
	records   []record
	text      []byte
	bounds    []uint32
	takes     []*wire.Take
	takeBytes int
}

// begin starts a request, whose strings must follow.
func (p *packer) begin(unixMicro int64, rec record, take *wire.Take) {
	if len(p.records) == 0 {
		p.bounds = append(p.bounds, 0)
	}
	if take != nil {
		for len(p.takes) < len(p.records) {
			p.takes = append(p.takes, nil)
		}
		p.takes = append(p.takes, take)
		p.takeBytes += int(unsafe.Sizeof(*take)) + bytesOf(take.Attributes) + int(rec.takeSize)
	}
	p.turns = append(p.turns, newTurn(unixMicro, len(p.records)))
	p.records = append(p.records, rec)
}

func (p *packer) endString() { p.bounds = append(p.bounds, uint32(len(p.text))) }

func (p *packer) add(line int, e *entry) {
	rec := record{line: line, duration: e.duration, status: int16(e.status), has: e.has, takeSize: int32(e.takeSize)}
	p.begin(e.unixMicro, rec, e.take)
	for _, s := range [ownStrings][]byte{e.client, e.method, e.target, e.host} {
		p.text = append(p.text, s...)
		p.endString()
	}
	for i := range e.headers {
		if h := &e.headers[i]; h.logged {
			p.text = append(p.text, loggedMark...)
			p.text = append(p.text, h.value...)
		}
		p.endString()
	}
}

// finish returns the requests so far as a batch, and empties the packer.
func (p *packer) finish(log int) *batch {
	slices.Sort(p.turns)
	b := &batch{
		log:     log,
		turns:   slices.Clone(p.turns),
		records: slices.Clone(p.records),
		text:    string(p.text),
		bounds:  slices.Clone(p.bounds),
		takes:   slices.Clone(p.takes),
	}
	b.size = int(unsafe.Sizeof(*b)) + bytesOf(b.turns) + bytesOf(b.records) +
		len(b.text) + bytesOf(b.bounds) + bytesOf(b.takes) + p.takeBytes
	clear(p.takes)
	*p = packer{turns: p.turns[:0], records: p.records[:0], text: p.text[:0], bounds: p.bounds[:0], takes: p.takes[:0]}
	return b
}

// bytesOf returns the size of a slice's array.
func bytesOf[T any](s []T) int {
	var element T
	return cap(s) * int(unsafe.Sizeof(element))
}
