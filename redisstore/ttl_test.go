package redisstore_test

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/redistest"
)

// expiryOf reads a state's expiry, in microseconds, as the manual describes it.
func expiryOf(server *redistest.Server, key string) int64 {
	return int64(binary.LittleEndian.Uint64([]byte(server.Do("GET", key).(string))[2:]) << 8 >> 8)
}

func TestBusyBucketsTTLCoversItAndSeldomMoves(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := newProbe(t, storeAt(t, server.URL).WithoutHeartbeat(), "a", mete.TokenBucket(1, time.Hour).WithBurst(1000))
	deadlines, start := map[int64]bool{}, time.Now().UnixMicro()
	check := func() {
		key := onlyKeyOn(t, server)
		expiry, deadline := expiryOf(server, key), server.Do("PEXPIRETIME", key).(int64)*1000
		if deadline < expiry || deadline-expiry > expiry-start {
			t.Fatalf("the state has %d µs to live, and its key %d", expiry-start, deadline-start)
		}
		deadlines[deadline] = true
	}
	for i := range int64(500) {
		p.expect(1, mete.Allowed, 999-i)
		check()
	}
	if len(deadlines) > 25 {
		t.Errorf("500 charges moved the TTL %d times", len(deadlines))
	}
	if err := p.amend(mete.Amendment{Key: p.key, Limit: p.limit, Change: -499}); err != nil {
		t.Fatal(err)
	}
	check()
}

// A set that is emptied, or made anew, loses its TTL though its state keeps one.
func TestSortedSetsEndWithTheirStates(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store, random := storeAt(t, server.URL).WithoutHeartbeat(), rand.New(rand.NewPCG(1, 2))
	for _, a := range []mete.Algorithm{mete.AlgSlidingLog, mete.AlgSlidingWindow, mete.AlgConcurrency} {
		server.Do("FLUSHALL")
		key, limit, sets := mete.NewKey("name").With("a"), lasting(a, 10), 0
		var held []mete.Settlement
		for range 200 {
			if i := random.IntN(len(held) + 2); i < len(held) {
				if err := store.Settle(t.Context(), held[i:i+1], make([]mete.Decision, 1)); err != nil {
					t.Fatal(err)
				}
				held = append(held[:i], held[i+1:]...)
			} else {
				c := fleet.Entry{Key: key, Limit: limit, Cost: 1, Holder: mete.NewHolder(), Hold: time.Duration(10+random.IntN(50)) * time.Minute}
				if _, err := takeAll(t.Context(), store, c); err != nil {
					t.Fatal(err)
				}
				held = append(held, mete.Settlement{Key: key, Limit: limit, Holder: c.Holder, Forget: true})
			}
			for _, name := range keysOn(t, server) {
				if state, ok := strings.CutSuffix(name, ":z"); ok {
					sets++
					if set, own := server.Do("PEXPIRETIME", name).(int64), server.Do("PEXPIRETIME", state).(int64); set != own || own*1000 < expiryOf(server, state) {
						t.Fatalf("%s: the set ends at %d and its state at %d", a, set, own)
					}
				}
			}
		}
		if sets == 0 {
			t.Errorf("%s made no set", a)
		}
	}
}

func TestLogsAgedEntriesAllLeaveInTime(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var clock dial
	p := newProbe(t, storeAt(t, server.URL, clock.option()).WithoutHeartbeat(), "a", mete.SlidingLog(1000, time.Hour))
	for i := range int64(100) {
		clock.set(time.Duration(i) * time.Second)
		p.expect(1, mete.Allowed, 999-i)
	}
	clock.set(30 * time.Minute)
	p.expect(1, mete.Allowed, 899)
	for i := range int64(10) {
		clock.set(70*time.Minute + time.Duration(i)*time.Second)
		p.expect(1, mete.Allowed, 998-i)
	}
	if size := server.Do("ZCARD", onlyKeyOn(t, server)+":z").(int64); size != 11 {
		t.Errorf("the set has %d entries, of which 11 count", size)
	}
}
