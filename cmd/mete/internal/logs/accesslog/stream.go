package accesslog

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"
)

// DefaultWindow is the memory in which requests wait to be put in order.
const DefaultWindow = 64 << 20

var errLate = errors.New("too far out of time order; later requests had been decided")

// Log is one log, plain or in gzip.
type Log struct {
	// Name is the path of the file, unless there is a Reader.
	Name   string
	Reader io.Reader
}

// Options are the settings of a [Stream].
type Options struct {
	// Headers names the headers to keep, for [Request.Header].
	Headers []string
	// Fields says where JSON lines have each field. See [CheckFields].
	Fields map[string]string
	// Zone is that of times which name none. The default is this machine's.
	Zone *time.Location
	// Window replaces [DefaultWindow].
	Window int
	// Progress, if set, is sent a copy of the logs' bytes as they are read, from
	// other goroutines. It is closed when the requests end.
	Progress io.WriteCloser
}

// Stream is the requests of some logs. Other goroutines parse them into sorted
// batches; the stream holds as many as fit its window, and merges those.
type Stream struct {
	ctx     context.Context
	stop    context.CancelFunc
	options Options
	names   []string
	reader  *reader
	reading bool // more batches may come

	held     batchHeap
	heldSize int
	now      int64 // the time of the last request yielded

	unreadable, late Faults
	err              error
}

// Open prepares to read logs. The caller must close the stream.
func Open(ctx context.Context, logs []Log, options Options) (*Stream, error) {
	options.Window = cmp.Or(options.Window, DefaultWindow)
	r, err := newReader(logs, options)
	if err != nil {
		return nil, err
	}
	s := &Stream{options: options, reader: r, reading: true}
	s.ctx, s.stop = context.WithCancel(ctx)
	for _, log := range logs {
		s.names = append(s.names, log.Name)
	}
	return s, nil
}

// All yields the requests in time order, ties in the order of their logs and
// lines. It reuses the Request, and can be ranged over once. When the context
// ends it reads no more, and yields only what it has already read.
func (s *Stream) All() iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		defer s.Close()
		r := &Request{headerNames: s.options.Headers, headers: make([]string, len(s.options.Headers))}
		s.reader.probe(s.ctx)
		for {
			for s.reading && s.heldSize < s.options.Window {
				s.receive()
			}
			if len(s.held) == 0 {
				return
			}
			s.pop(r)
			if !yield(r) {
				return
			}
		}
	}
}

// receive waits for one batch, or for the end of them.
func (s *Stream) receive() {
	b, err := s.reader.next(s.ctx)
	switch {
	case err == nil:
		s.hold(b)
		return
	case errors.Is(err, io.EOF), errors.Is(err, s.ctx.Err()):
		s.err = s.ctx.Err()
	default:
		s.err = err
		s.held = nil
	}
	s.reading = false
}

func (s *Stream) hold(b *batch) {
	s.unreadable.join(b.unreadable)
	s.dropLate(b)
	if len(b.turns) > 0 {
		heap.Push(&s.held, heldBatch{next: b.turns[0].unixMicro(), batch: b})
		s.heldSize += b.size
	}
}

// dropLate takes out the requests that are earlier than one already yielded.
func (s *Stream) dropLate(b *batch) {
	count, _ := slices.BinarySearch(b.turns, newTurn(s.now, 0))
	late := b.turns[:count]
	b.turns = b.turns[count:]
	slices.SortFunc(late, func(a, b turn) int { return cmp.Compare(a.index(), b.index()) })
	for _, t := range late {
		s.late.Add(s.names[b.log], b.records[t.index()].line, errLate)
	}
}

// pop moves the earliest request to r.
func (s *Stream) pop(r *Request) {
	b := s.held[0].batch
	b.get(b.turns[0], r)
	s.now = r.UnixMicro
	b.turns = b.turns[1:]
	if len(b.turns) == 0 {
		heap.Pop(&s.held)
		s.heldSize -= b.size
		return
	}
	s.held[0].next = b.turns[0].unixMicro()
	if s.held[0].next == s.now { // the batch is still the first
		return
	}
	heap.Fix(&s.held, 0)
	// A few requests that must wait long would otherwise fill the window.
	mustWait := s.held[0].batch != b
	mostlySpent := len(b.turns) <= len(b.records)/4
	if mustWait && mostlySpent && s.reading {
		s.heldSize -= b.size
		*b = b.remainder(len(r.headers))
		s.heldSize += b.size
	}
}

// Close stops the reading.
func (s *Stream) Close() {
	s.stop()
	if s.options.Progress != nil {
		_ = s.options.Progress.Close() // it is only a display
		s.options.Progress = nil
	}
}

// Err says why the requests ended early: a log could not be read or has no
// readable line, or the context ended.
func (s *Stream) Err() error { return s.err }

// Names returns the names of the logs.
func (s *Stream) Names() []string { return s.names }

// Unreadable returns the lines so far that are in no known format.
func (s *Stream) Unreadable() Faults { return s.unreadable }

// Late returns the lines so far that came too late to be put in order.
func (s *Stream) Late() Faults { return s.late }

// Notes returns a sentence for each log that was cut short, and one if a zone was assumed.
func (s *Stream) Notes() []string { return s.reader.notes }
