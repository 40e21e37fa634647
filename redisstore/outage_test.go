package redisstore_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

// expectLocally makes a take that the node's share must decide.
func (p probe) expectLocally(cost int64, outcome mete.Outcome) {
	p.t.Helper()
	if d, err := p.under(mete.FailLocal).take(cost); err != nil || d.Outcome != outcome || !d.Degraded {
		p.t.Fatalf("%v, cost %d: got %+v, %v; want %v and degraded", p.limit, cost, d, err, outcome)
	}
}

// awaitLeft waits for usage that is written in the background.
func (p probe) awaitLeft(want int64) {
	p.t.Helper()
	redistest.Await(p.t, "usage to be written back", func() bool { return p.left() <= want })
	p.expectLeft(want)
}

// twoBeats is long enough for a probe, and for any write-back that is due.
const twoBeats = 1100 * time.Millisecond

func TestUsageFromBeforeRedisStartedIsWrittenBack(t *testing.T) {
	eitherClient(t, func(t *testing.T, open connector) {
		server := redistest.Start(t)
		server.Kill()
		p := newProbe(t, open(server.Addr), "a", lasting(mete.AlgFixedWindow, 5))
		for range 5 {
			p.expectLocally(1, mete.Allowed)
		}
		p.expectLocally(1, mete.Limited)
		server.Restart()
		p.awaitLeft(0)
		p.expect(1, mete.Limited, 0)
	})
}

func TestEachPolicyAnswersForANewKeyWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Kill()
	p := tenOf(t, storeAt(t, server.URL, redisstore.WithNodes(2)), "a")
	for _, p := range []probe{p, p.leased()} {
		for range 11 {
			if d, err := p.take(1); err == nil || d != (mete.Decision{Outcome: mete.Unavailable, Basis: mete.Uncounted, Degraded: true, Limit: 10}) {
				t.Fatalf("refuse: got %+v, %v", d, err)
			}
			if d, _ := p.under(mete.FailAllow).take(1); !d.Allowed() || !d.Degraded {
				t.Fatalf("allow: got %+v", d)
			}
		}
	}
	p.leased().expectLocally(5, mete.Allowed)
	p.expectLocally(1, mete.Limited)
}

func TestSlowRepliesAreNotWaitedFor(t *testing.T) {
	t.Parallel()
	proxy := redistest.StartProxy(t, redistest.Start(t).Addr)
	hasty := tenOf(t, storeAt(t, proxy.URL, redisstore.WithTimeout(250*time.Millisecond)), "a")
	calm := tenOf(t, storeAt(t, proxy.URL), "b").under(mete.FailLocal)
	hasty.expectLeft(10)
	calm.expectLeft(10)
	proxy.Delay(time.Second) // a call that waited would not be degraded
	hasty.expectLocally(1, mete.Allowed)
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Millisecond)
	defer cancel()
	if d, err := takeAll(ctx, calm.store, calm.charge(1)); err != nil || !d.Allowed() || !d.Degraded {
		t.Errorf("with a deadline: got %+v, %v", d, err)
	}
}

func TestOnlyTheCallWhoseReplyIsLostIsCountedTwice(t *testing.T) {
	t.Parallel()
	proxy := redistest.StartProxy(t, redistest.Start(t).Addr)
	store := storeAt(t, proxy.URL)
	p := newProbe(t, store, "a", lasting(mete.AlgFixedWindow, 1000))
	p.expectLeft(1000)
	used := int64(0)
	redistest.Await(t, "a take, and not a heartbeat, to lose its reply", func() bool {
		proxy.DropReply()
		d, _ := p.under(mete.FailLocal).take(3)
		used += 3
		return d.Allowed() && d.Degraded
	})
	time.Sleep(twoBeats)
	p.awaitLeft(1000 - used - 3)
}

func TestOnlyARealWriteEndsAnOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := storeAt(t, server.URL)
	p := newProbe(t, store, "a", lasting(mete.AlgSlidingLog, 20))
	p.expectLeft(20)
	server.Do("CONFIG", "SET", "min-replicas-to-write", 1)
	for range 10 {
		p.expectLocally(1, mete.Allowed)
	}
	for range 11 {
		time.Sleep(twoBeats / 11)
		if server.Do("PING"); !store.Down() {
			t.Fatal("the breaker is closed while Redis refuses writes")
		}
	}
	if keys := keysOn(t, server); len(keys) > 0 {
		t.Errorf("Redis gained %q", keys)
	}
	server.Do("CONFIG", "SET", "min-replicas-to-write", 0)
	p.awaitLeft(10)
}

func TestUsageReachesThePrimaryThatReplacesADemotedOne(t *testing.T) {
	eitherClient(t, func(t *testing.T, open connector) {
		old, next := redistest.Start(t), redistest.Start(t)
		proxy := redistest.StartProxy(t, old.Addr)
		p := tenOf(t, open(proxy.Addr), "a")
		p.expectLeft(10)
		old.Do("REPLICAOF", "127.0.0.1", next.Port())
		for range 4 {
			p.expectLocally(1, mete.Allowed)
		}
		proxy.Switch(next.Addr)
		p.awaitLeft(6)
		p.via(open(next.Addr)).expectLeft(6)
	})
}

// testShardsFailApart covers the shard that has the heartbeat, and the others.
func testShardsFailApart(t *testing.T, cluster *redistest.Cluster) {
	store := storeAt(t, cluster.URL)
	probes := probePerShard(t, cluster, store)
	for dead, server := range cluster.Servers {
		server.Do("SAVE")
		server.Kill()
		redistest.Await(t, "the breaker to open", func() bool {
			_ = probes[dead].fails(1)
			return store.Down()
		})
		probes[dead].expectLocally(4, mete.Allowed)
		for i, p := range probes {
			if d, err := p.peek(); i != dead && (err != nil || d.Degraded) {
				t.Errorf("shard %d, with %d dead: got %+v, %v", i, dead, d, err)
			}
		}
		server.Restart()
		probes[dead].awaitLeft(5)
	}
}

func TestOnlyCallsThatCannotHaveRunAreMarkedSo(t *testing.T) {
	t.Parallel()
	expect := func(fault string, store *redisstore.Store, notRun bool) {
		t.Helper()
		if _, err := tenOf(t, store.WithoutHeartbeat().Remote(), "a").take(1); err == nil || errors.Is(err, failover.ErrNotRun) != notRun {
			t.Errorf("%s: got %v; want an error, with not run = %v", fault, err, notRun)
		}
	}
	after := func(command ...any) string {
		server := redistest.Start(t)
		server.Do(command...)
		return server.URL
	}
	dead := redistest.Start(t)
	dead.Kill()
	expect("no server", storeAt(t, dead.URL), true)
	expect("no sentinel", storeAt(t, dead.URL+"?master_name=limits"), true)
	expect("no Cluster", storeAt(t, dead.URL+"?cluster=true"), true)
	for _, client := range []redis.UniversalClient{
		redis.NewClient(&redis.Options{Addr: dead.Addr, DialerRetries: 1}),
		redis.NewFailoverClient(&redis.FailoverOptions{SentinelAddrs: []string{dead.Addr}, MasterName: "limits", DialerRetries: 1, MaxRetries: -1}),
		redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{dead.Addr}, DialerRetries: 1}),
	} {
		expect("no server for the caller's client", storeOn(t, client), true)
		_ = client.Close()
	}
	expect("full", storeAt(t, after("CONFIG", "SET", "maxmemory", 1)), true)
	expect("a replica", storeAt(t, after("REPLICAOF", "127.0.0.1", dead.Port())), true)
	expect("too few replicas", storeAt(t, after("CONFIG", "SET", "min-replicas-to-write", 1)), true)
	expect("no permission", storeAt(t, after("ACL", "SETUSER", "default", "-@scripting")), true)
	locked := after("CONFIG", "SET", "requirepass", "right")
	expect("no password", storeAt(t, locked), true)
	expect("a wrong password", storeAt(t, locked+"?password=wrong"), true)
	expect("an error part of the way through", storeAt(t, after("ACL", "SETUSER", "default", "-set")), false)

	paused := redistest.Start(t)
	store := storeAt(t, paused.URL, redisstore.WithTimeout(500*time.Millisecond))
	tenOf(t, store, "a").expectLeft(10)
	paused.Pause()
	expect("no reply", store, false)

	// A proxy answers for a server that it has lost, perhaps after the call.
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				request := make([]byte, 4096)
				for _, err := conn.Read(request); err == nil; _, err = conn.Read(request) {
					_, _ = conn.Write([]byte("-ERR upstream failure\r\n"))
				}
			}()
		}
	}()
	expect("a proxy's error", storeAt(t, "redis://"+listener.Addr().String()), false)
}

func TestSharesFollowTheFleet(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	stores := []*redisstore.Store{storeAt(t, server.URL), storeAt(t, server.URL), storeAt(t, server.URL)}
	redistest.Await(t, "three nodes", func() bool { return stores[0].Nodes() == 3 })
	_ = stores[2].Close()
	redistest.Await(t, "two nodes", func() bool { return stores[0].Nodes() == 2 })
	server.Kill()
	p := tenOf(t, stores[0], "a")
	p.expectLocally(5, mete.Allowed)
	p.expectLocally(1, mete.Limited)
}

func TestLeasesStayInTheirOwnDatabase(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for db, calls := range map[string]int{"/1": 300, "/2": 500} {
		store := storeAt(t, server.URL+db)
		p := newProbe(t, store, "a", lasting(mete.AlgFixedWindow, 10_000))
		for range calls {
			if d, err := p.leased().take(1); err != nil || !d.Allowed() {
				t.Fatalf("got %+v, %v", d, err)
			}
		}
		defer func() { // once both have been used
			_ = store.Close()
			p.via(storeAt(t, server.URL+db)).expectLeft(int64(10_000 - calls))
		}()
	}
	if n := server.Do("DBSIZE"); n != int64(0) {
		t.Errorf("database 0 has %v keys", n)
	}
}
