package lease_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/fleettest"
	"github.com/mete/mete/internal/fleet/lease"
	"github.com/mete/mete/internal/fleet/refusal"
)

// rig is one node's leases, and one key.
type rig struct {
	*testing.T
	remote *fleettest.Remote
	leases *lease.Store
	charge mete.Charge
}

func withRig(t *testing.T, limit mete.Limit, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		remote := fleettest.NewRemote(t)
		changes := &refusal.Changes{Remote: remote}
		config := remote.Config(1)
		config.Remote = changes
		upstream, err := failover.New(config)
		if err != nil {
			t.Fatal(err)
		}
		defer upstream.Close()
		leases := lease.New(upstream, changes, fleettest.Timeout)
		defer leases.Close()
		key := mete.NewKey("hot")
		remote.Watch(key)
		test(&rig{t, remote, leases, mete.Charge{Key: key, Limit: limit, Cost: 1}})
	})
}

func (r *rig) take() mete.Decision {
	r.Helper()
	e := entry.Entry{Charge: r.charge, Lease: true}
	if err := r.leases.Take(r.Context(), &e); err != nil {
		r.Fatal(err)
	}
	return e.Decision
}

// flood makes so many requests, ten to the millisecond, and counts those admitted.
func (r *rig) flood(requests int) (admitted int64) {
	for range requests {
		time.Sleep(100 * time.Microsecond)
		if r.take().Allowed() {
			admitted++
		}
	}
	synctest.Wait()
	return admitted
}

// paid is what the remote has been charged.
func (r *rig) paid() int64 { return r.charge.Limit.Count() - r.remote.Left(r.T, r.charge) }

var roomy = mete.FixedWindow(1_000_000, time.Hour)

func TestAHotKeyIsPaidForAheadInFewCalls(t *testing.T) {
	withRig(t, roomy, func(r *rig) {
		admitted := r.flood(5000)
		calls := r.remote.Takes(r.charge.Key)
		if admitted != 5000 || r.paid() <= admitted || calls > 50 {
			r.Errorf("%d admitted and %d paid for, in %d calls", admitted, r.paid(), calls)
		}
	})
}

func TestAColdKeyBuysNoBlock(t *testing.T) {
	withRig(t, roomy, func(r *rig) {
		for want := int64(1); want <= 5; want++ {
			time.Sleep(time.Second)
			r.take()
			if r.paid() != want {
				r.Fatalf("%d paid for, want %d", r.paid(), want)
			}
		}
	})
}

func TestUnusedUnitsGoBack(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"within a second": func(*rig) { time.Sleep(time.Second + time.Millisecond) },
		"at closing":      func(r *rig) { r.leases.Close() },
	} {
		withRig(t, roomy, func(r *rig) {
			admitted := r.flood(1000)
			before := r.paid()
			end(r)
			if before <= admitted || r.paid() != admitted {
				r.Errorf("%s: %d admitted; %d paid for, and then %d", name, admitted, before, r.paid())
			}
		})
	}
}

func TestAFloodGetsTheLimitAndSeldomAsks(t *testing.T) {
	withRig(t, mete.FixedWindow(500, time.Hour), func(r *rig) {
		admitted := r.flood(10_000)
		if calls := r.remote.Takes(r.charge.Key); admitted != 500 || calls > 100 {
			r.Errorf("%d admitted, in %d calls", admitted, calls)
		}
		if err := r.leases.Reset(r.Context(), r.charge.Key, r.charge.Limit); err != nil {
			r.Fatal(err)
		}
		if d := r.take(); !d.Allowed() {
			r.Errorf("after a reset: %+v", d)
		}
	})
}

func TestARefundStaysInTheBlock(t *testing.T) {
	withRig(t, roomy, func(r *rig) {
		r.flood(1000)
		d := r.take()
		synctest.Wait()
		paid := r.paid()
		refund := mete.Amendment{Key: r.charge.Key, Limit: roomy, Change: -1, Receipt: d.Receipt}
		after := make([]mete.Decision, 1)
		err := r.leases.Amend(r.Context(), []mete.Amendment{refund}, after)
		if err != nil || after[0].Remaining != d.Remaining+1 || r.paid() != paid {
			r.Errorf("got %+v, %v; %d paid for, and then %d", after[0], err, paid, r.paid())
		}
	})
}

func TestAnOutageSpendsTheBlockAndThenTheShare(t *testing.T) {
	withRig(t, roomy, func(r *rig) {
		r.flood(1000)
		r.remote.Down.Store(true)
		if d := r.take(); d.Basis != mete.FromStore || d.Degraded {
			r.Errorf("with a block: %+v", d)
		}
		r.flood(5000)
		if d := r.take(); !d.Allowed() || d.Basis != mete.FromShare {
			r.Errorf("without: %+v", d)
		}
	})
}

func TestANegativeCostMintsNoUnits(t *testing.T) {
	withRig(t, roomy, func(r *rig) {
		r.flood(1000)
		e := entry.Entry{Charge: r.charge, Lease: true}
		e.Cost = -5
		if err := r.leases.Take(r.Context(), &e); !errors.Is(err, mete.ErrInvalid) {
			r.Errorf("got %v", err)
		}
	})
}
