package redisstore_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

func TestSentinelPromotionKeepsReplicatedUsage(t *testing.T) {
	t.Parallel()
	set := redistest.StartSentinel(t)
	opened := tenOf(t, storeAt(t, set.URL), "a")
	own := opened.via(storeOn(t, set.Client()))
	opened.expect(2, mete.Allowed, 8)
	own.expect(2, mete.Allowed, 6)
	set.Sync()
	set.Primary.Kill()
	_ = opened.fails(1)
	set.Promote()

	opened.expectLeft(6)
	own.expectLeft(6)
	opened.expect(3, mete.Allowed, 3)
	own.expect(3, mete.Allowed, 0)
	opened.expect(1, mete.Limited, 0)
}

func TestClusterFaults(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *redistest.Cluster, mete.Store)
	}{
		{"limits in different slots are all or nothing", testAcrossSlots},
		{"flushed scripts", testClusterFlush},
		{"resharding", testResharding},
		{"a hung shard", testHungShard},
	} {
		t.Run(test.name+"/Open", func(t *testing.T) { test.run(t, cluster, storeAt(t, cluster.URL)) })
		t.Run(test.name+"/New", func(t *testing.T) { test.run(t, cluster, storeOn(t, cluster.Client())) })
	}
	t.Run("each shard dies in turn", func(t *testing.T) { testShardsFailApart(t, cluster) })
	t.Run("a dead shard", func(t *testing.T) {
		opened, own := storeAt(t, cluster.Servers[0].URL+"?cluster=true"), storeOn(t, cluster.Client())
		probes := probePerShard(t, cluster, opened)
		probes[0].via(own).expectLeft(9)
		cluster.Servers[1].Do("SAVE")
		cluster.Servers[1].Kill()
		for _, store := range []mete.Store{opened, own} {
			_ = probes[1].via(store).fails(1)
			probes[0].via(store).expect(0, mete.Allowed, 9)
			probes[2].via(store).expect(0, mete.Allowed, 9)
		}
		cluster.Servers[1].Restart()
		probes[1].expectLeft(9)
		probes[1].via(own).expectLeft(9)
	})
}

func emptyCluster(cluster *redistest.Cluster) {
	for _, server := range cluster.Servers {
		server.Do("FLUSHALL")
	}
}

// probePerShard returns a budget with 9 left on each server, in their order.
func probePerShard(t *testing.T, cluster *redistest.Cluster, store mete.Store) []probe {
	emptyCluster(cluster)
	probes := make([]probe, len(cluster.Servers))
	for subject, found := 0, 0; found < len(probes); subject++ {
		p := tenOf(t, store, strconv.Itoa(subject))
		p.expect(1, mete.Allowed, 9)
		for i, server := range cluster.Servers {
			if probes[i].store == nil && len(keysOn(t, server)) > 0 {
				probes[i] = p
				found++
			}
		}
	}
	return probes
}

func testAcrossSlots(t *testing.T, _ *redistest.Cluster, store mete.Store) {
	all := fleet.Entry{Key: mete.NewKey(t.Name() + "/all"), Limit: lasting(mete.AlgFixedWindow, 3), Cost: 1, OnFailure: mete.FailRefuse}
	user := func(name string) probe { return newProbe(t, store, name, lasting(mete.AlgFixedWindow, 2)) }
	want := []mete.Outcome{mete.Allowed, mete.Allowed, mete.Limited, mete.Allowed, mete.Limited}
	for i, name := range []string{"a", "a", "a", "{}", "}b{"} {
		if d, err := takeAll(t.Context(), store, user(name).charge(1), all); err != nil || d.Outcome != want[i] {
			t.Fatalf("call %d: got %+v, %v; want %v", i, d, err, want[i])
		}
	}
	user("}b{").expectLeft(2)
}

func testClusterFlush(t *testing.T, cluster *redistest.Cluster, store mete.Store) {
	probes := probePerShard(t, cluster, store)
	cluster.Servers[1].Do("SCRIPT", "FLUSH")
	if d, err := takeAll(t.Context(), store, probes[0].charge(1), probes[1].charge(1), probes[2].charge(1)); !d.Allowed() {
		t.Fatalf("got %+v, %v", d, err)
	}
	for _, p := range probes {
		p.expectLeft(8)
	}
}

func testResharding(t *testing.T, cluster *redistest.Cluster, store mete.Store) {
	const n = 1_000_000
	emptyCluster(cluster)
	window, log := newProbe(t, store, "a", lasting(mete.AlgFixedWindow, n)), newProbe(t, store, "a", lasting(mete.AlgSlidingLog, n))
	window.expect(1, mete.Allowed, n-1)
	log.expect(1, mete.Allowed, n-1)
	home := 0
	for len(keysOn(t, cluster.Servers[home])) == 0 {
		home++
	}
	slot := cluster.Servers[home].Do("CLUSTER", "KEYSLOT", keysOn(t, cluster.Servers[home])[0]).(int64)

	var counts outcomeCounts
	underLoad(func() { counts.add(takeAll(t.Context(), store, window.charge(1), log.charge(1))) }, func() {
		for i := range 6 {
			cluster.MoveSlot(int(slot), cluster.Servers[(home+i)%3], cluster.Servers[(home+i+1)%3], func() {
				before := counts.allowed.Load()
				redistest.Await(t, "calls during the move", func() bool { return counts.allowed.Load() > before+16 })
			})
		}
	})
	// A redirected call has not run, so even a failed one charged nothing.
	t.Logf("%d allowed, %d failed", counts.allowed.Load(), counts.failed.Load())
	window.expectLeft(n - 1 - counts.allowed.Load())
	log.expectLeft(n - 1 - counts.allowed.Load())
}

func testHungShard(t *testing.T, cluster *redistest.Cluster, store mete.Store) {
	probes := probePerShard(t, cluster, store)
	within := func(d time.Duration, charges ...fleet.Entry) error {
		ctx, cancel := context.WithTimeout(t.Context(), d)
		defer cancel()
		_, err := takeAll(ctx, store, charges...)
		return err
	}
	cluster.Servers[1].Pause()
	resume := sync.OnceFunc(cluster.Servers[1].Resume)
	defer resume()
	underLoad(func() { _ = within(20*time.Millisecond, probes[1].charge(0)) }, func() {
		promptly(t, "Take on the hung shard", func() error { return within(100*time.Millisecond, probes[1].charge(1)) })
		for i := range 18 {
			if err := within(2*time.Second, probes[i%2*2].charge(1)); err != nil {
				t.Fatalf("on a healthy shard: %v", err)
			}
		}
	})
	resume()
	probes[0].expectLeft(0)
	probes[2].expectLeft(0)
	if left := probes[1].left(); left < 8 {
		t.Errorf("one call used %d", 9-left)
	}
}

// The Cluster client resends on its own account, whatever MaxRetries says.
func TestClusterCallWhoseReplyIsLostIsNotResent(t *testing.T) {
	t.Parallel()
	proxy := redistest.StartProxy(t, "")
	server := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", redistest.FreePort(t),
		"--cluster-announce-ip", "127.0.0.1", "--cluster-announce-port", proxy.Addr[len("127.0.0.1:"):])
	proxy.Switch(server.Addr)
	server.Do("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
	own := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{proxy.Addr}})
	t.Cleanup(func() { _ = own.Close() })

	for name, store := range map[string]*redisstore.Store{"Open": storeAt(t, proxy.URL+"?cluster=true"), "New": storeOn(t, own)} {
		p := tenOf(t, store, name)
		p.expectLeft(10)
		store.WithoutHeartbeat()
		proxy.DropReply()
		_ = p.fails(3)
		p.expectLeft(7)
	}
}
