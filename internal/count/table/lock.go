package table

import (
	"sync"
	"sync/atomic"
)

// patience is how often a caller looks whether a chore has ended. It comes to
// a few hundred microseconds, which is about the longest chore.
const patience = 1 << 19

// lock is a mutex whose waiters stay awake through a chore, such as a copy or a
// rebuild. One that slept would be queued behind the goroutine that woke it, and
// lose milliseconds to a chore that took microseconds.
type lock struct {
	mu  sync.Mutex
	now int64 // see [Shard.Clamp]
	// Every call writes the fields above. On a cache line of their own, they do
	// not take from other cores what those only read.
	_     [48]byte
	chore atomic.Bool // a hint: only mu guards anything
}

// Lock locks the shard.
func (l *lock) Lock() {
	if l.chore.Load() {
		l.awaitChore()
	}
	l.mu.Lock()
}

// Unlock unlocks the shard.
func (l *lock) Unlock() { l.mu.Unlock() }

func (l *lock) awaitChore() {
	for range patience {
		if !l.chore.Load() {
			return
		}
	}
	l.endChore() // its goroutine may need this core, so later callers sleep at once
}

// beginChore is for the lock's holder.
func (l *lock) beginChore() { l.chore.Store(true) }

func (l *lock) endChore() { l.chore.Store(false) }
