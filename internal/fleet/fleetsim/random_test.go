package fleetsim

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete"
)

var seeds = flag.Uint64("seeds", 60, "how many random fleets to simulate")

// TestRandomFleetsKeepTheBounds checks the bounds of docs/reference/fleet.md. A seed fixes
// the limits, requests and faults, but not the order of simultaneous goroutines:
// repeat a failure with -run 'Random/seed=N$' -count 20.
func TestRandomFleetsKeepTheBounds(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, func(f *fleet) {
				f.seed = seed
				(&run{fleet: f, random: rand.New(rand.NewPCG(seed, math.MaxUint64))}).play()
			})
		})
	}
}

const stormLength = 6 * time.Second

// run is one random fleet's life.
type run struct {
	*fleet
	random  *rand.Rand
	budgets []*budget
	live    []*node
	calls   sync.WaitGroup
	mu      sync.Mutex // guards the budgets
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (r *run) play() {
	size, requests := 1+r.random.IntN(6), 700
	switch r.seed % 100 {
	case 1:
		size, requests = 200, 3000
	case 2, 3:
		size, requests = 50, 2000
	}
	r.delay = pick(r.random, 0, ms, 5*ms, 15*ms)
	r.addBudgets(float64(requests) / stormLength.Seconds())
	r.live = slices.Clone(r.join(size))
	calm := r.seed%4 == 0

	r.at(time.Second)
	for end := r.now() + stormLength; r.now() < end; {
		if !calm {
			r.disturb()
		}
		// Demand comes in spells, so that blocks are both outgrown and left over.
		gap := float64(stormLength) / float64(requests) * pick(r.random, 0.05, 0.5, 1, 3)
		skew := pick(r.random, 1.0, 3, 10)
		for range requests / 12 {
			time.Sleep(time.Duration(r.random.ExpFloat64() * gap))
			r.request(r.live[int(math.Pow(r.random.Float64(), skew)*float64(len(r.live)))])
		}
	}

	r.fault = healthy
	for _, n := range r.live {
		n.link.set(healthy)
	}
	r.at(r.now() + 2*time.Second)
	for _, n := range r.live {
		want(r.fleet, "degraded 2 s after the last fault", n.take(exact(mete.TokenBucket(1, time.Second))).Degraded, false)
	}
	r.at(r.now() + 2500*ms)
	for _, n := range r.live {
		want(r.fleet, "nodes counted", n.failover.Nodes(), len(r.live))
	}
	r.calls.Wait()
	for _, b := range r.budgets {
		b.check(r.fleet, calm)
	}
}

func (r *run) addBudgets(demand float64) {
	for i := range 1 + r.random.IntN(3) {
		period := pick(r.random, 200*ms, time.Second, 3*time.Second)
		count := 1 + int64(demand*period.Seconds()*pick(r.random, 0.05, 0.3, 1, 4))
		c := charge{Key: mete.NewKey(fmt.Sprint("budget ", i)), Lease: r.random.IntN(3) > 0,
			OnFailure: pick(r.random, mete.FailLocal, mete.FailLocal, mete.FailLocal, mete.FailLocal, mete.FailAllow, mete.FailRefuse)}
		c.Limit = pick(r.random, mete.FixedWindow(count, period), mete.FixedWindow(count, period), mete.SlidingLog(count, period),
			mete.TokenBucket(count, period), mete.TokenBucket(count, period).WithBurst(1+count/4))
		r.budgets = append(r.budgets, &budget{charge: c, maxCost: pick[int64](r.random, 1, 1, 5), nodes: map[*node]*account{}})
	}
}

func (r *run) disturb() {
	i := r.random.IntN(len(r.live))
	switch n, to := r.live[i], fault(r.random.IntN(int(faults))); r.random.IntN(8) {
	case 0, 1: // an outage
		for _, n := range r.live {
			n.link.set(to)
		}
	case 2: // a partition
		for _, n := range r.live[i:] {
			n.link.set(to)
		}
	case 3, 4:
		for _, n := range r.live {
			n.link.set(healthy)
		}
	case 5:
		r.live = append(r.live, r.join(1+r.random.IntN(3))...)
	default:
		if len(r.live) == 1 {
			return
		}
		if r.live = slices.Delete(r.live, i, i+1); r.random.IntN(2) == 0 {
			n.link.set(refusing) // a crash: the remote never hears from it again
		} else {
			r.calls.Go(n.close)
		}
	}
}

// request charges some of the budgets, all or nothing.
func (r *run) request(n *node) {
	var budgets []*budget
	var charges []charge
	for i, b := range r.budgets {
		if i == 0 || r.random.IntN(2) == 0 {
			c := b.charge
			c.Cost = 1 + r.random.Int64N(b.maxCost)
			budgets, charges = append(budgets, b), append(charges, c)
		}
	}
	r.calls.Go(func() {
		start, fleetSize := time.Now(), n.failover.Nodes()
		decisions, err := n.takeAll(charges)
		all := mete.Combine(decisions)
		if took := time.Since(start); took > timeout || (err != nil) != (all.Outcome == mete.Unavailable) {
			r.Errorf("a request took %v, and got %+v, %v", took, decisions, err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		for i, b := range budgets {
			b.record(r.fleet, n, admission{start, time.Now(), charges[i].Cost, decisions[i].Receipt},
				all.Allowed(), decisions[i].Degraded, min(fleetSize, n.failover.Nodes()))
		}
	})
}

type admission struct {
	start, end    time.Time
	cost, receipt int64
}

// budget is one key, and everything that was admitted under it.
type budget struct {
	charge
	maxCost int64
	shared  []admission // on the remote's word
	nodes   map[*node]*account
}

// account is one node's part in a budget.
type account struct {
	shared      int64 // the cost admitted on the remote's word
	undecided   int64 // the cost that the failure policy judged
	mostHeld    int64 // paid for, and neither admitted nor given back
	local       []admission
	fewestNodes int64
}

func (b *budget) record(f *fleet, n *node, a admission, allowed, degraded bool, fleetSize int) {
	mine := b.nodes[n]
	if mine == nil {
		mine = &account{fewestNodes: math.MaxInt64}
		b.nodes[n] = mine
	}
	t := n.link.seen(b.Key)
	mine.mostHeld = max(mine.mostHeld, t.paid-t.returned-mine.shared)
	if degraded {
		mine.undecided += a.cost
	}
	switch {
	case !allowed:
	case !degraded:
		b.shared = append(b.shared, a)
		if mine.shared += a.cost; mine.shared > t.paid-t.returned {
			f.Errorf("%v: a node admitted %d, having paid for %d", b.Limit, mine.shared, t.paid-t.returned)
		}
	case b.OnFailure == mete.FailLocal:
		mine.local, mine.fewestNodes = append(mine.local, a), min(mine.fewestNodes, int64(fleetSize))
	case b.OnFailure == mete.FailRefuse:
		f.Errorf("%v: admitted without the remote, against the policy", b.Limit)
	}
}

func (b *budget) check(f *fleet, calm bool) {
	bucket := b.Limit.Algorithm() == mete.AlgTokenBucket
	rate := float64(b.Limit.Count()) / b.Limit.Period().Seconds()
	var held, total int64
	for n, mine := range b.nodes {
		t := n.link.seen(b.Key)
		if total += mine.shared; b.Leased() {
			held += max(mine.mostHeld, t.paid-t.returned-mine.shared)
		}
		if t.writtenBack > mine.undecided || bucket && t.writtenBack > 0 || !b.Leased() && t.paid > mine.shared+mine.undecided {
			f.Errorf("%v: sent twice: %+v, for %d shared and %d degraded", b.Limit, t, mine.shared, mine.undecided)
		}
		// A window's units need not go back once it has ended.
		if calm && (mine.undecided > 0 || (bucket || !b.Leased()) && t.paid-t.returned != mine.shared) {
			f.Errorf("%v: with no fault, %+v for %d shared and %d degraded", b.Limit, t, mine.shared, mine.undecided)
		}
		b.within(f, "a share", mine.local, max(b.Limit.Capacity()/mine.fewestNodes, 1), rate/float64(mine.fewestNodes))
	}
	if !bucket {
		held = 0
	} else if most := float64(b.Limit.Capacity()) + rate*f.now().Seconds(); float64(total) > most {
		f.Errorf("%v: admitted %d in all, over %v", b.Limit, total, most)
	}
	b.within(f, "the fleet", b.shared, b.Limit.Capacity()+held, rate)
}

// within checks the algorithm's bound. Each admission was decided at some time
// during its call.
func (b *budget) within(f *fleet, who string, admitted []admission, capacity int64, rate float64) {
	slices.SortFunc(admitted, func(a, b admission) int { return a.end.Compare(b.end) })
	var longest time.Duration
	for _, a := range admitted {
		longest = max(longest, a.end.Sub(a.start))
	}
	period, windows := b.Limit.Period(), map[int64]int64{}
	var used float64
	for i, a := range admitted {
		most := float64(capacity)
		switch b.Limit.Algorithm() {
		case mete.AlgFixedWindow: // in each window, capacity
			if end := time.UnixMicro(a.receipt); !a.start.Before(end) || a.end.Before(end.Add(-period)) {
				f.Errorf("%v: %s spent a unit of the window that ends at %v, at %v", b.Limit, who, end.Sub(f.epoch), a.start.Sub(f.epoch))
				return
			}
			windows[a.receipt] += a.cost
			used = float64(windows[a.receipt])
		case mete.AlgTokenBucket: // in any time T, capacity + rate × T
			used = max(used-rate*a.end.Sub(admitted[max(i-1, 0)].end).Seconds(), 0) + float64(a.cost)
			most += rate * (longest + time.Microsecond).Seconds()
		default: // in any period, capacity
			used = 0
			from := a.end.Add(time.Microsecond - period)
			for j := i; j >= 0 && admitted[j].end.After(from); j-- {
				if admitted[j].start.After(from) {
					used += float64(admitted[j].cost)
				}
			}
		}
		if used > most {
			f.Errorf("%v, leased %v: %s had admitted %.2f at %v, over %.2f", b.Limit, b.Leased(), who, used, a.end.Sub(f.epoch), most)
			return
		}
	}
}
