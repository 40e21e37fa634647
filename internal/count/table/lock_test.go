package table

import (
	"runtime"
	"sync"
	"testing"
	"unsafe"
)

func TestCallersWaitOutAChoreLongerThanTheirPatience(t *testing.T) {
	var l lock
	var callers sync.WaitGroup
	const each = 8
	served := 0
	l.Lock()
	l.beginChore()
	for range each {
		callers.Go(func() {
			l.Lock()
			defer l.Unlock()
			served++
		})
	}
	for l.chore.Load() { // until a caller gives up
		runtime.Gosched()
	}
	if served != 0 {
		t.Errorf("%d callers got a lock that was held", served)
	}
	l.Unlock()
	callers.Wait()
	if served != each {
		t.Errorf("%d of %d callers were served", served, each)
	}
}

func TestCopyingGrowingAndSweepingAreChores(t *testing.T) {
	var shard *Shard[int64, []byte]
	var inChore []bool
	note := func() { inChore = append(inChore, shard.chore.Load()) }
	table := New[int64](100<<10, func(*[]byte) int64 { note(); return 0 })
	shard = table.Shard(0)
	check := func(work string, do func()) {
		t.Helper()
		inChore = nil
		do()
		if len(inChore) == 0 || !inChore[0] || shard.chore.Load() {
			t.Errorf("%s: a chore is marked %v during it, and %v after", work, inChore, shard.chore.Load())
		}
	}
	check("growing", func() {
		for i := range uint64(10) {
			shard.Wide.Put(table.Hash(ID{i, 1}), 1).Expiry = 100
		}
	})
	check("copying", func() {
		for part := range table.Parts() {
			table.Each(part, 1, nil, func(ID, Room, *Slot[[]byte]) { note() })
		}
	})
	check("sweeping", func() { table.Sweep(200) })
}

func TestShardsFillWholeCacheLines(t *testing.T) {
	size := unsafe.Sizeof(Shard[int64, []byte]{})
	if is64Bit := unsafe.Sizeof(uintptr(0)) == 8; is64Bit && size%64 != 0 {
		t.Errorf("a shard has %d bytes", size)
	}
}
