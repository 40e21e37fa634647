package fairsim

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/mete/mete"
)

var seeds = flag.Uint64("seeds", 1, "how many seeds each case is run with")

func simulate(t *testing.T, c Case, seed uint64) Run {
	t.Helper()
	run, err := c.Simulate(seed)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

// checkWorst holds each figure's worst value over the seeds to its target.
func checkWorst(t *testing.T, c Case) {
	t.Helper()
	worst := simulate(t, c, 1).Figures()
	for seed := uint64(2); seed <= *seeds; seed++ {
		for i, f := range simulate(t, c, seed).Figures() {
			isWorse := f.IsCap == (f.Value > worst[i].Value)
			if isWorse {
				worst[i] = f
			}
		}
	}
	for _, f := range worst {
		if f.Met() {
			t.Log(f)
		} else {
			t.Error(f)
		}
	}
}

func TestSharesAndHeadroomMeetTheirTargets(t *testing.T) {
	// This case misses its target of 30%, as docs/performance.md says. It must get no worse.
	missed := weighted(10, 50)
	for _, c := range Targets() {
		if c.Name == missed.Name {
			c = missed
		}
		t.Run(c.Name, func(t *testing.T) { checkWorst(t, c) })
	}
}

// The plain limit must miss a target of each case, or the case would show nothing.
func TestAPlainLimitMissesTheTargets(t *testing.T) {
	for _, c := range Targets() {
		t.Run(c.Name, func(t *testing.T) {
			figures := simulate(t, c.Plain(), 1).Figures()
			t.Log(figures)
			if figures[0].Met() {
				t.Errorf("met without shares or headroom: %v", figures[0])
			}
		})
	}
}

func TestABucketNeverGetsAheadOfThePlainOne(t *testing.T) {
	for _, c := range []Case{weighted(10, 30), besideAFlood(), priority(), comingAndGoing()} {
		plain := simulate(t, c.Plain(), 1)
		behind := 0
		for i, r := range simulate(t, c, 1).Requests {
			if plain.Requests[i].Admitted {
				behind++
			}
			if r.Admitted {
				behind--
			}
			if behind < 0 {
				t.Fatalf("%s: more admitted than by the plain limit, at %v", c.Name, r.At)
			}
		}
	}
}

func TestALoneTenantGetsTheWholeRateAndFourFifthsOfTheSlots(t *testing.T) {
	flood := []Flow{{Tenant: "alone", Rate: 2000}}
	bucket := Case{Limit: mete.TokenBucket(100, second), Fair: true, Length: length, Flows: flood}
	slots := Case{Limit: mete.Concurrency(100), Fair: true, Length: length, Flows: flood, Hold: second}
	atOnce := bucket
	atOnce.Length = second / 1000
	atOnce.Flows = []Flow{{Tenant: "alone", Rate: 500_000}}

	rate := simulate(t, bucket, 1).used(steady)
	held := simulate(t, slots, 1).peak()
	_, burst := simulate(t, atOnce, 1).count(whole)
	t.Logf("%.1f%% of the rate, %v of the burst, %v of the slots", rate, burst[0], held)
	if rate < 99 || burst[0] != 80 || held != 80 {
		t.Error("want the whole rate, and 80 of each")
	}
}

func TestSharesAreOnlyAsFineAsTheBurst(t *testing.T) {
	for _, row := range []struct {
		perWeight int64
		tolerance float64
	}{{100, 10}, {10, 40}, {2, 110}} {
		t.Run(fmt.Sprint(row.perWeight), func(t *testing.T) {
			c := weighted(20, row.tolerance)
			c.Limit = c.Limit.WithBurst(55 * row.perWeight)
			checkWorst(t, c)
		})
	}
}

func TestMaxMinPassesOnWhatAFlowLeaves(t *testing.T) {
	got := maxMin(100, []Flow{{Weight: 1}, {Weight: 2}, {Weight: 7}}, []float64{500, 500, 10})
	if want := []float64{30, 60, 10}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestThePeakShowsALimitThatIsExceeded(t *testing.T) {
	three := slices.Repeat([]Request{{Hold: second, Admitted: true}}, 3)
	for _, c := range []Case{
		{Limit: mete.TokenBucket(2, second), Length: second},
		{Limit: mete.Concurrency(2), Length: second, Hold: second},
	} {
		if got := (Run{c, three}).peak(); got != 150 {
			t.Errorf("%v: got %v, want 150", c.Limit, got)
		}
	}
}
