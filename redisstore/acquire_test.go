package redisstore_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

func slotsAt(t *testing.T, url string, n int64, opts ...redisstore.Option) *mete.Shared {
	t.Helper()
	return slotsIn(t, storeAt(t, url, opts...), n)
}

func slotsIn(t *testing.T, store mete.Store, n int64) *mete.Shared {
	t.Helper()
	s, err := mete.NewShared(store, "jobs", mete.Concurrency(n), mete.WithFailurePolicy(mete.FailRefuse))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func acquireSlot(ctx context.Context, t *testing.T, s *mete.Shared) func() error {
	t.Helper()
	release, err := s.Acquire(ctx, "", 1)
	if err != nil {
		t.Fatal(err)
	}
	return release
}

func wantFreeSlots(t *testing.T, s *mete.Shared, want int64) {
	t.Helper()
	if d, err := s.Peek(t.Context(), "", 1); err != nil || d.Remaining != want {
		t.Fatalf("%d slots are free, want %d (%v)", d.Remaining, want, err)
	}
}

func TestKilledProcessLosesItsSlotAndALiveOneKeepsIts(t *testing.T) {
	const holderURL = "METE_TEST_HOLDER_URL"
	if url := os.Getenv(holderURL); url != "" {
		acquireSlot(t.Context(), t, slotsAt(t, url, 2))
		fmt.Println("holding")
		_, _ = io.Copy(io.Discard, os.Stdin) // ends with the parent
		return
	}
	t.Parallel()
	url := redistest.Start(t).URL
	s := slotsAt(t, url, 2)
	older := acquireSlot(t.Context(), t, s)

	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), holderURL+"="+url)
	_, _ = child.StdinPipe()
	out, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	line, err := bufio.NewReader(out).ReadString('\n')
	_, _ = child.Process.Kill(), child.Wait()
	if line != "holding\n" {
		t.Fatalf("the child said %q (%v)", line, err)
	}
	wantFreeSlots(t, s, 0)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	newer := acquireSlot(ctx, t, s)
	time.Sleep(200 * time.Millisecond)
	wantFreeSlots(t, s, 0)
	_, _ = older(), newer()
	wantFreeSlots(t, s, 2)
}

func TestReleaseOutlivesItsContextAndCanBeRepeated(t *testing.T) {
	proxy := redistest.StartProxy(t, redistest.Start(t).Addr)
	s := slotsAt(t, proxy.URL, 1, redisstore.WithTimeout(time.Second))
	ctx, cancel := context.WithCancel(t.Context())
	release := acquireSlot(ctx, t, s)
	cancel()
	wantFreeSlots(t, s, 0)
	proxy.Hang()
	if release() == nil {
		t.Error("a release that did not reach Redis gave no error")
	}
	proxy.Resume()
	proxy.Cut()
	redistest.Await(t, "a release to succeed", func() bool { return release() == nil })
	wantFreeSlots(t, s, 1)
}

func TestAcquireWhoseReplyIsLostHoldsNothing(t *testing.T) {
	proxy := redistest.StartProxy(t, redistest.Start(t).Addr)
	s := slotsIn(t, storeAt(t, proxy.URL).WithoutHeartbeat(), 1)
	wantFreeSlots(t, s, 1)
	proxy.DropReply()
	if _, err := s.Acquire(t.Context(), "", 1); err == nil {
		t.Fatal("no error")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second) // half a hold
	defer cancel()
	_ = acquireSlot(ctx, t, s)()
}

func TestNodesShareSlots(t *testing.T) {
	url := redistest.Start(t).URL
	nodes := []*mete.Shared{slotsAt(t, url, 3), slotsAt(t, url, 3)}
	var held atomic.Int64
	var wg sync.WaitGroup
	for i := range 40 {
		wg.Go(func() {
			release, err := nodes[i%2].Acquire(t.Context(), "", 1)
			if err != nil {
				t.Error(err)
				return
			}
			if n := held.Add(1); n > 3 {
				t.Errorf("%d slots are held", n)
			}
			time.Sleep(2 * time.Millisecond)
			held.Add(-1)
			if err := release(); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	wantFreeSlots(t, nodes[0], 3)
}
