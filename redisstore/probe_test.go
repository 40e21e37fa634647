package redisstore_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/fleettest"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

// patient keeps a loaded machine from failing tests that are not about time.
var patient = redisstore.WithTimeout(5 * time.Second)

var unlogged = redisstore.WithLogger(slog.New(slog.DiscardHandler))

func storeAt(t *testing.T, url string, opts ...redisstore.Option) *redisstore.Store {
	t.Helper()
	store, err := redisstore.Open(url, append([]redisstore.Option{patient, unlogged}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func storeOn(t *testing.T, client redis.UniversalClient, opts ...redisstore.Option) *redisstore.Store {
	t.Helper()
	store, err := redisstore.New(client, append([]redisstore.Option{patient, unlogged}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// connector makes a store on the single server at addr.
type connector func(addr string, opts ...redisstore.Option) *redisstore.Store

// eitherClient runs test on Open's client, and on one with go-redis's
// defaults, which resends commands and ignores deadlines.
func eitherClient(t *testing.T, test func(*testing.T, connector)) {
	t.Parallel()
	t.Run("Open", func(t *testing.T) {
		test(t, func(addr string, opts ...redisstore.Option) *redisstore.Store {
			return storeAt(t, "redis://"+addr, opts...)
		})
	})
	t.Run("New", func(t *testing.T) {
		test(t, func(addr string, opts ...redisstore.Option) *redisstore.Store {
			client := redis.NewClient(&redis.Options{Addr: addr})
			t.Cleanup(func() { _ = client.Close() })
			return storeOn(t, client, opts...)
		})
	})
}

// lasting admits n, and gives nothing back while a test runs.
func lasting(a mete.Algorithm, n int64) mete.Limit {
	limit := mete.NewLimit(a, n, 400*24*time.Hour)
	if a == mete.AlgLeakyBucket {
		return limit.WithQueue(n - 1)
	}
	return limit
}

// probe is one budget in one store. It starts with FailRefuse, so that a fault shows.
type probe struct {
	t     *testing.T
	store mete.Store
	key   mete.Key
	limit mete.Limit

	policy mete.FailurePolicy
	lease  bool
}

func newProbe(t *testing.T, store mete.Store, subject string, limit mete.Limit) probe {
	return probe{t: t, store: store, key: mete.NewKey(t.Name()).With(subject), limit: limit, policy: mete.FailRefuse}
}

func tenOf(t *testing.T, store mete.Store, subject string) probe {
	return newProbe(t, store, subject, lasting(mete.AlgFixedWindow, 10))
}

func (p probe) via(store mete.Store) probe {
	p.store = store
	return p
}

func (p probe) under(policy mete.FailurePolicy) probe {
	p.policy = policy
	return p
}

func (p probe) leased() probe {
	p.lease = true
	return p
}

func (p probe) charge(cost int64) fleet.Entry {
	c := fleet.Entry{Key: p.key, Limit: p.limit, Cost: cost, OnFailure: p.policy, Lease: p.lease}
	if p.limit.Algorithm() == mete.AlgConcurrency {
		c.Holder, c.Hold = mete.NewHolder(), time.Hour
	}
	return c
}

// takeAll asks a [redisstore.Store] under the entries' policies, and any other directly.
func takeAll(ctx context.Context, store mete.Store, entries ...fleet.Entry) (mete.Decision, error) {
	request := make([]*fleet.Entry, len(entries))
	for i := range entries {
		request[i] = &entries[i]
	}
	var err error
	if _, hasPolicies := store.(*redisstore.Store); hasPolicies {
		coordinator, _ := fleet.NewCoordinator(store, unusedMemory) // fails only in making a memory
		err = coordinator.Take(ctx, request)
	} else {
		err = entry.Take(ctx, store, request)
	}
	if len(entries) == 1 {
		return entries[0].Decision, err
	}
	return fleettest.Combine(request), err
}

var unusedMemory = new(mete.Memory)

func (p probe) take(cost int64) (mete.Decision, error) {
	return takeAll(p.t.Context(), p.store, p.charge(cost))
}

func (p probe) peek() (mete.Decision, error) {
	c := p.charge(1)
	c.Peek = true
	return takeAll(p.t.Context(), p.store, c)
}

func (p probe) expect(cost int64, outcome mete.Outcome, remaining int64) mete.Decision {
	p.t.Helper()
	d, err := p.take(cost)
	if err != nil || d.Outcome != outcome || d.Remaining != remaining || d.Degraded {
		p.t.Fatalf("%v, cost %d: got %+v, %v; want %v with %d left", p.limit, cost, d, err, outcome, remaining)
	}
	return d
}

// fails returns the cause of a take that must be unavailable.
func (p probe) fails(cost int64) error {
	p.t.Helper()
	d, err := p.take(cost)
	if err == nil || d.Outcome != mete.Unavailable || !d.Degraded {
		p.t.Fatalf("%v: got %+v, %v; want unavailable, degraded and a cause", p.limit, d, err)
	}
	return err
}

// left waits until the store answers, and returns what remains.
func (p probe) left() int64 {
	p.t.Helper()
	var d mete.Decision
	redistest.Await(p.t, "service to resume", func() bool {
		var err error
		d, err = p.peek()
		return err == nil && !d.Degraded
	})
	return d.Remaining
}

func (p probe) expectLeft(want int64) {
	p.t.Helper()
	if got := p.left(); got != want {
		p.t.Fatalf("%v: %d left, want %d", p.limit, got, want)
	}
}

func (p probe) amend(a mete.Amendment) error {
	return p.store.Amend(p.t.Context(), []mete.Amendment{a}, make([]mete.Decision, 1))
}

func (p probe) settle(s mete.Settlement) error {
	return p.store.Settle(p.t.Context(), []mete.Settlement{s}, make([]mete.Decision, 1))
}

// exercise uses every store operation, given a limit of 10, and calls after
// following each.
func (p probe) exercise(after func()) {
	p.t.Helper()
	must := func(err error) {
		p.t.Helper()
		if err != nil {
			p.t.Fatalf("%v: %v", p.limit, err)
		}
		after()
	}
	_, err := p.peek()
	must(err)
	slots := p.limit.Algorithm() == mete.AlgConcurrency
	if !slots {
		must(p.amend(mete.Amendment{Key: p.key, Limit: p.limit, Change: -1}))
	}
	p.expect(1, mete.Allowed, 9)
	after()
	five := p.charge(5)
	five.Holder, five.Hold, five.Ban = mete.NewHolder(), time.Minute, time.Minute
	five.StartsBan = true
	_, err = takeAll(p.t.Context(), p.store, five)
	must(err)
	must(p.settle(mete.Settlement{Key: p.key, Limit: p.limit, Holder: five.Holder, Renew: time.Hour}))
	p.expect(5, mete.Limited, 4)
	again := five
	again.Holder = mete.NewHolder()
	_, err = takeAll(p.t.Context(), p.store, again) // starts a ban
	must(err)
	must(p.settle(mete.Settlement{Key: p.key, Limit: p.limit, Holder: five.Holder, Forget: true}))
	p.expectLeft(9)
	must(p.store.Reset(p.t.Context(), p.key, p.limit))
	if !slots {
		must(p.amend(mete.Amendment{Key: p.key, Limit: p.limit, Change: 2}))
		p.expectLeft(8)
	}
}

// outcomeCounts is safe for concurrent use.
type outcomeCounts struct{ allowed, limited, failed atomic.Int64 }

func (c *outcomeCounts) add(d mete.Decision, err error) {
	switch {
	case err != nil || d.Degraded:
		c.failed.Add(1)
	case d.Allowed():
		c.allowed.Add(1)
	default:
		c.limited.Add(1)
	}
}

// underLoad calls work from eight goroutines for as long as disturb runs.
func underLoad(work, disturb func()) {
	var stop atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop.Store(true)
	for range 8 {
		callers.Go(func() {
			for i := 0; i < 20_000 && !stop.Load(); i++ {
				work()
				time.Sleep(time.Millisecond)
			}
		})
	}
	disturb()
}

// keysOn leaves out the heartbeat's keys, which have no subject and so tag 0.
func keysOn(t *testing.T, server *redistest.Server) []string {
	t.Helper()
	keys, err := server.Client().Keys(t.Context(), "*").Result()
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(keys, func(key string) bool { return strings.Contains(key, "{000}") })
}

// stateKeysOn leaves out logs' sorted sets.
func stateKeysOn(t *testing.T, server *redistest.Server) []string {
	t.Helper()
	return slices.DeleteFunc(keysOn(t, server), func(key string) bool { return strings.HasSuffix(key, ":z") })
}

func onlyKeyOn(t *testing.T, server *redistest.Server) string {
	t.Helper()
	keys := stateKeysOn(t, server)
	if len(keys) != 1 {
		t.Fatalf("keys %q, want one", keys)
	}
	return keys[0]
}
