package lab

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

// A slow refill keeps every key live, and a deep bucket admits every call.
const deepRate, deepBurst = 10, 5_000_000

var (
	deepBucket = mete.TokenBucket(deepRate, time.Minute).WithBurst(deepBurst)
	deepGCRA   = redis_rate.Limit{Rate: deepRate, Period: time.Minute, Burst: deepBurst}
)

// site is a fresh Redis, with mete's store on it and a client for the peers.
type site struct {
	servers
	store  *redisstore.Store
	client redis.UniversalClient
}

// peerPool keeps the peers' callers from queueing for a connection.
const peerPool = 256

func newSite(b *testing.B, url string, client redis.UniversalClient, addrs ...string) site {
	s := site{store: must(redisstore.Open(url)), client: client}
	b.Cleanup(func() { _, _ = s.store.Close(), client.Close() })
	for _, addr := range addrs {
		server := redis.NewClient(&redis.Options{Addr: addr})
		b.Cleanup(func() { _ = server.Close() })
		s.servers = append(s.servers, server)
	}
	return s
}

func oneServer(b *testing.B) site {
	server := redistest.Start(b)
	return newSite(b, server.URL, redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: peerPool}), server.Addr)
}

func threeShards(b *testing.B) site {
	cluster := redistest.StartCluster(b)
	var addrs []string
	for _, server := range cluster.Servers {
		addrs = append(addrs, server.Addr)
	}
	return newSite(b, cluster.URL, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, PoolSize: peerPool}), addrs...)
}

func (s site) mete(limit mete.Limit, keys []string) remote {
	shared := must(mete.NewShared(s.store, "api", limit))
	return remote{"mete", func(ctx context.Context, i int) error {
		d, err := shared.Take(ctx, keys[i], 1)
		return admitted(d.Allowed(), err)
	}}
}

func (s site) redisRate(limit redis_rate.Limit, keys []string) remote {
	l := redis_rate.NewLimiter(s.client)
	return remote{"redis_rate", func(ctx context.Context, i int) error {
		res, err := l.Allow(ctx, keys[i], limit)
		return admitted(err == nil && res.Allowed > 0, err)
	}}
}

func (s site) ulule(keys []string) remote {
	l := limiter.New(must(ululeredis.NewStore(s.client)), limiter.Rate{Period: time.Hour, Limit: deepBurst})
	return remote{"ulule", func(ctx context.Context, i int) error {
		res, err := l.Get(ctx, keys[i])
		return admitted(!res.Reached, err)
	}}
}

// BenchmarkRedis sets a token bucket beside the peers, on the same servers. Its
// ratios are mete's figure over redis_rate's.
func BenchmarkRedis(b *testing.B) {
	for _, row := range []struct {
		name          string
		start         func(*testing.B) site
		callers, keys int
	}{
		{"64-callers", oneServer, 64, 10_000},
		{"256-callers", oneServer, 256, 10_000},
		{"one-key", oneServer, 64, 1},
		{"one-caller", oneServer, 1, 1_000},
		{"cluster", threeShards, 64, 10_000},
	} {
		b.Run(row.name, func(b *testing.B) {
			s, keys := row.start(b), shuffledKeys(row.keys)
			relay(b, s.servers, row.callers, row.keys, s.mete(deepBucket, keys), s.redisRate(deepGCRA, keys), s.ulule(keys))
		})
	}
	b.Run("three-limits", threeLimits)
	b.Run("memory", memoryPerKey)
}

// threeLimits charges one subject under three names, which takes the peers
// three calls.
func threeLimits(b *testing.B) {
	s, keys := oneServer(b), shuffledKeys(10_000)
	var bases [3]mete.Key
	var named [3][]string
	for n, name := range []string{"a", "b", "c"} {
		bases[n] = mete.NewKey(name)
		for _, key := range keys {
			named[n] = append(named[n], name+":"+key)
		}
	}
	thrice := func(peer func(keys []string) remote) remote {
		each := []remote{peer(named[0]), peer(named[1]), peer(named[2])}
		return remote{each[0].name, func(ctx context.Context, i int) error {
			for _, r := range each {
				if err := r.call(ctx, i); err != nil {
					return err
				}
			}
			return nil
		}}
	}
	together := remote{"mete", func(ctx context.Context, i int) error {
		var charges [3]mete.Charge
		var decisions [3]mete.Decision
		for n, base := range bases {
			charges[n] = mete.Charge{Key: base.With(keys[i]), Limit: deepBucket, Cost: 1}
		}
		err := s.store.Take(ctx, charges[:], decisions[:])
		return admitted(mete.Combine(decisions[:]).Allowed(), err)
	}}
	relay(b, s.servers, 64, len(keys), together, thrice(func(keys []string) remote { return s.redisRate(deepGCRA, keys) }), thrice(s.ulule))
}

// memoryPerKey reports what Redis frees, per key, when it is emptied of live
// keys that were made from 36 characters.
func memoryPerKey(b *testing.B) {
	s, keys, random := oneServer(b), make([]string, 30_000), rand.New(rand.NewPCG(1, 2))
	for i := range keys {
		keys[i] = fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", i, random.IntN(1<<16), random.IntN(1<<16), random.IntN(1<<16), random.Int64N(1<<48))
	}
	const day = 24 * time.Hour
	for b.Loop() {
		for name, r := range map[string]remote{
			"token-bucket": s.mete(mete.TokenBucket(100, day), keys),
			"leaky-bucket": s.mete(mete.LeakyBucket(100, day).WithQueue(10), keys),
			"fixed-window": s.mete(mete.FixedWindow(100, day), keys),
			"redis_rate":   s.redisRate(redis_rate.Limit{Rate: 100, Burst: 100, Period: day}, keys),
			"ulule":        s.ulule(keys),
		} {
			r.touch(b, len(keys))
			r.touch(b, len(keys)) // Redis keeps a value that was overwritten in place differently
			const heartbeat = 3
			if live := int(must(s.client.DBSize(b.Context()).Result())); live < len(keys) || live > len(keys)+heartbeat {
				b.Fatalf("%s left %d keys of %d", name, live, len(keys))
			}
			// Clients' buffers come and go by themselves.
			held := func() float64 { return s.info("memory", "used_memory") - s.info("memory", "mem_clients_normal") }
			full := held()
			must(s.client.FlushAll(b.Context()).Result())
			b.ReportMetric((full-held())/float64(len(keys)), name+"-B/key")
		}
	}
	b.ReportMetric(0, "ns/op")
}
