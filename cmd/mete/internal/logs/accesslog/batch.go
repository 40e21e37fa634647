package accesslog

import (
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
)

// A turn is a request's time above its index in a batch, so that sorting plain
// numbers orders by time and then by line. Times before 2200 take 53 bits.
type turn uint64

const (
	indexBits = 11
	maxBatch  = 512
)

func newTurn(unixMicro int64, index int) turn { return turn(unixMicro)<<indexBits | turn(index) }

func (t turn) unixMicro() int64 { return int64(t >> indexBits) }
func (t turn) index() int       { return int(t & (1<<indexBits - 1)) }

// A batch is the requests of some neighbouring lines. It is nearly free of
// pointers, so that holding many costs the garbage collector little.
type batch struct {
	log     int
	turns   []turn // those still to come, sorted
	records []record
	text    string       // every record's strings, end to end
	bounds  []uint32     // string i is text[bounds[i]:bounds[i+1]]
	takes   []*wire.Take // by record, up to the last that has one
	size    int          // bytes of memory

	zoneAssumed bool // some times were read in Options.Zone
	unreadable  Faults
	fault       error // why the first line that was not a request could not be read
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
	rec := &b.records[i]
	r.Log = b.log
	r.Line = rec.line
	r.UnixMicro = t.unixMicro()
	r.Duration = rec.duration
	r.Status = int(rec.status)
	r.Has = rec.has
	r.Take = b.take(i)

	first := i * (ownStrings + len(r.headers))
	r.Client = b.stringAt(first)
	r.Method = b.stringAt(first + 1)
	r.Target = b.stringAt(first + 2)
	r.Host = b.stringAt(first + 3)
	for h := range r.headers {
		r.headers[h] = b.stringAt(first + ownStrings + h)
	}
}

func (b *batch) stringAt(i int) string { return b.text[b.bounds[i]:b.bounds[i+1]] }

// take returns a record's take, or nil if it is an HTTP request.
func (b *batch) take(i int) *wire.Take {
	if i >= len(b.takes) {
		return nil
	}
	return b.takes[i]
}

// remainder copies the requests still to come, to free the memory of the rest.
func (b *batch) remainder(headers int) batch {
	var rest packer
	stride := ownStrings + headers
	for _, t := range b.turns {
		i := t.index()
		rest.begin(t.unixMicro(), b.records[i], b.take(i))
		for j := range stride {
			rest.text = append(rest.text, b.stringAt(i*stride+j)...)
			rest.endString()
		}
	}
	return *rest.finish(b.log)
}
