package accesslog

import (
	"slices"
	"time"
	"unsafe"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
)

// A turn is a request's time above its index in a batch, so that sorting plain
// numbers orders by time and then by line. Times before 2200 take 53 bits.
type turn uint64

const (
	indexBits = 11
	maxBatch  = 512
)

func (t turn) unixMicro() int64 { return int64(t >> indexBits) }
func (t turn) index() int       { return int(t & (1<<indexBits - 1)) }

// A batch is the requests of some neighbouring lines. It is nearly free of
// pointers, so that holding many costs the garbage collector little.
type batch struct {
	log     int
	turns   []turn // those still to come, sorted
	records []record
	text    string
	bounds  []uint32     // in text, of each record's strings
	takes   []*wire.Take // up to the last record that has one
	size    int          // in memory

	unreadable Faults
	note       string
	err        error
}

type record struct {
	line     int
	duration time.Duration
	status   int16
	has      Fields
	takeSize int32
}

// ownStrings is the number of a request's strings, headers apart.
const ownStrings = 4

// get fills r, whose headers are as many as the batch's.
func (b *batch) get(t turn, r *Request) {
	i := t.index()
	rec, at := &b.records[i], b.bounds[i*(ownStrings+len(r.headers)):]
	r.Log, r.Line, r.UnixMicro, r.Duration = b.log, rec.line, t.unixMicro(), rec.duration
	r.Status, r.Has, r.Take = int(rec.status), rec.has, nil
	if i < len(b.takes) {
		r.Take = b.takes[i]
	}
	r.Client, r.Method, r.Target, r.Host = b.text[at[0]:at[1]], b.text[at[1]:at[2]], b.text[at[2]:at[3]], b.text[at[3]:at[4]]
	for h := range r.headers {
		r.headers[h] = b.text[at[ownStrings+h]:at[ownStrings+h+1]]
	}
}

// remainder copies the requests still to come, to free the memory of the rest.
func (b *batch) remainder(headers int) batch {
	var rest packer
	stride := ownStrings + headers
	for _, t := range b.turns {
		i := t.index()
		var take *wire.Take
		if i < len(b.takes) {
			take = b.takes[i]
		}
		rest.begin(t.unixMicro(), b.records[i], take)
		for j := i * stride; j < (i+1)*stride; j++ {
			rest.text = append(rest.text, b.text[b.bounds[j]:b.bounds[j+1]]...)
			rest.cut()
		}
	}
	return *rest.finish(b.log)
}

// A packer makes batches, reusing its own memory.
type packer struct {
	turns     []turn
	records   []record
	text      []byte
	bounds    []uint32
	takes     []*wire.Take
	takeBytes int
}

func (p *packer) begin(unixMicro int64, rec record, take *wire.Take) {
	if len(p.records) == 0 {
		p.cut()
	}
	if take != nil {
		p.takes = append(append(p.takes, make([]*wire.Take, len(p.records)-len(p.takes))...), take)
		p.takeBytes += int(unsafe.Sizeof(*take)) + int(unsafe.Sizeof(wire.Attribute{}))*cap(take.Attributes) + int(rec.takeSize)
	}
	p.turns = append(p.turns, turn(unixMicro)<<indexBits|turn(len(p.records)))
	p.records = append(p.records, rec)
}

// cut ends a string.
func (p *packer) cut() { p.bounds = append(p.bounds, uint32(len(p.text))) }

func (p *packer) add(line int, e *entry) {
	p.begin(e.unixMicro, record{line, e.duration, int16(e.status), e.has, int32(e.takeSize)}, e.take)
	for _, s := range [ownStrings][]byte{e.client, e.method, e.target, e.host} {
		p.text = append(p.text, s...)
		p.cut()
	}
	for i := range e.headers {
		if h := &e.headers[i]; h.logged {
			p.text = append(append(p.text, ':'), h.value...)
		}
		p.cut()
	}
}

func (p *packer) finish(log int) *batch {
	slices.Sort(p.turns)
	b := &batch{log: log, turns: slices.Clone(p.turns), records: slices.Clone(p.records),
		text: string(p.text), bounds: slices.Clone(p.bounds), takes: slices.Clone(p.takes)}
	b.size = int(unsafe.Sizeof(*b)) + 8*cap(b.turns) + int(unsafe.Sizeof(record{}))*cap(b.records) +
		len(b.text) + 4*cap(b.bounds) + 8*cap(b.takes) + p.takeBytes
	clear(p.takes)
	*p = packer{turns: p.turns[:0], records: p.records[:0], text: p.text[:0], bounds: p.bounds[:0], takes: p.takes[:0]}
	return b
}
