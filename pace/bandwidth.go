package pace

import (
	"cmp"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
)

// slack is how much lost time a stream can make up, after a timer that fired
// late or a slow peer.
const slack = 50 * time.Millisecond

// Bandwidth is so many bytes a second, which its readers and writers share
// evenly. It is safe for concurrent use, and needs no closing.
type Bandwidth struct {
	store *mete.Memory
	limit mete.Limit
	piece int // the most that moves in one turn

	mu      sync.Mutex
	largest turn // of the recent turns
}

type turn struct {
	by    *stream
	bytes int64
	until time.Time
}

var bandwidthKey = mete.NewLocalKey("bandwidth")

// NewBandwidth returns a limit of so many bytes a second.
func NewBandwidth(bytesPerSecond int64) (*Bandwidth, error) {
	bytesInSlack := bytesPerSecond / int64(time.Second/slack)
	limit := mete.TokenBucket(bytesPerSecond, time.Second).WithBurst(max(bytesInSlack, 1))
	if bytesPerSecond < 1 || limit.Err() != nil {
		return nil, invalid("a bandwidth is 1 to %d bytes a second, not %d", int64(mete.MaxUnits), bytesPerSecond)
	}
	store, err := mete.NewMemory(mete.WithMaxMemory(512 << 10))
	if err != nil {
		return nil, err
	}
	return &Bandwidth{store: store, limit: limit, piece: pieceFor(bytesPerSecond)}, nil
}

// pieceFor makes a turn last 4 ms, or up to 25 ms where that would make tiny packets.
func pieceFor(bytesPerSecond int64) int {
	const packet, most = 1024, 1 << 30
	in4ms := bytesPerSecond / 250
	in25ms := bytesPerSecond / 40
	piece := max(in4ms, min(in25ms, packet), 1)
	return int(min(piece, most))
}

// Reader returns r, held to the bandwidth. Once ctx ends, so do its waits, and
// Read returns ctx's error with any bytes that it had read.
func (b *Bandwidth) Reader(ctx context.Context, r io.Reader) io.Reader {
	return &reader{stream{Bandwidth: b, ctx: ctx}, r}
}

// Writer returns w, held to the bandwidth. A large Write reaches w in pieces.
// Once ctx ends, Write returns its error and the count written so far.
func (b *Bandwidth) Writer(ctx context.Context, w io.Writer) io.Writer {
	return &writer{stream{Bandwidth: b, ctx: ctx}, w}
}

// take charges n bytes, as debt if need be, and returns the wait for them.
func (b *Bandwidth) take(n int64, peek bool) mete.Decision {
	var d [1]mete.Decision
	charge := [1]mete.Charge{{Key: bandwidthKey, Limit: b.limit, Cost: n, MaxDelay: forever, Peek: peek}}
	_ = b.store.Take(context.Background(), charge[:], d[:]) // the limit is valid, n fits it, and one key has room
	return d[0]
}

func (b *Bandwidth) refund(n int64) {
	if n > 0 {
		var d [1]mete.Decision
		_ = b.store.Amend(context.Background(), []mete.Amendment{{Key: bandwidthKey, Limit: b.limit, Change: -n}}, d[:]) // as in take
	}
}

// stream is one reader's or writer's account.
type stream struct {
	*Bandwidth
	ctx     context.Context
	begun   atomic.Bool
	calls   atomic.Int64
	moved   atomic.Int64
	prepaid atomic.Int64
	lapse   *time.Timer // under mu
}

// begin empties a full bucket before the stream's first byte. The time before
// it began was not lost, and making it up would speed a short transfer.
func (s *stream) begin() error {
	hadBegun := s.begun.Swap(true)
	if !hadBegun {
		s.emptyIfFull()
	}
	return s.ctx.Err()
}

func (b *Bandwidth) emptyIfFull() {
	b.mu.Lock()
	defer b.mu.Unlock()
	full := b.limit.Capacity()
	if b.take(0, true).Remaining == full {
		b.take(full, false)
	}
}

// pay charges n bytes and waits for their turn. They stay charged if it fails.
func (s *stream) pay(n int64) error {
	s.calls.Add(1)
	s.moved.Add(n)
	prepaid := s.prepaid.Swap(0)
	if prepaid >= n {
		s.prepaid.Add(prepaid - n)
		return nil
	}
	wait, ahead := s.book(n - prepaid)
	if err := sleep(s.ctx, wait); err != nil {
		s.refund(ahead)
		return err
	}
	if ahead > 0 {
		s.prepaid.Add(ahead)
		s.lapseAfter(slack)
	}
	return nil
}

// A stream pays ahead only after so many calls, and at most this part of what it has moved.
const (
	callsToTrust = 16
	partAhead    = 8
)

// book charges a turn of n bytes, and returns the wait for it.
//
// Turns go round, so a stream with a small buffer would get a small share. It
// pays ahead to match the largest turn, as far as its past suggests it will use.
func (s *stream) book(n int64) (wait time.Duration, ahead int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	isLargest := n >= s.largest.bytes || s.largest.by == s || now.After(s.largest.until)
	if !isLargest && s.calls.Load() > callsToTrust {
		ahead = min(s.largest.bytes-n, s.moved.Load()/partAhead)
	}
	wait = s.take(n+ahead, false).Delay
	if isLargest {
		s.largest = turn{by: s, bytes: n, until: now.Add(wait + slack)}
	}
	return wait, ahead
}

// lapseAfter gives back what is still prepaid after d.
func (s *stream) lapseAfter(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lapse == nil {
		s.lapse = time.AfterFunc(d, func() { s.refund(s.prepaid.Swap(0)) })
	}
	s.lapse.Reset(d)
}

type reader struct {
	stream
	r io.Reader
}

// Read pays afterwards, since only then is the count known.
func (r *reader) Read(p []byte) (int, error) {
	if err := r.begin(); err != nil {
		return 0, err
	}
	n, err := r.r.Read(p[:min(len(p), r.piece)])
	if n > 0 {
		waitErr := r.pay(int64(n))
		err = cmp.Or(err, waitErr)
	}
	return n, err
}

type writer struct {
	stream
	w io.Writer
}

// Write makes an empty write too, as the writer beneath may act on one.
func (w *writer) Write(p []byte) (int, error) {
	written := 0
	for {
		rest := p[written:]
		n, err := w.writePiece(rest[:min(len(rest), w.piece)])
		written += n
		if err != nil || written == len(p) {
			return written, err
		}
	}
}

// writePiece pays first, and gets back what was not written.
func (w *writer) writePiece(piece []byte) (int, error) {
	if err := w.begin(); err != nil {
		return 0, err
	}
	if err := w.pay(int64(len(piece))); err != nil {
		w.refund(int64(len(piece)))
		return 0, err
	}
	n, err := w.w.Write(piece)
	w.refund(int64(len(piece) - n))
	if err == nil && n < len(piece) {
		return n, io.ErrShortWrite
	}
	return n, err
}
