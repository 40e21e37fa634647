package redisstore_test

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

func shiftedBy(d time.Duration) redisstore.Option {
	return redisstore.WithClock(func() time.Time { return time.Now().Add(d) })
}

// dial is a clock that a test sets. It starts on a whole day.
type dial struct{ offset atomic.Int64 }

var dialStart = time.Unix(20_000*86_400, 0).UTC()

func (c *dial) set(d time.Duration) { c.offset.Store(int64(d)) }

func (c *dial) option() redisstore.Option {
	return redisstore.WithClock(func() time.Time { return dialStart.Add(time.Duration(c.offset.Load())) })
}

func TestKeyThatLostItsTTLStillExpires(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var clock dial
	p := newProbe(t, storeAt(t, server.URL, clock.option()), "a", mete.FixedWindow(2, 10*time.Second))
	p.expect(2, mete.Allowed, 0)
	key := onlyKeyOn(t, server)
	server.Do("PERSIST", key)
	clock.set(11 * time.Second)
	p.expect(1, mete.Allowed, 1)
	if ttl := server.Do("PTTL", key).(int64); ttl <= 0 {
		t.Errorf("the TTL is %d", ttl)
	}
}

func TestEveryOperationLeavesATTL(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := storeAt(t, server.URL)
	for _, a := range mete.Algorithms() {
		newProbe(t, store, "a", lasting(a, 10)).exercise(func() {
			for _, key := range server.Client().Keys(t.Context(), "*").Val() { // the heartbeat's too
				if ttl := server.Do("PTTL", key).(int64); ttl == -1 {
					t.Fatalf("%s: %q has TTL %d", a, key, ttl)
				}
			}
		})
	}
	if got, want := len(stateKeysOn(t, server)), len(mete.Algorithms()); got != want {
		t.Errorf("%d keys, want %d", got, want)
	}
}

func TestTTLCoversTheStateAndLittleMore(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := storeAt(t, server.URL).WithoutHeartbeat()
	for _, limit := range []mete.Limit{
		mete.FixedWindow(60, time.Minute),
		mete.TokenBucket(1, time.Minute),
		mete.TokenBucket(300, time.Second).WithBurst(1),
	} {
		redistest.Await(t, "a key to be seen before it expires", func() bool {
			server.Do("FLUSHALL")
			// A bucket's or window's receipt is its expiry.
			d := newProbe(t, store, "a", limit).expect(1, mete.Allowed, limit.Capacity()-1)
			var ends int64
			for _, key := range keysOn(t, server) {
				ends = server.Do("PEXPIRETIME", key).(int64)
			}
			if margin := ends*1000 - d.Receipt; ends > 0 && (margin < 0 || margin > 250_000) {
				t.Errorf("%v: the key ends %d µs after its state", limit, margin)
			}
			return ends > 0
		})
	}

	server.Do("FLUSHALL")
	var clock dial
	clock.set(20 * time.Second)
	newProbe(t, storeAt(t, server.URL, clock.option()), "a", mete.FixedWindow(60, time.Minute)).expect(1, mete.Allowed, 59)
	if ttl := server.Do("PTTL", onlyKeyOn(t, server)).(int64); ttl < 90_000 || ttl > 100_250 {
		t.Errorf("on the caller's clock the TTL is %d ms, want 40 s and a minute for skew", ttl)
	}
}

func TestLongSubjectsGetShortOpaqueKeys(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := storeAt(t, server.URL)
	long := strings.Repeat("secret", 64<<10/6)
	tenOf(t, store, long+"a").expect(10, mete.Allowed, 0)
	tenOf(t, store, long+"b").expect(1, mete.Allowed, 9)
	for _, key := range keysOn(t, server) {
		if len(key) > 48 || strings.Contains(key, "secret") {
			t.Errorf("the key is %.100q", key)
		}
	}
}

func TestNodeWithASlowClockMintsNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var right, behind dial
	behind.set(-30 * time.Second)
	x := newProbe(t, storeAt(t, server.URL, right.option()), "a", mete.TokenBucket(1, time.Second).WithBurst(3))
	y := x.via(storeAt(t, server.URL, behind.option()))
	var counts outcomeCounts
	for _, p := range []probe{x, x, x, y, x, x, x} {
		counts.add(p.take(1))
	}
	if counts.allowed.Load() != 3 || counts.limited.Load() != 4 {
		t.Errorf("%d allowed and %d limited, want 3 and 4", counts.allowed.Load(), counts.limited.Load())
	}
}

func TestStepsOfRedissClock(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	at := func(shift time.Duration) mete.Store { return storeAt(t, server.URL, shiftedBy(shift)) }
	store, tomorrow, yesterday, soon := storeAt(t, server.URL), at(24*time.Hour), at(-24*time.Hour), at(3*time.Hour)
	for _, a := range mete.Algorithms() {
		limit := mete.NewLimit(a, 1, time.Hour)
		back := newProbe(t, store, "back", limit)
		back.via(tomorrow).expect(1, mete.Allowed, 0)
		if d := back.expect(1, mete.Limited, 0); d.RetryAfter > 2*time.Hour {
			t.Errorf("%s: a step back froze the key for %v", a, d.RetryAfter)
		}
		// Callers' clocks move nothing, so this shows that the refusal saved its move.
		back.via(soon).expect(1, mete.Allowed, 0)

		forward := newProbe(t, store, "forward", limit)
		forward.via(yesterday).expect(1, mete.Allowed, 0)
		forward.expect(1, mete.Allowed, 0)
		forward.expect(1, mete.Limited, 0)
	}
}

// TIME does not pad its microseconds, so this runs through a whole second.
func TestRedissClockIsReadToTheMicrosecond(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	now := func() time.Time { return server.Client().Time(t.Context()).Val() }
	remote := storeAt(t, server.URL).Remote() // the node would repeat these refusals
	p := newProbe(t, remote, "a", mete.TokenBucket(1, time.Hour))
	p.expectLeft(1)
	earliest := now()
	p.expect(1, mete.Allowed, 0)
	latest := now()
	for before := latest; before.Sub(latest) < time.Second; before = now() {
		elapsed := time.Hour - p.expect(1, mete.Limited, 0).RetryAfter
		if least, most := before.Sub(latest), now().Sub(earliest); elapsed < least || elapsed > most {
			t.Fatalf("%v elapsed, want %v to %v", elapsed, least, most)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func TestNoCallScansOrEmptiesALongLog(t *testing.T) {
	t.Parallel()
	const entries = 5000
	server := redistest.Start(t)
	var clock dial
	p := newProbe(t, storeAt(t, server.URL, clock.option()).WithoutHeartbeat(), "a", mete.SlidingLog(entries, 24*time.Hour))
	for i := range int64(entries) {
		clock.set(time.Duration(i) * time.Second)
		p.expect(1, mete.Allowed, entries-1-i)
	}
	key := onlyKeyOn(t, server) + ":z"
	bounded := func(what string, call func()) {
		before := server.Do("ZCARD", key).(int64)
		server.Do("CONFIG", "RESETSTAT")
		call()
		commands := 0
		for _, m := range regexp.MustCompile(`:calls=(\d+)`).FindAllStringSubmatch(server.Do("INFO", "commandstats").(string), -1) {
			n, _ := strconv.Atoi(m[1])
			commands += n
		}
		if trimmed := before - server.Do("ZCARD", key).(int64); commands > 64 || trimmed > entries/4 {
			t.Errorf("%s ran %d commands and trimmed %d entries", what, commands, trimmed)
		}
	}
	bounded("a refusal", func() { p.expect(entries/2, mete.Limited, 0) })
	bounded("a peek", func() { p.expectLeft(0) })
	clock.set(24*time.Hour + (entries-11)*time.Second)
	bounded("a take after most had aged out", func() { p.expect(1, mete.Allowed, entries-11) })
}

func TestNodesBehindASlowNetworkAdmitExactlyTheLimit(t *testing.T) {
	t.Parallel()
	proxy := redistest.StartProxy(t, redistest.Start(t).Addr)
	proxy.Delay(5 * time.Millisecond)
	var counts outcomeCounts
	var callers sync.WaitGroup
	for range 4 {
		p := newProbe(t, storeAt(t, proxy.URL), "a", lasting(mete.AlgFixedWindow, 50))
		for range 125 {
			callers.Go(func() { counts.add(p.take(1)) })
		}
	}
	callers.Wait()
	if counts.allowed.Load() != 50 || counts.limited.Load() != 450 {
		t.Errorf("%d allowed and %d limited, want 50 and 450", counts.allowed.Load(), counts.limited.Load())
	}
}

func TestNodesThatDisagreeOnTheAlgorithmKeepSeparateState(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	old := tenOf(t, storeAt(t, server.URL), "a")
	updated := newProbe(t, storeAt(t, server.URL), "a", lasting(mete.AlgSlidingLog, 10))
	for i := range int64(3) {
		old.expect(1, mete.Allowed, 9-i)
		updated.expect(2, mete.Allowed, 8-2*i)
	}
	for _, key := range keysOn(t, server) {
		if !strings.HasPrefix(key, "mete:1:") {
			t.Errorf("%q lacks the prefix and format version", key)
		}
	}
}
