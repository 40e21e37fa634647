package redisstore_test

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

func TestFlushedScriptsFailNoCallAndChargeNoneTwice(t *testing.T) {
	eitherClient(t, func(t *testing.T, open connector) {
		server := redistest.Start(t)
		p := newProbe(t, open(server.Addr), "a", lasting(mete.AlgFixedWindow, 1e6))
		var counts outcomeCounts
		underLoad(func() { counts.add(p.take(1)) }, func() {
			for range 10 {
				before := counts.allowed.Load()
				server.Do("SCRIPT", "FLUSH")
				redistest.Await(t, "more calls", func() bool { return counts.allowed.Load() > before+16 })
			}
		})
		if failed := counts.failed.Load(); failed > 0 {
			t.Errorf("%d calls failed", failed)
		}
		p.expectLeft(1e6 - counts.allowed.Load())
	})
}

func TestServiceResumesAfterARestart(t *testing.T) {
	eitherClient(t, func(t *testing.T, open connector) {
		server := redistest.Start(t)
		p := tenOf(t, open(server.Addr), "a")
		p.expect(3, mete.Allowed, 7)
		server.Do("SAVE")
		server.Kill()
		_ = p.fails(1)
		server.Restart()
		p.expectLeft(7)
		p.expect(7, mete.Allowed, 0)
	})
}

// Otherwise a probe would fail for longer than the outage lasts.
func TestClientDialsAtOnceAfterAnOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Kill()
	p := tenOf(t, storeAt(t, server.URL).Remote(), "a")
	for range 500 {
		if _, err := p.take(1); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("got %v, want a refused connection", err)
		}
	}
	server.Restart()
	p.expect(1, mete.Allowed, 9)
}

func TestCallWhoseReplyIsLostIsNotResent(t *testing.T) {
	eitherClient(t, func(t *testing.T, open connector) {
		proxy := redistest.StartProxy(t, redistest.Start(t).Addr)
		store := open(proxy.Addr).WithoutHeartbeat()
		for _, a := range mete.Algorithms() {
			p := newProbe(t, store, "a", lasting(a, 10))
			p.expectLeft(10)
			proxy.DropReply()
			_ = p.fails(3)
			p.expectLeft(7)
			if a == mete.AlgConcurrency { // slots are amended only by their holders
				continue
			}

			proxy.DropReply()
			if p.amend(mete.Amendment{Key: p.key, Limit: p.limit, Change: 2}) == nil {
				t.Errorf("%s: an amendment succeeded with no reply", a)
			}
			p.expectLeft(5)
		}
	})
}

// promptly fails the test if call takes anything like go-redis's five seconds.
func promptly(t *testing.T, what string, call func() error) {
	t.Helper()
	start := time.Now()
	if err := call(); err == nil || time.Since(start) > 2*time.Second {
		t.Errorf("%s returned %v after %v, want a prompt failure", what, err, time.Since(start))
	}
}

func TestNoCallOutlastsItsDeadlineWhileRedisHangs(t *testing.T) {
	eitherClient(t, func(t *testing.T, open connector) {
		server := redistest.Start(t)
		slow := tenOf(t, open(server.Addr), "a")
		quick := tenOf(t, open(server.Addr, redisstore.WithTimeout(50*time.Millisecond)), "b")
		slow.expectLeft(10)
		quick.expectLeft(10)
		server.Pause()

		promptly(t, "Take", func() error { return quick.fails(1) })
		other := mete.NewKey("other")
		for _, p := range []probe{quick, quick.via(quick.store.(*redisstore.Store).Remote())} { // whatever the breaker does
			promptly(t, "Amend", func() error { return p.amend(mete.Amendment{Key: other, Limit: p.limit, Change: -1}) })
			promptly(t, "Reset", func() error { return p.store.Reset(t.Context(), other, p.limit) })
		}
		promptly(t, "Take with the caller's deadline", func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			_, err := takeAll(ctx, slow.store, slow.charge(1))
			return err
		})
		promptly(t, "cancelled Take", func() error {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(50*time.Millisecond, cancel)
			_, err := takeAll(ctx, slow.store, slow.charge(1))
			return err
		})

		server.Resume()
		for _, p := range []probe{slow, quick} {
			if left := p.left(); left < 8 {
				t.Errorf("at most two calls used %d", 10-left)
			}
		}
	})
}

func TestServiceResumesAfterAPartition(t *testing.T) {
	eitherClient(t, func(t *testing.T, open connector) {
		proxy := redistest.StartProxy(t, redistest.Start(t).Addr)
		p := tenOf(t, open(proxy.Addr, redisstore.WithTimeout(50*time.Millisecond)), "a")
		p.expectLeft(10)
		proxy.Hang()
		for range 4 {
			promptly(t, "Take", func() error { return p.fails(1) })
		}
		proxy.Resume()
		p.expectLeft(10) // a default client first waits out its own read timeout
	})
}

// A managed Redis fails over by pointing its name at the new primary, and may
// leave connections to the old one open.
func TestDemotedPrimaryIsLeftForTheNewOne(t *testing.T) {
	eitherClient(t, func(t *testing.T, open connector) {
		old := redistest.Start(t, "--repl-diskless-sync-delay", "0")
		next := redistest.Start(t, "--replicaof", "127.0.0.1", old.Port())
		proxy := redistest.StartProxy(t, old.Addr)
		p := tenOf(t, open(proxy.Addr), "a")
		p.expect(3, mete.Allowed, 7)
		redistest.Await(t, "replication", func() bool { return len(keysOn(t, next)) == 1 })

		next.Do("REPLICAOF", "NO", "ONE")
		old.Do("REPLICAOF", "127.0.0.1", next.Port())
		if err := p.fails(1); !strings.Contains(err.Error(), "READONLY") {
			t.Errorf("the cause is %v", err)
		}
		proxy.Switch(next.Addr)
		redistest.Await(t, "the new primary", func() bool {
			_, err := p.take(1)
			return err == nil
		})
		p.via(open(next.Addr)).expectLeft(6)
	})
}

func TestCorruptValueFailsOnlyItsOwnKey(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := storeAt(t, server.URL).WithoutHeartbeat()
	for _, a := range mete.Algorithms() {
		for _, damage := range []string{"garbage", "", strings.Repeat("x", 44), strings.Repeat("x", 51), strings.Repeat("\xff", 4096)} {
			server.Do("FLUSHALL")
			bad, good := newProbe(t, store, "a", lasting(a, 10)), newProbe(t, store, "b", lasting(a, 1000))
			bad.expect(1, mete.Allowed, 9)
			key := stateKeysOn(t, server)[0]
			for _, other := range stateKeysOn(t, server) { // a slot's state is longer than its hold
				if server.Do("STRLEN", other).(int64) > server.Do("STRLEN", key).(int64) {
					key = other
				}
			}
			server.Do("SET", key, damage)

			var counts outcomeCounts
			underLoad(func() { counts.add(good.peek()) }, func() {
				for range 5 {
					if d, err := takeAll(t.Context(), store, good.charge(1), bad.charge(1)); err == nil || d.Outcome != mete.Unavailable {
						t.Errorf("%s after %.12q: got %+v, %v", a, damage, d, err)
						return
					}
				}
			})
			if failed := counts.failed.Load(); failed > 0 {
				t.Errorf("%s after %.12q: %d calls on another key failed", a, damage, failed)
			}
			if left := good.left(); left != 1000 {
				t.Errorf("%s after %.12q: failed requests left %d of their other limit", a, damage, left)
			}
			if ttl := server.Do("PTTL", key).(int64); ttl <= 0 {
				t.Errorf("%s after %.12q: the TTL is %d", a, damage, ttl)
			}
			if err := store.Reset(t.Context(), bad.key, bad.limit); err != nil {
				t.Fatal(err)
			}
			bad.expect(1, mete.Allowed, 9)
		}
	}
}

func TestCorruptValueExpiresUnderTraffic(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := tenOf(t, storeAt(t, server.URL), "a")
	p.expect(1, mete.Allowed, 9)
	key := onlyKeyOn(t, server)
	server.Do("SET", key, "garbage")
	_ = p.fails(1)
	server.Do("PEXPIRE", key, 100)
	p.expectLeft(10)
}

func TestStateOfAnotherTypeIsReplaced(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := tenOf(t, storeAt(t, server.URL), "a")
	p.expect(5, mete.Allowed, 5)
	key := onlyKeyOn(t, server)
	server.Do("DEL", key)
	server.Do("HSET", key, "field", "value")
	p.expect(1, mete.Allowed, 9)
	p.expectLeft(9)
}

func TestLogWithDamagedEntriesFailsUntilReset(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := storeAt(t, server.URL)
	p := newProbe(t, store, "a", lasting(mete.AlgSlidingLog, 10))
	p.expect(1, mete.Allowed, 9)
	entries := onlyKeyOn(t, server) + ":z"
	for _, damage := range [][]any{{"DEL", entries}, {"SET", entries, "garbage"}, {"ZADD", entries, time.Now().UnixMicro(), "garbage"}} {
		server.Do(damage...)
		_ = p.fails(1)
		if err := store.Reset(t.Context(), p.key, p.limit); err != nil {
			t.Fatal(err)
		}
		p.expect(1, mete.Allowed, 9)
	}
}
