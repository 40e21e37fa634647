package redisstore_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

// documentedUser returns the URL of a user with the manual's ACL, and fails the
// test if Redis refuses that user anything.
func documentedUser(t *testing.T, server *redistest.Server) string {
	server.Do(documentedACL(t)...)
	t.Cleanup(func() {
		refused, err := server.Client().Do(context.Background(), "ACL", "LOG").Slice()
		if err != nil || len(refused) > 0 {
			t.Errorf("Redis refused %v, %v", refused, err)
		}
	})
	return "redis://mete:PASSWORD@" + server.Addr
}

func fill(server *redistest.Server) { server.Do("CONFIG", "SET", "maxmemory", 1) }

func TestFullRedisServesTheKeysThatItHas(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := storeAt(t, documentedUser(t, server))
	for _, a := range mete.Algorithms() {
		old, fresh := newProbe(t, store, "old", lasting(a, 10)), newProbe(t, store, "new", lasting(a, 10))
		old.expect(3, mete.Allowed, 7)
		fill(server)
		before := len(keysOn(t, server))
		for range 5 {
			if err := fresh.fails(1); !strings.Contains(err.Error(), "maxmemory") {
				t.Errorf("%s: the cause is %v", a, err)
			}
		}
		if gained := len(keysOn(t, server)) - before; gained != 0 {
			t.Errorf("%s: a full Redis gained %d keys", a, gained)
		}
		old.expect(7, mete.Allowed, 0)
		old.expect(1, mete.Limited, 0)
		if err := store.Reset(t.Context(), old.key, old.limit); err != nil {
			t.Errorf("%s: reset: %v", a, err)
		}
		server.Do("CONFIG", "SET", "maxmemory", 0)
		old.expect(1, mete.Allowed, 9)
		fresh.expect(1, mete.Allowed, 9)
	}
}

func TestShadowsFloodStopsAtMaxmemoryAndFailsNoOtherKey(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	// A connection that has sent the script keeps a buffer of its size, which Redis
	// would free during the flood. So another store sends it, and leaves.
	loader := storeAt(t, server.URL)
	tenOf(t, loader, "loader").expect(1, mete.Allowed, 9)
	if err := loader.Close(); err != nil {
		t.Fatal(err)
	}
	store := storeAt(t, documentedUser(t, server))
	const calls = 3000
	p := newProbe(t, store, "tenant", lasting(mete.AlgFixedWindow, calls+1))
	p.expect(1, mete.Allowed, calls)
	used, err := strconv.Atoi(server.Client().InfoMap(t.Context(), "memory").Item("Memory", "used_memory"))
	if err != nil {
		t.Fatal(err)
	}
	server.Do("CONFIG", "SET", "maxmemory", used+50_000)
	for i := range calls {
		shadow := tenOf(t, store, fmt.Sprint(i)).charge(1)
		shadow.Shadow = true
		if d, err := takeAll(t.Context(), store, p.charge(1), shadow); err != nil || !d.Allowed() {
			t.Fatalf("call %d: got %+v, %v", i, d, err)
		}
	}
	p.expect(1, mete.Limited, 0)
	if keys := len(keysOn(t, server)); keys > calls*2/3 {
		t.Errorf("Redis has %d keys", keys)
	}
}

func TestNewKeyInAFullRedisLeavesTheRequestsOtherKeysExact(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := storeAt(t, server.URL)
	quota := tenOf(t, store, "tenant")
	quota.expect(7, mete.Allowed, 3)
	fill(server)
	if _, err := takeAll(t.Context(), store, quota.charge(1), tenOf(t, store, "refused").charge(1)); err == nil {
		t.Error("a new key that must refuse did not")
	}
	for i, want := range []mete.Outcome{mete.Allowed, mete.Allowed, mete.Allowed, mete.Limited} {
		address := tenOf(t, store, fmt.Sprint(i)).under(mete.FailLocal)
		if d, err := takeAll(t.Context(), store, quota.charge(1), address.charge(1)); err != nil || d.Outcome != want {
			t.Errorf("call %d: got %+v, %v; want %v", i, d, err, want)
		}
	}
	quota.expectLeft(0)
}

func TestReportsToAFullRedisAreRecordedOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := storeAt(t, server.URL)
	old, fresh := tenOf(t, store, "old"), tenOf(t, store, "new").under(mete.FailLocal)
	old.expect(1, mete.Allowed, 9)
	fill(server)
	reports := []fleet.Entry{old.charge(3), fresh.charge(3)}
	reports[0].Postpaid, reports[1].Postpaid = true, true
	if d, err := takeAll(t.Context(), store, reports...); err != nil || !d.Allowed() {
		t.Fatalf("got %+v, %v", d, err)
	}
	if keys := keysOn(t, server); len(keys) != 1 {
		t.Errorf("Redis has %q", keys)
	}
	server.Do("CONFIG", "SET", "maxmemory", 0)
	fresh.awaitLeft(7)
	old.expectLeft(6)
}

func TestFullRedisAddsOnlySoManyEntriesAndHolds(t *testing.T) {
	t.Parallel()
	for _, a := range []mete.Algorithm{mete.AlgSlidingLog, mete.AlgConcurrency} {
		server := redistest.Start(t)
		store := storeAt(t, server.URL).WithoutHeartbeat()
		p, window := newProbe(t, store, "a", lasting(a, 10)), tenOf(t, store, "b")
		p.expect(1, mete.Allowed, 9)
		window.expect(1, mete.Allowed, 9)
		fill(server)
		store.SpendAdditions(2)
		_ = newProbe(t, store, "new", p.limit).fails(1)
		p.expect(1, mete.Allowed, 8)
		p.expect(1, mete.Allowed, 7)
		_ = p.fails(1)
		window.expect(1, mete.Allowed, 8)

		server.Do("CONFIG", "SET", "maxmemory", 0)
		p.expect(1, mete.Allowed, 6)
		fill(server)
		p.expect(1, mete.Allowed, 5)
	}
}

func TestNodesJoinAFullRedisAndItGetsTheirUsageLater(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	fill(server)
	store := storeAt(t, server.URL)
	storeAt(t, server.URL)
	redistest.Await(t, "two nodes", func() bool { return store.Nodes() == 2 })
	p := tenOf(t, store, "a")
	p.expectLocally(5, mete.Allowed)
	time.Sleep(twoBeats) // a write-back finds no room
	p.expectLocally(1, mete.Limited)
	if keys := keysOn(t, server); len(keys) > 0 || store.Down() {
		t.Errorf("Redis has %q, and down is %v", keys, store.Down())
	}
	server.Do("CONFIG", "SET", "maxmemory", 0)
	p.awaitLeft(5)
}

// logText is a log that can be read while it is written.
type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logText) has(part string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), part)
}

func (l *logText) option() redisstore.Option {
	return redisstore.WithLogger(slog.New(slog.NewTextHandler(l, nil)))
}

func TestPolicyThatEvictsIsLogged(t *testing.T) {
	t.Parallel()
	var safe, evicting, blind logText
	storeAt(t, redistest.Start(t, "--maxmemory", "1gb").URL, safe.option())
	server := redistest.Start(t, "--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru")
	server.Do(documentedACL(t)...)
	url := "redis://mete:PASSWORD@" + server.Addr
	storeAt(t, url, evicting.option())
	redistest.Await(t, "the warning", func() bool { return evicting.has("policy=volatile-lru") })

	server.Do("ACL", "SETUSER", "mete", "-info")
	tenOf(t, storeAt(t, url, blind.option()), "a").expect(1, mete.Allowed, 9)
	redistest.Await(t, "the note", func() bool { return blind.has("cannot tell whether Redis evicts") })
	if safe.has("evicts") {
		t.Error("noeviction was warned of")
	}
}
