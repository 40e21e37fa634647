package fleetsim

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	assembly "github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/fleettest"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

// TestUsageEqualsAnIndependentLedger runs three engines through several days; see
// workload_test.go. Repeat a failure with -run 'Usage.*/memory/seed=N$'.
func TestUsageEqualsAnIndependentLedger(t *testing.T) {
	t.Run("memory", func(t *testing.T) {
		const estimatedWhileUnlimited = 17 // too rare for a short run to draw
		for seed := range max(*seeds/3, estimatedWhileUnlimited+1) {
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) { newWorkload(t, seed, onMemory(t)).play() })
			})
		}
	})

	// Simulated time stands still while a call is at Redis, which goes by the caller's clock.
	t.Run("redis", func(t *testing.T) {
		server := redistest.Start(t)
		for seed := range max(*seeds/30, 1) {
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
				server.Do("FLUSHALL")
				emptyPools()
				synctest.Test(t, func(t *testing.T) { newWorkload(t, seed, onRedis(t, server.Addr)).play() })
			})
		}
	})
}

// emptyPools drops pooled channels, which cannot pass from one simulation to the next.
func emptyPools() {
	runtime.GC()
	runtime.GC() // a pool keeps what it had through one collection
}

// A backend is a remote store that nodes can join, and that can be down.
type backend struct {
	down *atomic.Bool
	// join starts a node with what its predecessor saved. stop returns what it saves in turn.
	join func(unsent []byte) (store mete.Store, stop func() []byte)
}

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onMemory(t *testing.T) backend {
	remote := fleettest.NewRemote(t)
	join := func(unsent []byte) (mete.Store, func() []byte) {
		config := assembly.Config{Config: remote.Config(3), Group: fleettest.OneGroup, MaxCharges: 1000}
		node, err := assembly.NewNode(config, nil)
		check(t, err)
		check(t, node.Failover().RestoreUnsent(bytes.NewReader(unsent)))
		return node, func() []byte {
			var saved bytes.Buffer
			check(t, node.SaveUnsent(&saved))
			node.Close()
			return saved.Bytes()
		}
	}
	return backend{down: &remote.Down, join: join}
}

func onRedis(t *testing.T, addr string) backend {
	down := new(atomic.Bool)
	join := func(unsent []byte) (mete.Store, func() []byte) {
		client := redis.NewClient(&redis.Options{Addr: addr})
		client.AddHook(refuser{down})
		store, err := redisstore.New(client, redisstore.WithClock(time.Now), redisstore.WithNodes(3),
			redisstore.WithTimeout(5*time.Second), redisstore.WithLogger(quiet))
		check(t, err)
		check(t, store.RestoreUnsent(bytes.NewReader(unsent)))
		return store, func() []byte {
			var saved bytes.Buffer
			check(t, store.SaveUnsent(&saved))
			check(t, store.Close())
			check(t, client.Close())
			return saved.Bytes()
		}
	}
	return backend{down: down, join: join}
}

// refuser fails a client's calls while Redis is to be down, as a closed port does.
type refuser struct{ down *atomic.Bool }

var errClosedPort = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

func (r refuser) DialHook(next redis.DialHook) redis.DialHook { return next }

func (r refuser) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if r.down.Load() {
			return errClosedPort
		}
		return next(ctx, cmd)
	}
}

func (r refuser) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if !r.down.Load() {
			return next(ctx, cmds)
		}
		for _, cmd := range cmds {
			cmd.SetErr(errClosedPort)
		}
		return errClosedPort
	}
}
