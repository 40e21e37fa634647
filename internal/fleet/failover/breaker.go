package failover

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
)

// One failure may be a lost packet or a restart of a connection.
const failuresToOpen = 3

// breaker spares callers the wait for a shard that keeps failing. While it is
// open no caller's request goes there; only a probe does, and closes it.
type breaker struct {
	outage   atomic.Pointer[outage] // nil while closed
	failures atomic.Int32
	used     atomic.Bool // a call has gone through, so the shard exists

	mu          sync.Mutex
	lastFailure time.Time
}

// outage is the error of every call that an open breaker stops.
type outage struct {
	cause error
	key   mete.Key // of the shard, to probe beside
	since time.Time
}

func (o *outage) Error() string   { return "the store is down: " + o.cause.Error() }
func (o *outage) Unwrap() []error { return []error{ErrNotRun, o.cause} }

func (b *breaker) succeeded() {
	if b.failures.Load() != 0 { // a read keeps the cache line shared
		b.failures.Store(0)
	}
	if !b.used.Load() {
		b.used.Store(true)
	}
}

// failed notes a call that began at start. Calls that overlap fail for one
// reason, as those of a batch do, and count once.
func (s *Store) failed(b *breaker, key mete.Key, start time.Time, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if start.Before(b.lastFailure) {
		return
	}
	b.lastFailure = time.Now()
	failures := b.failures.Add(1)
	if failures < failuresToOpen {
		return
	}
	opened := b.outage.CompareAndSwap(nil, &outage{cause: err, key: key, since: b.lastFailure})
	if opened {
		s.Log.Warn("the store is down; each limit's failure policy decides", "cause", err, "nodes", s.Nodes())
	}
}

func (s *Store) recovered(b *breaker) {
	b.succeeded()
	o := b.outage.Swap(nil)
	if o != nil {
		s.Log.Info("the store is back", "after", time.Since(o.since).Round(time.Millisecond))
	}
}
