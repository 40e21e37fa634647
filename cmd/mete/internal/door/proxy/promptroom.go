package proxy

import (
	"sync"

	"github.com/mete/mete"
)

const (
	// promptRoomBytes bounds all the prompts in memory. Large ones may fill only three
	// quarters of it, so that a few of them cannot keep ordinary calls out.
	promptRoomBytes  = 256 << 20
	largePromptBytes = 1 << 20
)

// A promptRoom counts the memory that prompts take. A sender gets more only while it
// holds less than is free, so one that stalls its uploads stops at about half.
type promptRoom struct {
	size int64

	mu   sync.Mutex
	used int64
	held map[mete.Key]int64 // by sender, for those that hold any
}

func (room *promptRoom) take(sender mete.Key, n int64) bool {
	limit := room.size
	if n > largePromptBytes {
		limit -= room.size / 4
	}
	room.mu.Lock()
	defer room.mu.Unlock()
	hasItsShare := room.held[sender] >= room.size-room.used
	if hasItsShare || room.used+n > limit {
		return false
	}
	room.used += n
	room.held[sender] += n
	return true
}

func (room *promptRoom) give(sender mete.Key, n int64) {
	if n == 0 {
		return
	}
	room.mu.Lock()
	defer room.mu.Unlock()
	room.used -= n
	room.held[sender] -= n
	if room.held[sender] == 0 {
		delete(room.held, sender)
	}
}
