package split_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/split"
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
	for i := range charges {
		decisions[i] = charges[i].Fail()
	}
	if mete.Combine(decisions).Outcome == mete.Unavailable {
		return errDown
	}
	return nil
}

func (p *part) Amend(ctx context.Context, a []mete.Amendment, d []mete.Decision) error {
	time.Sleep(p.amendIn)
	if err := ctx.Err(); err != nil {
		return err
	}
	return p.Memory.Amend(ctx, a, d)
}

// rig has three charges of 1, out of order: on parts 1, 0 and 1.
type rig struct {
	*testing.T
	parts     [2]part
	groups    []int
	charges   []mete.Charge
	decisions []mete.Decision
}

func withRig(t *testing.T, limits [3]mete.Limit, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, groups: []int{1, 0, 1}, decisions: make([]mete.Decision, 3)}
		for i := range r.parts {
			r.parts[i].Memory, _ = mete.NewMemory()
		}
		for i, limit := range limits {
			r.charges = append(r.charges, mete.Charge{Key: mete.NewKey(fmt.Sprint(i)), Limit: limit, Cost: 1})
		}
		test(r)
	})
}

func hourly(a, b, c int64) [3]mete.Limit {
	return [3]mete.Limit{mete.FixedWindow(a, time.Hour), mete.FixedWindow(b, time.Hour), mete.FixedWindow(c, time.Hour)}
}

func (r *rig) take(ctx context.Context) error {
	for i := range r.charges {
		if c := &r.charges[i]; c.Limit.Algorithm() == mete.AlgConcurrency {
			c.Holder, c.Hold = mete.NewHolder(), time.Hour
		}
	}
	return split.Take(ctx, r.charges, r.decisions, func(i int) (int, mete.Store) { return r.groups[i], &r.parts[r.groups[i]] })
}

// expect takes, and checks each charge's outcome and remaining.
func (r *rig) expect(wantErr error, want ...string) {
	r.Helper()
	err := r.take(r.Context())
	var got []string
	for _, d := range r.decisions {
		got = append(got, fmt.Sprint(d.Outcome, " ", d.Remaining))
		if d.Receipt != 0 && !mete.Combine(r.decisions).Allowed() {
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
		r.charges[1].Shadow, r.parts[0].amendIn = true, time.Minute
		r.expect(nil, "allowed 4", "allowed 1", "allowed 2")
		began := time.Now()
		r.charges[2].Cost = 3
		if r.expect(nil, "allowed 4", "allowed 1", "limited 2"); time.Since(began) > 0 {
			t.Error("the shadow was charged first, and refunded")
		}
		r.charges[1].Cost, r.charges[2].Cost = 2, 1
		r.expect(nil, "allowed 3", "limited 1", "allowed 1")
		r.parts[0].down = true
		r.expect(nil, "allowed 2", "unavailable 0", "allowed 0")
	})
}

func TestAPartThatIsDown(t *testing.T) {
	withRig(t, hourly(5, 1, 5), func(r *rig) {
		r.parts[1].down = true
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
		if err := r.take(r.Context()); !errors.Is(err, mete.ErrInvalid) || r.parts[0].takes+r.parts[1].takes > 0 {
			r.Errorf("got %v after %d and %d takes", err, r.parts[0].takes, r.parts[1].takes)
		}
	})
}

func TestOneGroupIsOneCall(t *testing.T) {
	withRig(t, hourly(1, 2, 3), func(r *rig) {
		r.groups[1] = 1
		r.expect(nil, "allowed 0", "allowed 1", "allowed 2")
		if r.parts[0].takes != 0 || r.parts[1].takes != 1 {
			r.Errorf("got %d and %d takes", r.parts[0].takes, r.parts[1].takes)
		}
	})
}

func TestASlowRefundOutlivesTheCaller(t *testing.T) {
	withRig(t, hourly(0, 5, 5), func(r *rig) {
		r.parts[0].amendIn = time.Minute
		start := time.Now()
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if err := r.take(ctx); err != nil || time.Since(start) != time.Second {
			r.Errorf("got %v after %v", err, time.Since(start))
		}
		time.Sleep(2 * time.Minute)
		r.expect(nil, "never 0", "allowed 5", "allowed 5")
	})
}
