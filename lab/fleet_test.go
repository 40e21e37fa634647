package lab

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

// scriptCalls counts the scripts that the servers have run, heartbeats included.
func (s servers) scriptCalls() (sum float64) {
	for _, server := range s {
		stats := must(server.InfoMap(context.Background(), "commandstats").Result())["Commandstats"]
		for _, command := range []string{"cmdstat_eval", "cmdstat_evalsha"} {
			if calls, _, ok := strings.Cut(strings.TrimPrefix(stats[command], "calls="), ","); ok {
				sum += must(strconv.ParseFloat(calls, 64))
			}
		}
	}
	return sum
}

// hammer has each caller make one call after another for a quarter of a second.
// It reads no clock between calls, which would cost a leased one a third more.
func (f flood) hammer(call func(key string) bool) (calls, allowed, perSecond float64) {
	var stop atomic.Bool
	var made, passed atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	time.AfterFunc(250*time.Millisecond, func() { stop.Store(true) })
	for caller := range f.callers {
		wg.Go(func() {
			var n, ok int64
			i := caller * len(f.keys) / f.callers
			for ; !stop.Load(); n++ {
				if call(f.keys[i]) {
					ok++
				}
				i++
				if i == len(f.keys) {
					i = 0
				}
			}
			made.Add(n)
			passed.Add(ok)
		})
	}
	wg.Wait()
	calls = float64(made.Load())
	return calls, float64(passed.Load()), calls / time.Since(start).Seconds()
}

func middle(figures []float64) float64 { return slices.Sorted(slices.Values(figures))[len(figures)/2] }

// BenchmarkHotKey sets one leased key beside redis_rate, when every call is
// admitted and when nearly all are refused.
func BenchmarkHotKey(b *testing.B) {
	hot := []string{"hot"}
	for _, row := range []flood{
		{"admitted/64-callers", 1e9, 64, hot, true},
		{"admitted/1-caller", 1e9, 1, hot, true},
		{"refused/64-callers", 100, 64, hot, false},
	} {
		b.Run(row.name, func(b *testing.B) {
			s := oneServer(b)
			row.run(b, s, row.shared(s, mete.WithLease()))
		})
	}
	// Only rules can record, so these two include the engine.
	for name, record := range map[string]bool{"rule/64-callers": false, "recorded-rule/64-callers": true} {
		b.Run(name, func(b *testing.B) {
			s := oneServer(b)
			flood{name, 1e9, 64, hot, true}.run(b, s, leasedRule(s, record))
		})
	}
}

func leasedRule(s site, record bool) func(key string) (mete.Decision, error) {
	rule := rules.Rule{
		Name: "api", Key: []string{"tenant"}, Limit: mete.CalendarWindow(1e14, mete.Month), Lease: true, Record: record,
	}
	set := rules.Set{Attributes: []rules.Attribute{{Name: "tenant"}}, Rules: []rules.Rule{rule}}
	engine := must(rules.New(set, s.store))
	return func(key string) (mete.Decision, error) {
		req := engine.NewRequest(rules.ViaAPI)
		defer req.Release()
		if err := req.Set("tenant", key); err != nil {
			return mete.Decision{}, err
		}
		res, err := engine.Take(context.Background(), req)
		return res.Decision, err
	}
}

// BenchmarkRefusedFlood sets exact limits beside redis_rate, when nearly all calls are refused.
func BenchmarkRefusedFlood(b *testing.B) {
	for _, row := range []flood{
		{"one-key", 100, 64, shuffledKeys(1), false},
		{"1000-keys", 1, 64, shuffledKeys(1000), false},
	} {
		b.Run(row.name, func(b *testing.B) {
			s := oneServer(b)
			row.run(b, s, row.shared(s))
		})
	}
}

// A flood is callers who ask for keys in turn, as fast as they can, under so many a second.
type flood struct {
	name          string
	rate, callers int
	keys          []string
	admit         bool
}

func (f flood) shared(s site, opts ...mete.SharedOption) func(key string) (mete.Decision, error) {
	shared := must(mete.NewShared(s.store, "api", mete.TokenBucket(int64(f.rate), time.Second), opts...))
	return func(key string) (mete.Decision, error) { return shared.Take(context.Background(), key, 1) }
}

func (f flood) run(b *testing.B, s site, take func(key string) (mete.Decision, error)) {
	peer := redis_rate.NewLimiter(s.client)
	var own, theirs, ratios []float64
	var decisions, sent float64
	for range 5 * b.N {
		before := s.store.Stats().BatchSize.Sum
		calls, allowed, rate := f.hammer(func(key string) bool {
			d, err := take(key)
			return err == nil && d.Allowed() && !d.Degraded
		})
		decisions += calls
		sent += s.store.Stats().BatchSize.Sum - before
		if f.admit && allowed < calls || !f.admit && allowed > calls/20 {
			b.Fatalf("%.0f of %.0f calls were admitted", allowed, calls)
		}
		_, _, peerRate := f.hammer(func(key string) bool {
			return must(peer.Allow(context.Background(), key, redis_rate.PerSecond(f.rate))).Allowed > 0
		})
		own, theirs, ratios = append(own, rate), append(theirs, peerRate), append(ratios, rate/peerRate)
	}
	report(b, map[string]float64{
		"mete/s": middle(own), "redis_rate/s": middle(theirs), "ratio": middle(ratios),
		"reach-redis-%": 100 * sent / decisions,
	})
}

func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, figure := range figures {
		b.ReportMetric(figure, unit)
	}
}

// BenchmarkColdKeys sets leased keys that are each used about once a second or
// less beside the same without a lease. Its ratios are leased over exact.
func BenchmarkColdKeys(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint(callers, "-callers"), func(b *testing.B) {
			s, keys := oneServer(b), shuffledKeys(300_000)
			cold := func(name string, opts ...mete.SharedOption) remote {
				shared := must(mete.NewShared(s.store, name, deepBucket, opts...))
				var next atomic.Int64
				return remote{name, func(ctx context.Context, _ int) error {
					d, err := shared.Take(ctx, keys[int(next.Add(1))%len(keys)], 1)
					return admitted(d.Allowed() && !d.Degraded, err)
				}}
			}
			relay(b, s.servers, callers, 1000, cold("leased", mete.WithLease()), cold("exact"))
		})
	}
}

// fleet is four nodes, each with its own store, that share one limit.
type fleet [4]*mete.Shared

func newFleet(b *testing.B, server *redistest.Server, limit mete.Limit, opts ...mete.SharedOption) (f fleet) {
	for i := range f {
		store := must(redisstore.Open(server.URL, redisstore.WithLogger(slog.New(slog.DiscardHandler))))
		b.Cleanup(func() { _ = store.Close() })
		f[i] = must(mete.NewShared(store, "api", limit, opts...))
	}
	time.Sleep(1200 * time.Millisecond) // two heartbeats, to count each other
	return f
}

// reply is one call's decision, with when it was asked for and when it came.
type reply struct {
	mete.Decision
	node       int
	asked, got time.Time
}

var (
	skewed = [4]float64{0.70, 0.20, 0.09, 0.01}
	even   = [4]float64{0.25, 0.25, 0.25, 0.25}
)

// offer makes calls at a steady rate, split between the nodes, whether or not
// earlier ones have been answered.
func (f fleet) offer(rate float64, split [4]float64, length time.Duration) []reply {
	replies := make([]reply, 0, int(rate*length.Seconds())+len(f))
	var sent [4]int
	var wg sync.WaitGroup
	for start := time.Now(); time.Since(start) < length; time.Sleep(200 * time.Microsecond) {
		due := rate * min(time.Since(start), length).Seconds()
		for node := range f {
			for ; sent[node] < int(due*split[node]); sent[node]++ {
				replies = append(replies, reply{node: node})
				r := &replies[len(replies)-1]
				wg.Go(func() {
					r.asked = time.Now()
					r.Decision, _ = f[node].Take(context.Background(), "hot", 1)
					r.got = time.Now()
				})
			}
		}
	}
	wg.Wait()
	return replies
}

func count(replies []reply, match func(reply) bool) (n float64) {
	for _, r := range replies {
		if match(r) {
			n++
		}
	}
	return n
}

func isAllowed(r reply) bool  { return r.Allowed() }
func isDegraded(r reply) bool { return r.Degraded }

// BenchmarkFleet offers four nodes a leased limit's double, and four fifths of
// it, split 70/20/9/1, for ten whole seconds.
func BenchmarkFleet(b *testing.B) {
	const length = 10 * time.Second
	for _, rate := range []int64{500, 10_000} {
		for _, limit := range []mete.Limit{mete.TokenBucket(rate, time.Second), mete.FixedWindow(rate, time.Second)} {
			for _, demand := range []float64{2, 0.8} {
				b.Run(fmt.Sprintf("%s/%d/demand-%v", limit.Algorithm(), rate, demand), func(b *testing.B) {
					site := redistest.Start(b)
					f, watch := newFleet(b, site, limit, mete.WithLease()), servers{site.Client()}
					start := time.Now().Truncate(time.Second).Add(time.Second)
					time.Sleep(time.Until(start))
					before := watch.scriptCalls()
					replies := f.offer(demand*float64(rate), skewed, length)
					offered := float64(len(replies))
					figures := map[string]float64{"redis-calls-%": 100 * (watch.scriptCalls() - before) / offered}
					if n := count(replies, isDegraded); n > 0 {
						b.Fatalf("%.0f answers were degraded", n)
					}
					if demand < 1 {
						figures["refused-%"] = 100 - 100*count(replies, isAllowed)/offered
						report(b, figures)
						return
					}
					quota := float64(rate) * length.Seconds()
					if limit.Algorithm() == mete.AlgTokenBucket {
						quota += float64(limit.Capacity())
					}
					used := count(replies, func(r reply) bool { return r.Allowed() && r.got.Sub(start) < length })
					if used > quota {
						b.Errorf("%.0f were admitted, of a quota of %.0f", used, quota)
					}
					figures["quota-used-%"] = 100 * used / quota
					for node, part := range skewed {
						figures[fmt.Sprintf("node%d-served-%%", node)] = 100 * count(replies, func(r reply) bool { return r.node == node && r.Allowed() }) / (part * offered)
					}
					report(b, figures)
				})
			}
		}
	}
}

// BenchmarkHung freezes Redis under 1,000 calls a second, with the default
// timeout of 250 ms. It then sets a call with the breaker open beside Memory's.
func BenchmarkHung(b *testing.B) {
	for name, opts := range map[string][]mete.SharedOption{"exact": nil, "leased": {mete.WithLease()}} {
		b.Run(name, func(b *testing.B) {
			server, limit := redistest.Start(b), mete.TokenBucket(1e9, time.Second)
			f := newFleet(b, server, limit, opts...)
			time.AfterFunc(time.Second, server.Pause)
			paused := time.Now().Add(time.Second)
			var slowest, open time.Duration
			for _, r := range f.offer(1000, even, 4*time.Second) {
				took := r.got.Sub(r.asked)
				if slowest = max(slowest, took); took > 50*time.Millisecond {
					open = max(open, r.got.Sub(paused))
				}
			}
			on := func(name string, shared *mete.Shared) contender {
				return contender{name, func(int) bool {
					d, _ := shared.Take(context.Background(), "hot", 1)
					return d.Allowed()
				}}
			}
			ns := race(b, 1, 200_000, 1, true, on("open", f[0]), on("memory", must(mete.NewShared(must(mete.NewMemory()), "api", limit))))
			report(b, map[string]float64{"slowest-ms": slowest.Seconds() * 1e3, "last-wait-ends-ms": open.Seconds() * 1e3, "ratio": ns[0] / ns[1]})
			server.Resume()
		})
	}
}

// BenchmarkOutage takes Redis away for 30 s from four nodes that are evenly
// offered twice a token bucket's rate, and brings it back.
func BenchmarkOutage(b *testing.B) {
	const rate, lead, outage = 1000, 2 * time.Second, 30 * time.Second
	for _, row := range []struct {
		name     string
		down, up func(*redistest.Server)
		opts     []mete.SharedOption
	}{
		{"hung", (*redistest.Server).Pause, (*redistest.Server).Resume, nil},
		{"killed-leased", (*redistest.Server).Kill, (*redistest.Server).Restart, []mete.SharedOption{mete.WithLease()}},
	} {
		b.Run(row.name, func(b *testing.B) {
			server := redistest.Start(b)
			f := newFleet(b, server, mete.TokenBucket(rate, time.Second), row.opts...)
			done := make(chan []reply, 1)
			go func() { done <- f.offer(2*rate, even, lead+outage+3*time.Second) }()
			time.Sleep(lead)
			row.down(server)
			down := time.Now()
			time.Sleep(outage)
			up := time.Now()
			row.up(server)

			replies, last := <-done, up
			for _, r := range replies {
				if r.Degraded && r.got.After(last) {
					last = r.got
				}
			}
			if replies[len(replies)-1].Degraded {
				b.Fatal("the fleet did not recover")
			}
			during := count(replies, func(r reply) bool { return r.Allowed() && r.asked.After(down) && r.asked.Before(up) })
			report(b, map[string]float64{"of-rate-%": 100 * during / (rate * up.Sub(down).Seconds()), "recovery-ms": last.Sub(up).Seconds() * 1e3})
		})
	}
}
