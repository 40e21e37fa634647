package engine

import (
	"hash/maphash"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// Thresholds become events in four steps, of which a request does only the first:
//
//	threshold.go  a decision shows that a key may have reached one
//	watch.go      the key's settled usage is read, until that is certain (estimate.go)
//	claim.go      the store picks the one node that tells of it
//	event.go      that node logs it, and calls the handlers

const (
	// maxWatches bounds the keys that a node remembers. One that was forgotten is
	// looked at again on its next request, and the store still has its claims.
	maxWatches = 100_000
	// maxLooks bounds the watches that are at the store at once.
	maxLooks = 16
	// closingTime bounds the last looks of an engine that is closing.
	closingTime = 3 * time.Second
)

// A notifier is what an engine knows of the keys that are near a threshold.
type notifier struct {
	watches sync.Map // from the key of a state to its *watch
	// recent has some of those by hash, to save a busy key most of a lookup.
	recent [1024]atomic.Pointer[watch]
	turns  chan struct{}
	closed atomic.Bool

	mu        sync.Mutex
	count     int // of watches
	lastSweep time.Time
	handlers  []func(Event)

	announcing sync.Mutex
}

// unitsAt returns the least usage that is so many percent of total. Nothing is
// reached by no usage.
func unitsAt(percent int, total int64) int64 { return max((total*int64(percent)+99)/100, 1) }

func totalOf(d *mete.Decision) int64 { return d.Limit + d.Granted }

func isFromStore(d *mete.Decision) bool { return d.Counted() && !d.Degraded }

func reachesAny(rule *policy.Rule, d *mete.Decision) bool {
	return d.Used >= unitsAt(rule.Notify[0], totalOf(d)) && isFromStore(d)
}

// notifies reports whether the entry's thresholds matter. Those of a replay do not.
func (e *entry) notifies() bool {
	if len(e.rule.Notify) == 0 {
		return false
	}
	isQuota := e.role == asRule && e.Limit.Calendar() != 0
	return isQuota && !e.request.Peek && !e.request.engine.filesOnly
}

// noteThresholds hands the keys that may have reached a threshold to the background.
func (b *bill) noteThresholds() {
	for i := range b.entries {
		if e := &b.entries[i]; e.notifies() {
			b.engine.noteThreshold(e)
		}
	}
}

func (e *Engine) noteThreshold(charged *entry) {
	d := &charged.Decision
	refused := !d.Allowed() && isFromStore(d) && !charged.Shadow
	reached := reachesAny(charged.rule, d)
	// A settlement on another node, a lapse or a write-back tells this node nothing,
	// and only this node knows the attributes.
	mayGrowUnseen := d.Basis == mete.FromShare || charged.isEstimate()
	if !reached && !refused && !mayGrowUnseen {
		return
	}

	w := e.notifier.find(charged.Key.Under(charged.Limit))
	isNews := (reached || refused) && (w == nil || !w.hasTold(charged, refused))
	if !isNews && !mayGrowUnseen {
		return
	}
	if w == nil {
		w = e.startWatch(charged)
	}
	if w != nil {
		w.note(charged, isNews, refused)
	}
}

// lookAgain is for a change to a key's usage or total by a call that has no attributes.
func (e *Engine) lookAgain(key mete.Key, limit *mete.Limit, d *mete.Decision) {
	if limit.Calendar() == 0 {
		return
	}
	w := e.notifier.find(key.Under(*limit))
	if w == nil {
		return
	}
	if told := w.told.Load(); told != nil && told.covers(d) && e.now().UnixMicro() < told.end {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.target.rule != nil && reachesAny(w.target.rule, d) {
		w.lookIn(0)
	}
}

// A summary says which decisions need no look, because all that they reach is claimed.
type summary struct {
	end, total int64
	percents   []int
	next       int64 // the least usage that reaches anything else
	refusal    bool  // whether a refusal would be news
}

func (s *summary) covers(d *mete.Decision) bool { return s.total == totalOf(d) && d.Used < s.next }

// nothingLeft is a summary's next, once every threshold is claimed.
const nothingLeft = math.MaxInt64

func (n *notifier) find(state mete.Key) *watch {
	slot := n.recentSlot(state)
	if w := slot.Load(); w != nil && w.state == state && !w.forgotten.Load() {
		return w
	}
	found, ok := n.watches.Load(state)
	if !ok {
		return nil
	}
	slot.Store(found.(*watch))
	return found.(*watch)
}

var recentSeed = maphash.MakeSeed()

func (n *notifier) recentSlot(state mete.Key) *atomic.Pointer[watch] {
	return &n.recent[maphash.Comparable(recentSeed, state)%uint64(len(n.recent))]
}

// startWatch returns nil if there is no room.
func (e *Engine) startWatch(charged *entry) *watch {
	n := &e.notifier
	shown := Applied{Key: charged.Key, request: charged.request, rule: charged.rule}
	w := &watch{engine: e, key: charged.Key, state: charged.Key.Under(charged.Limit), shown: shown.ShownKey()}

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.count >= maxWatches {
		n.sweepSoon()
		e.warnings.Warn("too many keys are watched: some events wait for their key's next request", charged.rule.Name)
		return nil
	}
	if n.count >= maxWatches*3/4 {
		n.sweepSoon()
	}
	earlier, found := n.watches.LoadOrStore(w.state, w)
	if !found {
		n.count++
	}
	return earlier.(*watch)
}

// sweepSoon starts a sweep, at most once a second. n.mu is held.
func (n *notifier) sweepSoon() {
	if time.Since(n.lastSweep) >= time.Second {
		n.lastSweep = time.Now()
		go n.sweep()
	}
}

// sweep forgets idle watches, until half of the room is free.
func (n *notifier) sweep() {
	for state, found := range n.watches.Range {
		w := found.(*watch)
		removed := w.isIdle() && n.watches.CompareAndDelete(state, w)
		if !removed {
			continue
		}
		w.forgotten.Store(true)
		n.mu.Lock()
		n.count--
		enough := n.count <= maxWatches/2
		n.mu.Unlock()
		if enough {
			return
		}
	}
}

// closeNotifier gives each watch that is waiting a last look, and starts no more.
func (e *Engine) closeNotifier() {
	n := &e.notifier
	wasClosed := n.closed.Swap(true)
	if wasClosed {
		return
	}
	deadline := time.Now().Add(closingTime)
	var all sync.WaitGroup
	for _, found := range n.watches.Range {
		if w := found.(*watch); !w.isIdle() {
			all.Go(func() { w.lastLook(deadline) })
		}
	}
	all.Wait()
}
