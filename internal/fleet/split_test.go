package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/fleettest"
)

var errDown = errors.New("down")

// part is one group's store. It counts takes, and can be down or slow.
type part struct {
	*mete.Memory
	takes   int
	down    bool
	amendIn time.Duration
}

func (p *part) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	if p.takes++; !p.down {
		return p.Memory.Take(ctx, charges, decisions)
	}
	return errDown
}

func (p *part) Amend(ctx context.Context, a []mete.Amendment, d []mete.Decision) error {
	time.Sleep(p.amendIn)
	if err := ctx.Err(); err != nil {
		return err
	}
	return p.Memory.Amend(ctx, a, d)
}

// rig has three charges of 1, out of order: in the store, on the node, and in the store.
type rig struct {
	*testing.T
	store       part
	node        *mete.Memory
	coordinator *fleet.Coordinator
	charges     []*fleet.Entry
}

func withRig(t *testing.T, limits [3]mete.Limit, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, store: part{Memory: must(mete.NewMemory())}, node: must(mete.NewMemory())}
		r.coordinator = must(fleet.NewCoordinator(&r.store, r.node))
		for i, limit := range limits {
			e := &fleet.Entry{Key: mete.NewKey(fmt.Sprint(i)), Limit: limit, Cost: 1, OnNode: i == 1}
			r.charges = append(r.charges, e)
		}
		test(r)
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func hourly(a, b, c int64) [3]mete.Limit {
	return [3]mete.Limit{mete.FixedWindow(a, time.Hour), mete.FixedWindow(b, time.Hour), mete.FixedWindow(c, time.Hour)}
}

func (r *rig) take(ctx context.Context) error {
	for i := range r.charges {
		if c := r.charges[i]; c.Limit.Algorithm() == mete.AlgConcurrency {
			c.Holder, c.Hold = mete.NewHolder(), time.Hour
		}
	}
	return r.coordinator.Take(ctx, r.charges)
}

// expect takes, and checks each charge's outcome and remaining.
func (r *rig) expect(wantErr error, want ...string) {
	r.Helper()
	err := r.take(r.Context())
	var got []string
	for _, e := range r.charges {
		d := e.Decision
		got = append(got, fmt.Sprint(d.Outcome, " ", d.Remaining))
		if d.Receipt != 0 && !fleettest.Combine(r.charges).Allowed() {
			r.Errorf("a refused request has the receipt %d", d.Receipt)
		}
	}
	if !errors.Is(err, wantErr) || !slices.Equal(got, want) {
		r.Errorf("got %q, %v; want %q, %v", got, err, want, wantErr)
	}
}

func TestALaterRefusalIsRefundedUnderEveryAlgorithm(t *testing.T) {
	for _, algorithm := range mete.Algorithms() {
		limits := hourly(5, 0, 1)
		if limits[1] = mete.NewLimit(algorithm, 3, time.Hour); algorithm == mete.AlgLeakyBucket {
			limits[1] = limits[1].WithQueue(2)
		}
		withRig(t, limits, func(r *rig) {
			r.expect(nil, "allowed 4", "allowed 2", "allowed 0")
			for range 3 {
				r.expect(nil, "allowed 4", "allowed 2", "limited 0")
			}
		})
	}
}

func TestAfterARefusalTheRestOnlyJudge(t *testing.T) {
	withRig(t, hourly(5, 1, 2), func(r *rig) {
		r.expect(nil, "allowed 4", "allowed 0", "allowed 1")
		r.expect(nil, "allowed 4", "limited 0", "allowed 1")
		r.charges[2].Cost = 2
		r.expect(nil, "allowed 4", "limited 0", "limited 1")
		if r.charges[0].Peek {
			r.Error("the caller's charges were changed")
		}
	})
}

func TestAGroupOfShadowsGoesLastAndRefusesNothing(t *testing.T) {
	withRig(t, hourly(5, 2, 3), func(r *rig) {
		r.charges[0].Shadow = true
		r.charges[2].Shadow = true
		r.store.amendIn = time.Minute
		r.expect(nil, "allowed 4", "allowed 1", "allowed 2")
		began := time.Now()
		r.charges[1].Cost = 2
		r.expect(nil, "allowed 4", "limited 1", "allowed 2")
		if time.Since(began) > 0 {
			t.Error("the shadows were charged first, and refunded")
		}
		r.charges[1].Cost = 1
		r.charges[2].Cost = 3
		r.expect(nil, "allowed 3", "allowed 0", "limited 2")
		r.store.down = true
		r.charges[1].Cost = 0
		r.expect(nil, "unavailable 0", "allowed 0", "unavailable 0")
	})
}

func TestAPartThatIsDown(t *testing.T) {
	withRig(t, hourly(5, 1, 5), func(r *rig) {
		r.store.down = true
		r.expect(errDown, "unavailable 0", "allowed 1", "unavailable 0")
		r.charges[0].OnFailure, r.charges[2].OnFailure = mete.FailAllow, mete.FailAllow
		r.expect(nil, "allowed 0", "allowed 0", "allowed 0")
		r.charges[0].OnFailure = mete.FailRefuse
		r.expect(nil, "unavailable 0", "limited 0", "allowed 0")
	})
}

func TestBadInputReachesNoPart(t *testing.T) {
	withRig(t, hourly(5, 5, 5), func(r *rig) {
		r.charges[2].Cost = -1
		if err := r.take(r.Context()); !errors.Is(err, mete.ErrInvalid) || r.store.takes > 0 || r.node.Bytes() > 0 {
			r.Errorf("got %v after %d takes", err, r.store.takes)
		}
	})
}

func TestOneGroupIsOneCall(t *testing.T) {
	withRig(t, hourly(1, 2, 3), func(r *rig) {
		r.charges[1].OnNode = false
		r.expect(nil, "allowed 0", "allowed 1", "allowed 2")
		if r.store.takes != 1 {
			r.Errorf("got %d takes", r.store.takes)
		}
	})
}

func TestASlowRefundOutlivesTheCaller(t *testing.T) {
	withRig(t, hourly(5, 5, 5), func(r *rig) {
		r.store.amendIn = time.Minute
		r.expect(nil, "allowed 4", "allowed 4", "allowed 4")
		start := time.Now()
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		r.coordinator.Undo(ctx, r.charges)
		if time.Since(start) != time.Second {
			r.Errorf("returned after %v", time.Since(start))
		}
		time.Sleep(2 * time.Minute)
		r.expect(nil, "allowed 4", "allowed 4", "allowed 4")
	})
}

func TestALaterRefusalIsRefundedToTheTenant(t *testing.T) {
	for _, algorithm := range []mete.Algorithm{mete.AlgTokenBucket, mete.AlgConcurrency} {
		limits := hourly(5, 0, 1)
		limits[1] = mete.NewLimit(algorithm, 100, time.Hour)
		withRig(t, limits, func(r *rig) {
			fair := r.charges[1]
			fair.Tenant, fair.Weight, fair.Cost = mete.NewKey("tenant"), 1, 8
			r.expect(nil, "allowed 4", "allowed 90", "allowed 0")
			r.expect(nil, "allowed 4", "allowed 88", "limited 0") // after an undoing, Remaining errs low
			fair.Cost = 0
			r.expect(nil, "allowed 4", "allowed 90", "limited 0")
		})
	}
}
