package fleet_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/fleettest"
)

var tenAnHour = mete.FixedWindow(10, time.Hour)

// withNode gives each subject a group, and a call at most two charges.
func withNode(t *testing.T, test func(*testing.T, *fleet.Node, *fleettest.Remote)) {
	synctest.Test(t, func(t *testing.T) {
		remote := fleettest.NewRemote(t)
		bySubject := func(key mete.Key) int { return int(key.Subject()) }
		node := must(fleet.NewNode(fleet.Config{Config: remote.Config(1), Group: bySubject, MaxCharges: 2}, nil))
		defer node.Close()
		test(t, node, remote)
	})
}

func TestARemoteStoreRefusesLocalKeys(t *testing.T) {
	withNode(t, func(t *testing.T, node *fleet.Node, _ *fleettest.Remote) {
		ctx := t.Context()
		key := mete.NewLocalKey("api").With("ann")
		d := make([]mete.Decision, 1)
		for call, err := range map[string]error{
			"Take":   node.Take(ctx, []mete.Charge{{Key: key, Limit: tenAnHour, Cost: 1}}, d),
			"Amend":  node.Amend(ctx, []mete.Amendment{{Key: key, Limit: tenAnHour, Change: 1}}, d),
			"Settle": node.Settle(ctx, []mete.Settlement{{Key: key, Limit: tenAnHour, Holder: mete.NewHolder()}}, d),
			"Reset":  node.Reset(ctx, key, tenAnHour),
		} {
			if !errors.Is(err, fleet.ErrLocalKey) || !errors.Is(err, mete.ErrInvalid) {
				t.Errorf("%s: got %v", call, err)
			}
		}
	})
}

func TestARefusalLeavesEveryKindOfPartUncharged(t *testing.T) {
	withNode(t, func(t *testing.T, node *fleet.Node, remote *fleettest.Remote) {
		coordinator := must(fleet.NewCoordinator(node, nil))
		key := func(name string) mete.Key { return mete.NewKey(name).With("ann") }
		request := []*fleet.Entry{
			{Key: key("own"), Limit: tenAnHour, Cost: 1, OnNode: true},
			{Key: key("leased"), Limit: tenAnHour, Cost: 1, Lease: true},
			{Key: mete.NewKey("tight").With("bob"), Limit: tenAnHour.WithCount(1), Cost: 1},
		}
		for i := range 3 { // too many for one call
			request = append(request, &fleet.Entry{Key: key(strconv.Itoa(i)), Limit: tenAnHour, Cost: 1, Shadow: true})
		}
		for _, want := range []mete.Outcome{mete.Allowed, mete.Limited, mete.Limited} {
			err := coordinator.Take(t.Context(), request)
			if got := fleettest.Combine(request).Outcome; err != nil || got != want {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
		}
		time.Sleep(2 * time.Second) // the lease goes back
		if left := request[0].Decision.Remaining; left != 9 {
			t.Errorf("%d left on the node", left)
		}
		for _, i := range []int{1, 3, 4, 5} {
			if left := remote.Left(t, request[i].Charge); left != 9 {
				t.Errorf("charge %d: %d left", i, left)
			}
		}
	})
}

// spy is a user's store round a node. It has the node's other methods too.
type spy struct {
	*fleet.Node
	takes int
}

func (s *spy) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	s.takes++
	return s.Node.Take(ctx, charges, decisions)
}

func TestPoliciesHoldThroughAStoreThatWrapsANode(t *testing.T) {
	withNode(t, func(t *testing.T, node *fleet.Node, remote *fleettest.Remote) {
		remote.Down.Store(true)
		store := &spy{Node: node}
		strict := &fleet.Entry{Key: mete.NewKey("api"), Limit: tenAnHour, Cost: 1, OnFailure: mete.FailRefuse}
		err := must(fleet.NewCoordinator(store, nil)).Take(t.Context(), []*fleet.Entry{strict})
		if err == nil || strict.Decision.Outcome != mete.Unavailable {
			t.Errorf("the coordinator got %+v, %v", strict.Decision, err)
		}
		shared := must(mete.NewShared(store, "api", tenAnHour, mete.WithFailurePolicy(mete.FailRefuse)))
		d, err := shared.Take(t.Context(), "", 1)
		if err == nil || d.Outcome != mete.Unavailable {
			t.Errorf("Shared got %+v, %v", d, err)
		}
		remote.Down.Store(false)
		time.Sleep(2 * time.Second)
		if left := remote.Left(t, strict.Charge); store.takes != 2 || left != 10 {
			t.Errorf("the wrapper saw %d takes, and %d are left", store.takes, left)
		}
	})
}

func TestALenientChargeWithNoRoomLetsTheOthersBeCharged(t *testing.T) {
	coordinator := must(fleet.NewCoordinator(must(mete.NewMemory(mete.WithMaxMemory(4<<10))), nil))
	limit := mete.TokenBucket(10, 24*time.Hour)
	charge := func(i int) *fleet.Entry {
		return &fleet.Entry{Key: mete.NewKey(strconv.Itoa(i)), Limit: limit, Cost: 1}
	}
	for i := range 1000 {
		_ = coordinator.Take(t.Context(), []*fleet.Entry{charge(i)}) // most find no room
	}
	known := charge(0)
	lenient := charge(-1)
	lenient.OnFailure = mete.FailAllow
	err := coordinator.Take(t.Context(), []*fleet.Entry{known, lenient})
	if err != nil || known.Decision.Remaining != 8 || !lenient.Decision.Allowed() || lenient.Decision.Counted() {
		t.Errorf("got %+v and %+v, %v", known.Decision, lenient.Decision, err)
	}
}

func TestALeasedTakeAllocatesNothing(t *testing.T) {
	withNode(t, func(t *testing.T, node *fleet.Node, _ *fleettest.Remote) {
		shared := must(mete.NewShared(node, "api", tenAnHour.WithCount(1e9), mete.WithLease()))
		allocations := testing.AllocsPerRun(10_000, func() {
			if d := must(shared.Take(t.Context(), "ann", 1)); !d.Allowed() {
				t.Fatalf("got %+v", d)
			}
		})
		if allocations > 0 {
			t.Errorf("%v allocations", allocations)
		}
	})
}

func TestATakeInMemoryAllocatesNothing(t *testing.T) {
	coordinator := must(fleet.NewCoordinator(must(mete.NewMemory()), nil))
	request := []*fleet.Entry{
		{Key: mete.NewKey("a"), Limit: tenAnHour, Cost: 1},
		{Key: mete.NewKey("b"), Limit: tenAnHour, Cost: 1, OnNode: true},
	}
	allocations := testing.AllocsPerRun(100, func() {
		if err := coordinator.Take(t.Context(), request); err != nil || !request[0].Decision.Counted() {
			t.Fatal("the request was not counted: ", err)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
