package failover_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/fleettest"
)

// rig is one of two nodes, and a budget of ten.
type rig struct {
	*testing.T
	remote      *fleettest.Remote
	node, other *failover.Store
	charge      mete.Charge
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, remote: fleettest.NewRemote(t)}
		r.charge = mete.Charge{Key: mete.NewKey("k"), Limit: mete.FixedWindow(10, time.Hour), Cost: 1}
		r.remote.Watch(r.charge.Key)
		r.node = r.join()
		defer r.node.Close()
		r.other = r.join()
		defer r.other.Close()
		time.Sleep(time.Second) // they count each other
		synctest.Wait()
		test(r)
	})
}

func (r *rig) join() *failover.Store {
	s, err := failover.New(r.remote.Config(1))
	if err != nil {
		r.Fatal(err)
	}
	return s
}

func (r *rig) take(policy mete.FailurePolicy) (mete.Decision, error) {
	time.Sleep(time.Millisecond)
	e := &entry.Entry{Charge: r.charge, OnFailure: policy}
	err := r.node.Take(r.Context(), []*entry.Entry{e})
	return e.Decision, err
}

func (r *rig) admits(requests int) (admitted int) {
	for range requests {
		if d, _ := r.take(mete.FailLocal); d.Allowed() {
			admitted++
		}
	}
	return admitted
}

func (r *rig) recover() {
	r.remote.Down.Store(false)
	time.Sleep(2 * time.Second)
}

func want[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestADecisionSaysWhereItWasCounted(t *testing.T) {
	for _, c := range []struct {
		down    bool
		policy  mete.FailurePolicy
		outcome mete.Outcome
		basis   mete.Basis
	}{
		{false, mete.FailRefuse, mete.Allowed, mete.FromStore},
		{true, mete.FailLocal, mete.Allowed, mete.FromShare},
		{true, mete.FailAllow, mete.Allowed, mete.Uncounted},
		{true, mete.FailRefuse, mete.Unavailable, mete.Uncounted},
	} {
		withRig(t, func(r *rig) {
			r.remote.Down.Store(c.down)
			d, err := r.take(c.policy)
			want(r, "outcome", d.Outcome, c.outcome)
			want(r, "basis", d.Basis, c.basis)
			want(r, "degraded", d.Degraded, c.down)
			want(r, "has a receipt", d.Receipt > 0, c.basis != mete.Uncounted)
			want(r, "has the cause", errors.Is(err, fleettest.ErrDown), c.outcome == mete.Unavailable)
		})
	}
}

func TestAnOutageAdmitsTheShareAndWritesItBack(t *testing.T) {
	withRig(t, func(r *rig) {
		r.remote.Down.Store(true)
		want(r, "admitted", r.admits(20), 5)
		want(r, "calls before the breaker opened", r.remote.Takes(r.charge.Key), 3)
		want(r, "down", r.node.Down(), true)
		r.recover()
		want(r, "down afterwards", r.node.Down(), false)
		want(r, "left", r.remote.Left(r.T, r.charge), 5)
	})
}

func TestARefundGoesToTheShareThatWasCharged(t *testing.T) {
	withRig(t, func(r *rig) {
		r.remote.Down.Store(true)
		r.admits(2)
		d, _ := r.take(mete.FailLocal)
		refund := mete.Amendment{Key: r.charge.Key, Limit: r.charge.Limit, Change: -1, Receipt: d.Receipt, Basis: d.Basis}
		after := make([]mete.Decision, 1)
		want(r, "error", r.node.Amend(r.Context(), []mete.Amendment{refund}, after), nil)
		want(r, "left of the share", after[0].Remaining, 3)
		r.recover()
		want(r, "left", r.remote.Left(r.T, r.charge), 8)
	})
}

func TestAKeyThatWasExhaustedGetsNoFreshShare(t *testing.T) {
	withRig(t, func(r *rig) {
		want(r, "admitted before", r.admits(10), 10)
		r.remote.Down.Store(true)
		d, _ := r.take(mete.FailLocal)
		want(r, "outcome", d.Outcome, mete.Limited)
		want(r, "counted", d.Counted(), true)
	})
}

func TestTheShareGrowsWhenANodeLeaves(t *testing.T) {
	withRig(t, func(r *rig) {
		want(r, "nodes", r.node.Nodes(), 2)
		r.other.Close()
		time.Sleep(3 * time.Second)
		r.remote.Down.Store(true)
		want(r, "admitted", r.admits(20), 10)
	})
}
