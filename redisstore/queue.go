package redisstore

import (
	"slices"
	"sync"
)

const (
	// A full queue is about as much as Redis decides in 50 ms. Beyond it a call
	// fails at once.
	queueLength = 1 << 14
	// Past this many calls, a batch takes only half of those that are under way,
	// so that Redis runs one half while the other's callers run here.
	smallBatch = 32
)

// queue holds a lane's calls until a sender takes them.
type queue struct {
	mu         sync.Mutex
	waiting    []*call
	inFlight   int  // calls that have been taken, and not answered
	idle       int  // senders that wait on wake
	leftBehind bool // the last batch left calls behind
	wake       chan struct{}
}

// due reports whether the calls that wait are worth a batch. A round trip costs
// as much as ten decisions, so a few stragglers behind a large batch wait until
// they are half as many, or it is over.
func (q *queue) due() bool {
	if q.leftBehind {
		return true
	}
	return len(q.waiting) > 0 && 2*len(q.waiting) >= q.inFlight
}

// unlock also wakes a sender if there is work for it.
func (q *queue) unlock() {
	wanted := q.idle > 0 && q.due()
	if wanted {
		q.idle--
	}
	q.mu.Unlock()
	if wanted {
		q.wake <- struct{}{}
	}
}

// push reports false if the queue is full.
func (q *queue) push(c *call) bool {
	q.mu.Lock()
	defer q.unlock()
	if len(q.waiting) >= queueLength {
		return false
	}
	q.waiting = append(q.waiting, c)
	return true
}

// take appends the next batch. If there is none, the sender must wait on wake.
func (q *queue) take(batch []*call) []*call {
	q.mu.Lock()
	defer q.unlock()
	seen := 0 // calls that leave the queue, whether taken or given up
	if q.due() {
		mostCalls := max(smallBatch, (len(q.waiting)+q.inFlight+1)/2)
		operations := 0
		for seen < len(q.waiting) && len(batch) < mostCalls && operations < batchOperations {
			c := q.waiting[seen]
			seen++
			stillWanted := c.claim()
			if stillWanted {
				batch = append(batch, c)
				operations += len(c.operations)
			}
		}
	}
	q.waiting = slices.Delete(q.waiting, 0, seen)
	q.inFlight += len(batch)
	q.leftBehind = seen > 0 && len(q.waiting) > 0
	if len(batch) == 0 {
		q.idle++
	}
	return batch
}

// landed notes that a batch is over, and returns how many calls are waiting.
func (q *queue) landed(calls int) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inFlight -= calls
	return len(q.waiting)
}
