package mete

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete/internal/count/algo"
)

// Limiter is one budget in this process. It is safe for concurrent use, starts
// no goroutine and needs no closing.
type Limiter struct {
	clock clock
	// Until this time Allow is known to be false, so a flood needs no lock.
	shutUntil atomic.Int64
	packed    atomic.Pointer[packedBucket]
	_         [64]byte // keeps what is only read off the cache line that is written

	mu    sync.Mutex
	state algo.State // out of date while it is packed; see lock
	limit Limit
}

// packedBucket holds a bucket's state from one call of Allow to the next. Each
// packing has a word of its own, so a late caller cannot misread one.
type packedBucket struct {
	algo.Packing
	_    [64]byte
	word atomic.Uint64 // 0 while the state is under the lock
}

// New returns a limiter for the limit.
func New(limit Limit, opts ...Option) (*Limiter, error) {
	c, err := configure(opts)
	if err != nil {
		return nil, err
	}
	if err := checkRate(&limit); err != nil {
		return nil, err
	}
	return &Limiter{clock: newClock(c.now), limit: limit}, nil
}

// Allow charges one unit and reports true if the caller may go now. It is
// never true with a delay.
func (l *Limiter) Allow() bool {
	now := l.clock.now()
	if now < l.shutUntil.Load() {
		return false
	}
	if p := l.packed.Load(); p != nil {
		for word := p.word.Load(); word != 0; word = p.word.Load() {
			next := p.Step(word, now)
			if next == 0 {
				break
			}
			if p.word.CompareAndSwap(word, next) {
				return true
			}
		}
	}
	l.lock()
	now = max(now, l.state.At)
	h, outcome := l.limit.spec.Step(l.state.Head, now)
	ok := outcome == algo.Allowed && l.state.IsHead()
	if ok {
		l.state.Head = h
		l.pack()
	} else {
		ok = l.allow(now)
	}
	l.mu.Unlock()
	return ok
}

// lock takes the lock, and the state out of its word.
func (l *Limiter) lock() {
	l.mu.Lock()
	if p := l.packed.Load(); p != nil && p.word.Load() != 0 {
		l.state.Head = p.Unpack(p.word.Swap(0))
	}
}

// pack puts a state that has just been charged in a word, if it fits in one.
func (l *Limiter) pack() {
	p := l.packed.Load()
	if p == nil || !p.Covers(l.state.At) {
		packing, ok := l.limit.spec.Packing(l.state.At)
		if !ok {
			return
		}
		p = &packedBucket{Packing: packing}
		l.packed.Store(p)
	}
	p.word.Store(p.Pack(l.state.Head))
}

func (l *Limiter) allow(now int64) bool {
	s, spec := l.advanced(now), &l.limit.spec
	if !spec.Passes(&s) {
		_, retry := spec.Judge(&s, 1, 0)
		l.shutUntil.Store(now + retry)
		return false
	}
	spec.Charge(&s, 1)
	l.state = s
	return true
}

// Take charges the cost if it is admitted. Under a leaky bucket the caller
// then sleeps for [Decision.Delay]. The only error is a cost out of range.
func (l *Limiter) Take(cost int64) (Decision, error) {
	d, _, err := l.take(cost, 0, false)
	return d, err
}

// Peek returns the decision that Take would, and charges nothing.
func (l *Limiter) Peek(cost int64) (Decision, error) {
	d, _, err := l.take(cost, 0, true)
	return d, err
}

// Wait blocks until the cost is admitted. It fails at once with [ErrNever] or
// [ErrDeadline] if waiting cannot help, and with the context's error if that
// ends first. Buckets serve waiters in the order they came, however many there
// are, and a waiter keeps its turn if the limit changes.
func (l *Limiter) Wait(ctx context.Context, cost int64) error {
	var shape uint64
	return wait(ctx, func(maxDelay time.Duration) (d Decision, err error) {
		d, shape, err = l.take(cost, maxDelay, false)
		return d, err
	}, func(turn Decision) {
		l.cancel(cost, turn.Receipt, shape)
	})
}

// cancel gives back a turn that was taken under a limit of that shape.
func (l *Limiter) cancel(cost, receipt int64, shape uint64) {
	l.lock()
	defer l.mu.Unlock()
	spec := &l.limit.spec
	if l.limit.shape != shape || spec.Count == 0 {
		return
	}
	s := l.advanced(l.clock.now())
	refunded := spec.Refund(&s, cost, receipt, true)
	if refunded > 0 {
		l.state = s
		l.shutUntil.Store(0)
	}
}

// Limit returns the limit in force.
func (l *Limiter) Limit() Limit {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.limit
}

// SetLimit changes the limit and keeps the usage, so a raise helps at once and
// gives no fresh burst. Another algorithm, or a window with other boundaries,
// starts afresh.
func (l *Limiter) SetLimit(limit Limit) error {
	if err := checkRate(&limit); err != nil {
		return err
	}
	l.lock()
	defer l.mu.Unlock()
	if limit.shape != l.limit.shape {
		l.state = algo.State{At: l.state.At}
	}
	l.limit = limit
	l.packed.Store(nil)
	l.shutUntil.Store(0)
	return nil
}

// take also returns the shape of the limit that decided.
func (l *Limiter) take(cost int64, maxDelay time.Duration, peek bool) (d Decision, shape uint64, err error) {
	now := l.clock.now()
	l.lock()
	defer l.mu.Unlock()
	if err := checkCost(&l.limit, cost); err != nil {
		return d, 0, err
	}
	s, spec := l.advanced(now), &l.limit.spec
	d.judge(spec, &s, cost, maxDelay)
	if d.Outcome == Allowed && cost > 0 && !peek {
		d.Receipt = spec.Charge(&s, cost)
		l.state = s
	}
	d.report(spec, &s)
	return d, l.limit.shape, nil
}

// advanced returns a copy of the state as of now, or of the last charge if the
// reading is older than that.
func (l *Limiter) advanced(now int64) algo.State {
	s := l.state
	l.limit.spec.Advance(&s, max(now, s.At), l.clock.start)
	return s
}
