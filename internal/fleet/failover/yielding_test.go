package failover_test

import (
	"context"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/fleettest"
)

// ask makes the rig's charges the tenant's, or nobody's if name is empty.
func (r *rig) ask(name string) {
	r.charge.Tenant, r.charge.Weight = mete.Key{}, 0
	if name != "" {
		r.charge.Tenant, r.charge.Weight = mete.NewKey("tenant").With(name), 1
	}
}

func TestHeadroomAndFairnessApplyToTheShare(t *testing.T) {
	withRig(t, func(r *rig) {
		r.charge.Limit = mete.TokenBucket(100, time.Hour)
		r.remote.Down.Store(true)
		r.charge.Headroom = 40
		want(r, "admitted above the headroom", r.admits(100), 30)
		want(r, "reason", r.spend(r.node, 1).Reason, mete.ForHeadroom)
		want(r, "a cost for the whole limit", r.spend(r.node, 45).Outcome, mete.Limited)

		r.charge.Headroom = 80
		want(r, "a cost that the headroom never admits", r.spend(r.node, 21).Outcome, mete.Never)
	})
	withRig(t, func(r *rig) {
		r.charge.Limit = mete.TokenBucket(100, time.Hour)
		r.remote.Down.Store(true)
		r.ask("loud")
		want(r, "the loud tenant has less than the share", r.admits(100) < 50, true)
		want(r, "reason", r.spend(r.node, 1).Reason, mete.ForFairness)
		r.ask("quiet")
		want(r, "admitted of the quiet one", r.admits(3), 3)
	})
}

func TestOneCallersRefusalIsNotTheKeysExhaustion(t *testing.T) {
	for name, yield := range map[string]func(*rig){
		"headroom": func(r *rig) { r.charge.Headroom = 20 },
		"fairness": func(r *rig) { r.ask("loud") },
	} {
		withRig(t, func(r *rig) {
			plain := mete.Charge{Key: r.charge.Key, Limit: mete.TokenBucket(100, time.Hour), Cost: 1}
			r.charge = plain
			yield(r)
			want(r, name+": admitted", r.admits(100), 80)
			r.remote.Down.Store(true)
			r.charge = plain
			want(r, name+": the share of what was left", r.admits(100), 10)
		})
	}
}

func TestAnEmptyBucketIsExhaustedOnlyUntilItsNextToken(t *testing.T) {
	withRig(t, func(r *rig) {
		r.charge.Limit = mete.TokenBucket(10, 10*time.Second)
		r.spend(r.node, 10)
		r.charge.Headroom = 50
		want(r, "this caller's wait", r.spend(r.node, 1).RetryAfter > 5*time.Second, true)
		r.remote.Down.Store(true)
		r.charge.Headroom = 0
		want(r, "admitted at once", r.admits(1), 0)
		time.Sleep(time.Second)
		want(r, "admitted a token later", r.admits(1), 1)
	})
}

func TestUsageIsWrittenBackAsItsTenants(t *testing.T) {
	withRig(t, func(r *rig) {
		r.charge.Limit = mete.TokenBucket(100, day)
		r.remote.Down.Store(true)
		for name, cost := range map[string]int64{"loud": 24, "quiet": 8, "": 2} {
			r.ask(name)
			want(r, "outcome", r.spend(r.node, cost).Outcome, mete.Allowed)
		}
		r.recover()
		for name, remaining := range map[string]int64{"loud": 60, "quiet": 64, "": 66} {
			r.ask(name)
			want(r, "what is left for "+name, r.spend(r.node, 0).Remaining, remaining)
		}
	})
}

// mute makes its takes for tenants, and loses their replies.
type mute struct{ *fleettest.Remote }

func (m mute) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	err := m.Remote.Take(ctx, charges, decisions)
	if charges[0].Yields() {
		return context.DeadlineExceeded
	}
	return err
}

func TestSlotsWhoseReplyWasLostAreReleasedForTheirTenant(t *testing.T) {
	withRig(t, func(r *rig) {
		config := r.remote.Config(1)
		config.Remote = mute{r.remote}
		node, err := failover.New(config)
		if err != nil {
			r.Fatal(err)
		}
		defer node.Close()
		r.ask("loud")
		r.charge.Limit = mete.Concurrency(100)
		r.charge.Holder, r.charge.Hold = mete.NewHolder(), time.Hour
		want(r, "degraded", r.spend(node, 8).Degraded, true)
		time.Sleep(time.Second)
		r.charge.Holder = mete.NewHolder()
		want(r, "left for the tenant", r.spend(r.node, 0).Remaining, 100)
	})
}
