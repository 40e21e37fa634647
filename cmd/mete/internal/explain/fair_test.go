package explain

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func TestSharingIsSaidInWords(t *testing.T) {
	for terms, wants := range map[string][]string{
		"algorithm: concurrency, limit: 100, fair: {by: [tenant], weight: tier}, " +
			"overrides: [{match: {tier: '1'}, headroom: 40%}]": {
			"by tenant: busy tenants share a budget in proportion to tier",
			"a lone tenant of weight 1 gets 80 at once\n",
			"leaves 40 of the 100 slots (40%) to other traffic, so it admits at most 60 at once",
			"a lone tenant of weight 1 gets 48 at once\n",
		},
		"limit: 1000/s, fair: {by: [tenant]}": {
			"a lone tenant gets 800 at once, and the whole rate\n",
			"even while the busy tenants' weights add up to at most 10, and roughly even up to 100\n",
		},
		"limit: 1000/s, cost: 20, fair: {by: [tenant]}":        {"roughly even while the busy tenants' weights add up to at most 5;"},
		"limit: 100/s, burst: 1, fair: {by: [tenant]}":         {"and only about 1 per second", "uneven"},
		"limit: 10/s, headroom: 15%":                           {"leaves 2 of the burst of 10 (15%)"},
		"limit: 10/s, headroom: 100%, fair: {by: [tenant]}":    {"so it admits nothing\n"},
		"limit: 999999999999999/s, fair: {by: [tenant, tier]}": {"gets 799,999,999,999,999 at once"},
	} {
		yaml := "attributes: {tenant: {from: caller}, tier: {from: caller}}\nrules: [{name: db, " + terms + "}]"
		f, err := rulefile.Parse("rules.yaml", []byte(yaml))
		if err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		if err := Write(&out, f.Set, time.Now(), 0); err != nil {
			t.Fatal(err)
		}
		for _, want := range wants {
			if !strings.Contains(out.String(), want) {
				t.Errorf("no %q in%s", want, &out)
			}
		}
	}
}

func TestALoneTenantGetsWhatIsSaid(t *testing.T) {
	bucket := mete.TokenBucket(100, time.Second)
	for _, l := range []mete.Limit{
		bucket, bucket.WithBurst(10), bucket.WithBurst(333), mete.Concurrency(100), mete.Concurrency(17),
	} {
		for _, percent := range []int{0, 40, 85} {
			for _, cost := range []int64{1, 3} {
				s := newPortion(l, rules.FixedCost(cost), percent)
				if s.cost <= s.usable() {
					t.Run(fmt.Sprint(l, percent, cost), func(t *testing.T) { floodAlone(t, s, percent) })
				}
			}
		}
	}
}

// floodAlone holds a portion's figures to what a real store gives one tenant.
func floodAlone(t *testing.T, s portion, percent int) {
	now := time.Unix(1_800_000_000, 0)
	clock := func() time.Time { return now }
	memory, err := mete.NewMemory(mete.WithClock(clock))
	if err != nil {
		t.Fatal(err)
	}
	rule := rules.Rule{
		Name: "db", Limit: s.limit, Cost: rules.FixedCost(s.cost), Headroom: percent,
		Fair: rules.Fair{By: []string{rules.AttrVia}},
	}
	engine, err := rules.New(rules.Set{Rules: []rules.Rule{rule}}, memory, rules.WithClock(clock))
	if err != nil {
		t.Fatal(err)
	}
	drain := func() (units int64) {
		for {
			r := engine.NewRequest(rules.ViaAPI)
			result, err := engine.Take(t.Context(), r)
			if err != nil {
				t.Fatal(err)
			}
			allowed := result.Allowed()
			r.Release()
			if !allowed {
				return units
			}
			units += s.cost
		}
	}
	if got := drain(); got != s.loneAtOnce() {
		t.Errorf("got %d at once, but %d is said", got, s.loneAtOnce())
	}
	if s.limit.Algorithm() == mete.AlgConcurrency {
		return
	}
	const seconds = 20
	var total int64
	for range seconds * 200 {
		now = now.Add(5 * time.Millisecond)
		total += drain()
	}
	said := float64(min(s.loneRate(), s.limit.Count()))
	if got := float64(total) / seconds; math.Abs(got-said) > 0.1*said+float64(s.cost) {
		t.Errorf("got %.1f a second, but %.0f is said", got, said)
	}
}
