package failover_test

import (
	"errors"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/fleettest"
	"github.com/mete/mete/internal/observe/loss"
)

// recordDaily puts the rig's key on record, and returns the end of the day, which is near.
func (r *rig) recordDaily() (midnight time.Time) {
	r.charge.Limit = mete.CalendarWindow(10, mete.Day)
	r.charge.Label = mete.Label{Book: "daily", Text: "acme"}
	r.node.Close()
	r.other.Close()
	midnight = r.charge.Limit.WindowEnd(time.Now())
	time.Sleep(time.Until(midnight) - time.Minute)
	r.node = r.join()
	return midnight
}

// recorded returns the usage on record for the day that ends then.
func (r *rig) recorded(end time.Time) int64 {
	r.Helper()
	return r.remote.Recorded(r.T, r.charge, end.Add(-24*time.Hour))
}

func TestAnOutagesUsageIsRecordedInItsOwnPeriod(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		withRig(t, func(r *rig) {
			midnight := r.recordDaily()
			defer func() { r.node.Close() }()
			r.remote.Down.Store(true)
			r.admits(3)
			time.Sleep(time.Minute)
			if restarts {
				saved := r.stopInOutage(2)
				r.node = r.join()
				want(r, "error", r.node.RestoreUnsent(saved), nil)
			} else {
				r.admits(2)
			}
			r.recover()
			want(r, "yesterday", r.recorded(midnight), 3)
			want(r, "today", r.recorded(midnight.Add(24*time.Hour)), 2)
			want(r, "left", r.remote.Left(r.T, r.charge), 8)
			want(r, "lost", r.node.Lost.Units(loss.NotWrittenBack), 0)
		})
	}
}

func TestAResetKeepsUnsentUsageOnRecord(t *testing.T) {
	withRig(t, func(r *rig) {
		midnight := r.recordDaily()
		defer r.node.Close()
		r.remote.Down.Store(true)
		r.admits(1) // too few to open the breaker
		r.remote.Down.Store(false)
		want(r, "error", r.node.Reset(r.Context(), r.charge.Key, r.charge.Limit), nil)
		r.recover()
		want(r, "recorded", r.recorded(midnight), 1)
		want(r, "left", r.remote.Left(r.T, r.charge), 10)
	})
}

func (r *rig) grant(node *failover.Store, units int64) error {
	_, _, err := node.Grant(r.Context(), mete.Grant{Key: r.charge.Key, Limit: r.charge.Limit, Units: units})
	return err
}

func TestAGrantFailsInAnOutage(t *testing.T) {
	withRig(t, func(r *rig) {
		r.remote.Down.Store(true)
		want(r, "down", errors.Is(r.grant(r.node, 100), fleettest.ErrDown), true)
		want(r, "admitted", r.admits(100), 5)
	})
}

func TestAShareIsOfWhatAGrantLeft(t *testing.T) {
	for _, used := range []int{0, 10} {
		withRig(t, func(r *rig) {
			r.admits(used)
			want(r, "error", r.grant(r.node, 100), nil)
			r.remote.Down.Store(true)
			d := r.spend(r.node, 20) // more than the limit alone could ever admit
			want(r, "outcome", d.Outcome, mete.Allowed)
			want(r, "figures", [3]int64{d.Limit, d.Used, d.Granted}, [3]int64{10, int64(used) + 20, 100})
			want(r, "admitted", 20+r.admits(100), (110-used)/2)
		})
	}
}
