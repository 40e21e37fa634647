package explain

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/fleettest"
	"github.com/mete/mete/rulefile"
)

// inOutage is demand, on a fleet of real failover stores. It runs in a bubble.
func inOutage(t *testing.T, l mete.Limit, nodes int, offset, ticks int64) []int64 {
	t.Helper()
	stores := make([]*failover.Store, nodes)
	remote := fleettest.NewRemote(t)
	remote.Down.Store(true)
	for i := range stores {
		s, err := failover.New(remote.Config(nodes))
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		stores[i] = s
	}
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + time.Duration(offset)*time.Microsecond)))
	request := []*entry.Entry{{Key: mete.NewKey("k"), Limit: l, Cost: 1}}
	admitted := make([]int64, ticks)
	for i := range admitted {
		for _, s := range stores {
			for s.Take(t.Context(), request) == nil && request[0].Decision.Allowed() {
				admitted[i]++
			}
		}
		time.Sleep(time.Microsecond)
	}
	return admitted
}

func TestOutageFiguresAreThoseOfRealStores(t *testing.T) {
	const period, ticks = time.Millisecond, 1000
	for _, n := range []int64{2, 37} {
		for _, l := range []mete.Limit{
			mete.TokenBucket(n, period), mete.TokenBucket(n, period).WithBurst(11),
			mete.LeakyBucket(n, period).WithQueue(8),
			mete.FixedWindow(n, period), mete.SlidingLog(n, period), mete.SlidingWindow(n, period),
			mete.SlidingCounter(n, period),
		} {
			for _, nodes := range []int{1, 3, 5} {
				t.Run(fmt.Sprint(l, " on ", nodes), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						var atOnce, inPeriod int64
						for _, offset := range []int64{0, ticks - 1} {
							admitted := inOutage(t, l, nodes, offset, 2*ticks)
							atOnce, inPeriod = max(atOnce, peak(admitted, 2)), max(inPeriod, peak(admitted, ticks))
						}
						want := worstOf(failover.Share(l, int64(nodes)), period, int64(nodes))
						if atOnce != want.atOnce.Int64() || inPeriod != want.inPeriod.Int64() {
							t.Errorf("admitted %d at once and %d in a period, want %v and %v", atOnce, inPeriod,
								want.atOnce, want.inPeriod)
						}
					})
				})
			}
		}
	}
}

func TestWriteFleetGivesEachWorstCase(t *testing.T) {
	for _, c := range []struct {
		rule  string
		nodes int64
		want  []string
	}{
		{"limit: 100/min", 4, []string{
			"fleet       100 at once, and 199 in any minute, as on one node",
			"share       25 for each node, refilled at 100 per 4 minutes\n",
			"outage      100 at once, and 196 in any minute",
			"with both   200 at once, and 395 in any minute",
		}},
		{"limit: 100/min, lease: true", 4, []string{"199 in any minute, plus what nodes hold", "block is at most 50 "}},
		{"limit: 100/day, lease: true", 3,
			[]string{"leases add nothing", "33 for each node; less once the node has seen the key", "outage      198 at once (across a reset)"}},
		{"limit: 2/min, algorithm: sliding-log", 5,
			[]string{"1 for each node; a share is at least one", "outage      5 at once, and 5 in any minute",
				"7 in any minute"}},
		{"limit: 10/s, on_failure: allow", 4, []string{"outage      no bound"}},
		{"limit: 10/s, on_failure: refuse", 4, []string{"outage      adds nothing"}},
		{"limit: 100/s, cost: 26", 4, []string{"the cost of 26 is above a node's share of 25"}},
		{"limit: 10/s, scope: node, on_failure: allow", 4,
			[]string{"40 at once, and 76 in any second, as each node counts alone"}},
		{"limit: 10, algorithm: concurrency", 4,
			[]string{"fleet       10 in flight", "outage      8 in flight", "with both   18 in flight"}},
		{"limit: 10, algorithm: concurrency, adaptive: {min: 2}", 4,
			[]string{"40 in flight, as each node counts alone"}},
		{"limit: 9/s, key: [ip], overrides: [{match: {ip: 10.0.0.1}, limit: 80/s}]", 4,
			[]string{"    share       20 for each node"}},
		{"limit: 900000000000000/day, scope: node", 1_000_000, []string{"1,800,000,000,000,000,000,000 at once"}},
	} {
		f, err := rulefile.Parse("rules.yaml", []byte("rules: [{name: a, "+c.rule+"}]"))
		if err != nil {
			t.Fatal(err)
		}
		var got strings.Builder
		if err := Write(&got, f.Set, time.Time{}, c.nodes); err != nil {
			t.Fatal(err)
		}
		for _, want := range c.want {
			if !strings.Contains(got.String(), want) {
				t.Errorf("%s on %d nodes lacks %q:%s", c.rule, c.nodes, want, &got)
			}
		}
	}
}
