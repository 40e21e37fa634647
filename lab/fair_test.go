package lab

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/fairsim"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

// BenchmarkFairLive offers the simulation's cases, all at once, to three stores on one Redis.
func BenchmarkFairLive(b *testing.B) {
	server := redistest.Start(b)
	var nodes []mete.Store
	for range 3 {
		// A pause of the machine must not pass for an outage.
		node := must(redisstore.Open(server.URL, redisstore.WithTimeout(5*time.Second)))
		b.Cleanup(func() { _ = node.Close() })
		nodes = append(nodes, node)
	}
	var runs []fairsim.Run
	for _, c := range fairsim.Targets() {
		runs = append(runs, c.Offer(1))
	}
	inParallel(b, "live", len(runs), func(i int) error { return offerLive(b.Context(), nodes, runs[i]) })

	// b.Log would keep only the first ten lines.
	for _, run := range runs {
		var lags []time.Duration
		for _, r := range run.Requests {
			lags = append(lags, r.Answered-r.At)
		}
		slices.Sort(lags)
		fmt.Printf("%s: %d requests, p99 %v from arrival to answer\n", run.Name, len(lags), lags[len(lags)*99/100])
		for _, figure := range run.Figures() {
			fmt.Printf("    %v\n", figure)
		}
	}
	b.ReportMetric(0, "ns/op")
}

// offerLive sends each request at its time, to the nodes in turn, whether or not
// earlier ones have been answered. It writes the answers into the run.
func offerLive(ctx context.Context, nodes []mete.Store, run fairsim.Run) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	charges := run.Charges()
	start := time.Now()
	serve := func(node mete.Store, r *fairsim.Request) error {
		admitted, release, err := fairsim.Ask(ctx, node, charges[r.Flow])
		r.Admitted = admitted
		r.Answered = time.Since(start)
		if release == nil {
			return err
		}
		time.Sleep(r.Hold)
		return release()
	}
	var wg sync.WaitGroup
	for i := 0; i < len(run.Requests) && ctx.Err() == nil; i++ {
		r := &run.Requests[i]
		time.Sleep(time.Until(start.Add(r.At)))
		wg.Go(func() {
			if err := serve(nodes[i%len(nodes)], r); err != nil {
				fail(fmt.Errorf("%s: %w", run.Name, err))
			}
		})
	}
	wg.Wait()
	return context.Cause(ctx)
}

// BenchmarkFairDecision sets a fair decision beside a plain one, on one budget
// that 1,000 tenants share. A slot is taken and freed.
func BenchmarkFairDecision(b *testing.B) {
	const tenants = 1_000
	for _, limit := range []mete.Limit{mete.TokenBucket(1e9, time.Hour), mete.Concurrency(1_000)} {
		b.Run(fmt.Sprintf("memory/%s", limit.Algorithm()), func(b *testing.B) {
			ctx := b.Context()
			var both []contender
			for _, r := range fairAndPlain(must(mete.NewMemory()), limit, tenants) {
				both = append(both, contender{r.name, func(i int) bool { return r.call(ctx, i) == nil }})
			}
			ns := race(b, 1, 200_000, tenants, true, both...)
			b.ReportMetric(ns[0]/ns[1], "x-time")
		})
		for _, callers := range []int{1, 64} {
			b.Run(fmt.Sprintf("redis/%s/%d-callers", limit.Algorithm(), callers), func(b *testing.B) {
				s := oneServer(b)
				relay(b, s.servers, callers, tenants, fairAndPlain(s.store, limit, tenants)...)
			})
		}
	}
}

// fairAndPlain returns two ways to charge a budget: for the tenant with the call's number, and for nobody.
func fairAndPlain(store mete.Store, limit mete.Limit, tenants int) []remote {
	type scratch struct {
		charge     [1]mete.Charge
		settlement [1]mete.Settlement
		decision   [1]mete.Decision
	}
	isSlot := limit.Algorithm() == mete.AlgConcurrency
	way := func(name string, weight int, keys []mete.Key) remote {
		budget := mete.NewKey(name)
		pool := sync.Pool{New: func() any {
			s := new(scratch)
			s.charge[0] = mete.Charge{Key: budget, Limit: limit, Cost: 1, Weight: weight}
			s.settlement[0] = mete.Settlement{Key: budget, Limit: limit, Forget: true}
			return s
		}}
		return remote{name, func(ctx context.Context, i int) error {
			s := pool.Get().(*scratch)
			defer pool.Put(s)
			c := &s.charge[0]
			c.Tenant = keys[i]
			if isSlot {
				c.Holder = mete.NewHolder()
				c.Hold = time.Minute
			}
			err := store.Take(ctx, s.charge[:], s.decision[:])
			if isSlot && s.decision[0].Allowed() {
				s.settlement[0].Holder = c.Holder
				s.settlement[0].Tenant = c.Tenant
				err = store.Settle(ctx, s.settlement[:], s.decision[:])
			}
			return admitted(s.decision[0].Allowed(), err)
		}}
	}
	var keys []mete.Key
	for _, name := range shuffledKeys(tenants) {
		keys = append(keys, mete.NewKey("tenant").With(name))
	}
	return []remote{way("fair", 1, keys), way("plain", 0, make([]mete.Key, tenants))}
}
