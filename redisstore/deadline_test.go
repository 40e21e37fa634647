package redisstore_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

const (
	shortTimeout = 250 * time.Millisecond
	pauseLength  = 400 * time.Millisecond
)

var policies = map[string]mete.FailurePolicy{
	"local": mete.FailLocal, "allow": mete.FailAllow, "refuse": mete.FailRefuse,
}

// awaitExactly waits until Redis, asked by a store of its own, has so much left.
func awaitExactly(p probe, url string, want int64) {
	p.t.Helper()
	direct := p.via(storeAt(p.t, url).WithoutHeartbeat().Remote())
	redistest.Await(p.t, "Redis to agree with what callers were told", func() bool { return direct.left() == want })
}

// awaitAnswer waits until the store is answered, and so knows Redis's clock.
func awaitAnswer(p probe) {
	redistest.Await(p.t, "an answer", func() bool {
		d, err := p.peek()
		return err == nil && !d.Degraded
	})
}

// holdBoth takes a slot and an estimate of 100, for ten minutes.
func holdBoth(slots, budget probe, policy mete.FailurePolicy) mete.Decision {
	holder := mete.NewHolder()
	entries := []fleet.Entry{slots.under(policy).charge(1), budget.under(policy).charge(100)}
	for i := range entries {
		entries[i].Holder = holder
		entries[i].Hold = 10 * time.Minute
	}
	d, _ := takeAll(context.Background(), slots.store, entries...) // the decision tells
	return d
}

func TestHoldsThatNoCallerWasToldOfAreReleased(t *testing.T) {
	faults := map[string]func(server *redistest.Server, proxy *redistest.Proxy, during func()){
		"pause": func(server *redistest.Server, _ *redistest.Proxy, during func()) {
			server.Pause()
			end := time.After(pauseLength)
			during()
			<-end
			server.Resume()
		},
		"lost replies": func(_ *redistest.Server, proxy *redistest.Proxy, during func()) {
			proxy.Delay(2 * pauseLength)
			during()
			proxy.Delay(0)
		},
	}
	for name, fault := range faults {
		for policyName, policy := range policies {
			t.Run(name+"/"+policyName, func(t *testing.T) {
				t.Parallel()
				server := redistest.Start(t)
				proxy := redistest.StartProxy(t, server.Addr)
				store := storeAt(t, proxy.URL, redisstore.WithTimeout(shortTimeout))
				slots := newProbe(t, store, "a", mete.Concurrency(2))
				budget := newProbe(t, store, "a", lasting(mete.AlgFixedWindow, 1000))
				awaitAnswer(slots)

				fault(server, proxy, func() {
					var takes sync.WaitGroup
					for range 2 {
						takes.Go(func() {
							d := holdBoth(slots, budget, policy)
							if !d.Degraded || d.Allowed() == (policy == mete.FailRefuse) {
								t.Errorf("got %+v", d)
							}
						})
					}
					takes.Wait()
				})

				awaitAnswer(slots)
				awaitExactly(slots, server.URL, 2)
				var counted int64
				if policy == mete.FailLocal {
					counted = 200
				}
				awaitExactly(budget, server.URL, 1000-counted)
			})
		}
	}
}

func TestLateBatchChargesNothingButStillCorrects(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := storeAt(t, server.URL, redisstore.WithTimeout(shortTimeout)).WithoutHeartbeat()
	p := tenOf(t, store.Remote(), "a")
	for _, late := range []func(){
		func() { _, _ = p.take(5) },
		func() { _ = p.amend(mete.Amendment{Key: p.key, Limit: p.limit, Change: 2}) },
	} {
		awaitAnswer(p)
		server.Pause()
		late()
		time.Sleep(pauseLength)
		server.Resume()
	}
	awaitExactly(p, server.URL, 8)
}

func TestNoCallFailsWhenRedisClockJumps(t *testing.T) {
	t.Parallel()
	store := storeAt(t, redistest.Start(t).URL).WithoutHeartbeat()
	p := tenOf(t, store.Remote(), "a")
	p.expect(1, mete.Allowed, 9)
	store.MisjudgeClock(-time.Hour)
	p.expect(1, mete.Allowed, 8)
	store.MisjudgeClock(time.Hour)
	p.expect(1, mete.Allowed, 7)
	p.expectLeft(7)
}

func TestAcquireLeavesNoSlotBehindALostReply(t *testing.T) {
	for name, policy := range policies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			proxy := redistest.StartProxy(t, server.Addr)
			store := storeAt(t, proxy.URL, redisstore.WithTimeout(shortTimeout))
			shared, err := mete.NewShared(store, "jobs", mete.Concurrency(1), mete.WithFailurePolicy(policy))
			if err != nil {
				t.Fatal(err)
			}
			slots := newProbe(t, store, "a", mete.Concurrency(1))
			slots.key = mete.NewKey("jobs")
			awaitAnswer(slots)

			start := time.Now()
			proxy.Delay(2 * pauseLength)
			release, err := shared.Acquire(t.Context(), "", 1)
			if err == nil {
				_ = release() // under allow it finds Redis as slow
			}
			proxy.Delay(0)
			awaitExactly(slots, server.URL, 1)
			if took := time.Since(start); took > 9*time.Second {
				t.Errorf("the slot was held for %v, until it lapsed", took)
			}
		})
	}
}
