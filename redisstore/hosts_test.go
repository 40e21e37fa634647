package redisstore_test

import (
	"bufio"
	"cmp"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
)

// startHiddenShards returns the URL of a server that keeps a script to one slot,
// and whose user may not run CLUSTER.
func startHiddenShards(t *testing.T) string {
	server := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", redistest.FreePort(t))
	server.Do("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
	redistest.Await(t, "the Cluster to form", func() bool {
		return strings.Contains(server.Client().ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})
	return documentedUser(t, server)
}

func TestShardsBehindOneAddressAreExactWithNoSetting(t *testing.T) {
	t.Parallel()
	url := startHiddenShards(t)

	t.Run("concurrent callers", func(t *testing.T) {
		store := storeAt(t, url)
		var counts outcomeCounts
		var callers sync.WaitGroup
		for i := range 16 {
			p := newProbe(t, store, fmt.Sprint(i), lasting(mete.AlgFixedWindow, 20))
			callers.Go(func() {
				for range 30 {
					counts.add(p.take(1))
				}
			})
		}
		callers.Wait()
		if allowed, failed := counts.allowed.Load(), counts.failed.Load(); allowed != 16*20 || failed != 0 {
			t.Errorf("%d were allowed, and %d failed", allowed, failed)
		}
	})
	t.Run("a first request that spans slots", func(t *testing.T) {
		store := storeAt(t, url)
		a, b := tenOf(t, store, "a"), newProbe(t, store, "b", lasting(mete.AlgFixedWindow, 4))
		for _, want := range []mete.Outcome{mete.Allowed, mete.Limited} {
			if d, err := takeAll(t.Context(), store, a.charge(3), b.charge(3)); err != nil || d.Outcome != want || d.Degraded {
				t.Fatalf("got %+v, %v; want %v", d, err, want)
			}
		}
		a.expectLeft(7)
		b.expectLeft(1)
	})
	t.Run("first amendments that span slots", func(t *testing.T) {
		store := storeAt(t, url)
		a, b := tenOf(t, store, "a"), tenOf(t, store, "b")
		amendments := []mete.Amendment{{Key: a.key, Limit: a.limit, Change: 2}, {Key: b.key, Limit: b.limit, Change: 3}}
		decisions := make([]mete.Decision, 2)
		if err := store.Amend(t.Context(), amendments, decisions); err != nil || decisions[0].Degraded {
			t.Fatalf("got %+v, %v", decisions, err)
		}
		a.expectLeft(8)
		b.expectLeft(7)
	})
}

func TestNoCallFailsAfterTheServerClosesIdleTLSConnections(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t, x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	port := redistest.FreePort(t)
	server := redistest.Start(t, "--timeout", "1",
		"--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no")
	p := tenOf(t, storeAt(t, "rediss://127.0.0.1:"+port+"?tls_ca="+cert).WithoutHeartbeat(), "a")
	info := func(section, name string) string {
		return server.Client().InfoMap(t.Context(), section).Item(section, name)
	}
	p.expect(1, mete.Allowed, 9)
	redistest.Await(t, "Redis to close them", func() bool { return info("Clients", "connected_clients") == "1" })
	p.expect(1, mete.Allowed, 8)

	dialled := info("Stats", "total_connections_received")
	p.expect(1, mete.Allowed, 7)
	p.expect(1, mete.Allowed, 6)
	if now := info("Stats", "total_connections_received"); now != dialled {
		t.Errorf("a sound connection was dropped: %s were made, and then %s", dialled, now)
	}
}

// redis6Replies were recorded from Redis 6.2.6, which Debian does not package.
var redis6Replies = map[string]string{
	"evalsha": "-NOSCRIPT No matching script. Please use EVAL.\r\n",
	"eval":    "-ERR Error compiling script (new function): user_script:1: unexpected symbol near '#'\r\n",
}

// replayRedis6 answers scripts as Redis 6 does, and knows no other command.
func replayRedis6(conn net.Conn) {
	defer conn.Close()
	r := bufio.NewReader(conn)
	for {
		var words []string
		var count, size int
		if _, err := fmt.Fscanf(r, "*%d\r\n", &count); err != nil {
			return
		}
		for range count {
			_, _ = fmt.Fscanf(r, "$%d\r\n", &size)
			word := make([]byte, size+2)
			_, _ = io.ReadFull(r, word)
			words = append(words, string(word[:size]))
		}
		_, _ = io.WriteString(conn, cmp.Or(redis6Replies[words[0]], "-ERR unknown command\r\n"))
	}
}

func TestRedis6IsSaidToBeTooOld(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go replayRedis6(conn)
		}
	}()
	p := tenOf(t, storeAt(t, "redis://"+listener.Addr().String()), "a")
	for range 5 { // before and after the breaker opens
		if err := p.fails(1); !strings.Contains(err.Error(), "needs Redis 7 or later") {
			t.Fatalf("the cause is %v", err)
		}
	}
}
