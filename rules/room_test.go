package rules_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

const roomBudget = 1 << 20

// ruleOn returns a rule that applies to the requests that have its attribute.
func ruleOn(attribute string, limit mete.Limit) rules.Rule {
	return rules.Rule{Name: attribute, Key: []string{attribute}, Limit: limit}
}

var threeADay = mete.FixedWindow(3, 24*time.Hour)

func smallRig(t *testing.T, set ...rules.Rule) *rig {
	r := &rig{T: t, now: start}
	r.useMemory(roomBudget)
	r.load(set...)
	return r
}

// newKeys takes once from each of n keys, and counts the exact admissions.
func (r *rig) newKeys(prefix string, n int) (exact int) {
	r.Helper()
	for i := range n {
		if res := r.take(fmt.Sprint(prefix, i)); res.Allowed() && !res.Degraded {
			exact++
		}
	}
	if r.memory().Bytes() > r.memory().MaxBytes() {
		r.Fatalf("%d bytes in a budget of %d", r.memory().Bytes(), r.memory().MaxBytes())
	}
	return exact
}

func (r *rig) hasRoomFor(prefix string, n int) {
	r.Helper()
	if exact := r.newKeys(prefix, n); exact != n {
		r.Errorf("%d of %d keys like %q were counted exactly", exact, n, prefix)
	}
}

func TestAFloodLeavesAnIdleRuleItsRoom(t *testing.T) {
	limits := []mete.Limit{
		threeADay, mete.SlidingLog(3, time.Hour), mete.TokenBucket(3, time.Hour).WithWarmup(time.Hour),
	}
	for _, flooded := range limits {
		for other, tenants := range map[int]int{0: 4000, 1: 1200} {
			r := smallRig(t, ruleOn("user", flooded), ruleOn("tenant", limits[other]))
			r.newKeys("user=", 25_000)
			r.hasRoomFor("tenant=", tenants)
		}
	}
}

func TestALoneRuleUsesNearlyAllAndLeavesRoomForAReload(t *testing.T) {
	r := smallRig(t, ruleOn("user", threeADay))
	if exact := r.newKeys("user=", 25_000); exact*56 < roomBudget*88/100 {
		t.Errorf("room for only %d keys", exact)
	}
	r.reload(ruleOn("user", threeADay), ruleOn("tenant", threeADay))
	r.newKeys("user=more", 5000)
	r.hasRoomFor("tenant=", 1000)
}

func TestOverflowSharesBudgetsAndStartsNoBan(t *testing.T) {
	rule := ruleOn("user", threeADay)
	rule.Ban = 48 * time.Hour
	r := smallRig(t, rule)
	r.admits(1, 1, "user=known")
	overflowed := 0
	for i := range 25_000 {
		res := r.take(fmt.Sprint("user=", i))
		if res.Outcome == mete.Unavailable || res.Banned || !res.Allowed() && !res.Degraded {
			t.Fatalf("key %d: %+v", i, res.Decision)
		}
		if res.Allowed() && res.Degraded {
			overflowed++
		}
	}
	if overflowed != 256*3 {
		t.Errorf("the shared budgets admitted %d", overflowed)
	}
	r.admits(2, 3, "user=known")
	if res := r.take("user=known"); !res.Banned || res.Degraded {
		t.Errorf("a known key: %+v", res.Decision)
	}
}

func TestARemovedRuleGivesUpItsRoomOnlyWhenItIsNeeded(t *testing.T) {
	flooded, tenants := ruleOn("user", threeADay), ruleOn("tenant", mete.SlidingLog(3, time.Hour))
	r := smallRig(t, flooded)
	r.admits(3, 3, "user=known")
	r.newKeys("user=", 25_000)
	r.reload(tenants)
	r.hasRoomFor("tenant=few", 10)
	r.reload(tenants, flooded)
	r.admits(0, 1, "user=known")
	r.reload(tenants)
	r.hasRoomFor("tenant=", 5000)
}

func TestRoomsOutlastRestarts(t *testing.T) {
	flooded, tenants := ruleOn("user", threeADay), ruleOn("tenant", threeADay)
	r := smallRig(t, flooded, tenants)
	r.admits(3, 3, "user=known")
	restart := func(set ...rules.Rule) {
		var file bytes.Buffer
		if err := r.memory().Save(&file); err != nil {
			t.Fatal(err)
		}
		r = smallRig(t, set...)
		if err := r.memory().Restore(&file); err != nil {
			t.Fatal(err)
		}
	}
	for round := range 4 {
		r.newKeys(fmt.Sprint("user=", round, "-"), 20_000)
		restart(flooded, tenants)
	}
	r.admits(0, 1, "user=known")
	r.hasRoomFor("tenant=", 4000)
	restart(tenants)
	r.hasRoomFor("tenant=more", 10_000)
}

func (r *rig) memory() *mete.Memory { return r.store.(*mete.Memory) }

func TestAFloodOfHoldsOrBansLeavesAnotherRuleItsRoom(t *testing.T) {
	banning := ruleOn("user", mete.FixedWindow(1, time.Hour))
	banning.Ban = time.Hour
	for _, flooded := range []rules.Rule{banning, ruleOn("user", mete.Concurrency(100))} {
		r := smallRig(t, flooded, ruleOn("tenant", threeADay))
		for i := range 40_000 {
			req := r.request(fmt.Sprint("user=", i%15_000))
			if flooded.Ban == 0 {
				req.Hold = time.Minute
			}
			if _, err := r.Take(t.Context(), req); err != nil {
				t.Fatal(err)
			}
		}
		r.hasRoomFor("tenant=", 4000)
	}
}
