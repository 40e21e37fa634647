package redisstore_test

import (
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

// These tests measure the whole process, so they do not run in parallel.

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestGoroutinesAndMemoryStayFlatWhileRedisHangs(t *testing.T) {
	server := redistest.Start(t)
	store := storeAt(t, server.URL, redisstore.WithTimeout(100*time.Millisecond))
	p := newProbe(t, store, "a", lasting(mete.AlgFixedWindow, 1e9))
	p.expectLeft(1e9)
	idle := runtime.NumGoroutine()
	server.Pause()

	// Calls keep coming, whether or not earlier ones have been answered.
	offer := func(calls int) {
		var callers sync.WaitGroup
		for i := range calls {
			p := p.under(mete.FailLocal)
			p.lease = i%2 == 0
			callers.Go(func() {
				if d, err := p.take(1); err != nil || !d.Allowed() || !d.Degraded {
					t.Errorf("got %+v, %v", d, err)
				}
			})
			if i%20 == 0 {
				time.Sleep(time.Millisecond)
			}
		}
		callers.Wait()
	}
	redistest.Await(t, "the breaker to open", func() bool {
		offer(1000)
		return store.Down()
	})
	offer(1000)
	before := liveHeap()
	offer(20_000)
	if grown := liveHeap() - before; grown > 1<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	redistest.Await(t, "goroutines to end", func() bool { return runtime.NumGoroutine() <= idle+4 })
	server.Resume()
	p.left()
}

func TestCloseUnderLoadLeavesNoGoroutine(t *testing.T) {
	for _, state := range []string{"well", "hung", "dead"} {
		t.Run(state, func(t *testing.T) {
			server := redistest.Start(t)
			before := runtime.NumGoroutine()
			store, err := redisstore.Open(server.URL, unlogged)
			if err != nil {
				t.Fatal(err)
			}
			var calls atomic.Int64
			awaitCalls := func() {
				from := calls.Load()
				redistest.Await(t, "calls", func() bool { return calls.Load() > from+200 })
			}
			underLoad(func() {
				n := calls.Add(1)
				p := newProbe(t, store, strconv.FormatInt(n%2, 10), lasting(mete.AlgFixedWindow, 1e9)).under(mete.FailLocal)
				p.lease = n%2 == 0
				if d, err := p.take(1); err != nil || !d.Allowed() {
					t.Errorf("got %+v, %v", d, err)
				}
			}, func() {
				awaitCalls()
				switch state {
				case "hung":
					server.Pause()
				case "dead":
					server.Kill()
				}
				var closers sync.WaitGroup
				for range 2 {
					closers.Go(func() {
						if err := store.Close(); err != nil {
							t.Error(err)
						}
					})
				}
				closers.Wait()
				awaitCalls()
			})
			redistest.Await(t, "goroutines to end", func() bool { return runtime.NumGoroutine() <= before })
			runtime.KeepAlive(store)
		})
	}
}
