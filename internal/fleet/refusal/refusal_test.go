package refusal_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/fleettest"
	"github.com/mete/mete/internal/fleet/refusal"
)

var (
	ann       = mete.NewKey("api").With("ann")
	everyone  = mete.NewKey("everyone")
	tenAnHour = mete.FixedWindow(10, time.Hour)
	one       = mete.Charge{Key: ann, Limit: tenAnHour, Cost: 1}
)

// rig is a node, and its remote.
type rig struct {
	*testing.T
	*fleettest.Remote
	node  *fleet.Node
	lease bool
	// meanwhile runs once, while the next reply about ann is on its way.
	meanwhile func()
}

func withRig(t *testing.T, clock func() time.Time, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, Remote: fleettest.NewRemote(t)}
		r.Watch(ann)
		config := fleet.Config{Config: r.Config(1), Group: fleettest.OneGroup, MaxCharges: 8}
		config.Remote = r
		config.Clock = clock
		var err error
		r.Memory, err = mete.NewMemory(mete.WithClock(clock))
		r.check(err)
		r.node, err = fleet.NewNode(config, nil)
		r.check(err)
		defer r.node.Close()
		test(r)
	})
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// Take is the remote's.
func (r *rig) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	defer r.delay(charges[0].Key)
	return r.Remote.Take(ctx, charges, decisions)
}

// TakeExtra is the remote's.
func (r *rig) TakeExtra(ctx context.Context, c mete.Charge, extra int64) (mete.Decision, int64, error) {
	defer r.delay(c.Key)
	return r.Remote.TakeExtra(ctx, c, extra)
}

func (r *rig) delay(key mete.Key) {
	if key != ann || r.meanwhile == nil {
		return
	}
	f := r.meanwhile
	r.meanwhile = nil
	f()
}

func (r *rig) ask(store mete.Store, charges ...mete.Charge) []mete.Decision {
	r.Helper()
	charges = slices.Clone(charges)
	for i := range charges {
		if charges[i].Hold > 0 && charges[i].Holder == (mete.Key{}) {
			charges[i].Holder = mete.NewHolder()
		}
	}
	decisions := make([]mete.Decision, len(charges))
	r.check(store.Take(r.Context(), charges, decisions))
	return decisions
}

func (r *rig) take(charges ...mete.Charge) mete.Decision {
	r.Helper()
	if !r.lease {
		return mete.Combine(r.ask(r.node, charges...))
	}
	d, err := r.node.TakeWithPolicy(r.Context(), charges[0], true, mete.FailLocal)
	r.check(err)
	return d
}

// flood makes the request 100 times at one instant.
func (r *rig) flood(charges ...mete.Charge) {
	r.Helper()
	for range 100 {
		r.take(charges...)
	}
}

func TestAFloodGetsTheRemotesAnswersAndSeldomAsks(t *testing.T) {
	bucket := mete.TokenBucket(30, time.Second).WithBurst(10)
	for name, request := range map[string][]mete.Charge{
		"token bucket":    {{Key: ann, Limit: bucket, Cost: 1}},
		"larger cost":     {{Key: ann, Limit: bucket, Cost: 4}},
		"leaky bucket":    {{Key: ann, Limit: mete.LeakyBucket(30, time.Second).WithQueue(3), Cost: 1}},
		"fixed window":    {{Key: ann, Limit: mete.FixedWindow(5, 250*time.Millisecond), Cost: 1}},
		"sliding log":     {{Key: ann, Limit: mete.SlidingLog(5, 250*time.Millisecond), Cost: 1}},
		"sliding counter": {{Key: ann, Limit: mete.SlidingCounter(5, 250*time.Millisecond), Cost: 1}},
		"never":           {{Key: ann, Limit: bucket, Cost: 11}},
		"estimate":        {{Key: ann, Limit: tenAnHour, Cost: 3, Hold: time.Hour, Postpaid: true}},
		"ban":             {{Key: ann, Limit: bucket, Cost: 1, Ban: 350 * time.Millisecond, StartsBan: true}},
		"headroom":        {{Key: ann, Limit: bucket, Cost: 1, Headroom: 50}},
		"fair share":      {{Key: ann, Limit: bucket, Cost: 1, Tenant: mete.NewKey("tenant"), Weight: 1}},
		"several limits":  {{Key: everyone, Limit: tenAnHour, Cost: 1}, {Key: ann, Limit: bucket, Cost: 1}},
		"shadow":          {{Key: everyone, Limit: bucket, Cost: 5, Shadow: true}, one},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, nil, func(r *rig) {
				exact, err := mete.NewMemory()
				r.check(err)
				const requests = 10_000
				for i := range requests {
					time.Sleep(100 * time.Microsecond)
					got, want := r.ask(r.node, request...), r.ask(exact, request...)
					for n := range want {
						if !agree(got[n], want[n]) {
							r.Fatalf("request %d, limit %d:\n got %+v\nwant %+v", i, n, got[n], want[n])
						}
					}
				}
				if calls := r.Takes(ann); calls > requests/50 {
					r.Errorf("%d calls", calls)
				}
			})
		})
	}
}

// agree overlooks the figures that may be as old as a repeated refusal.
func agree(got, want mete.Decision) bool {
	if want.Allowed() && want.Receipt == 0 {
		return got.Allowed() && got.Receipt == 0
	}
	got.Used = want.Used
	return got == want
}

func TestACorrectionOnTheNodeEndsARefusal(t *testing.T) {
	holder := mete.NewHolder()
	answer := make([]mete.Decision, 1)
	for name, correct := range map[string]func(*rig) error{
		"refund": func(r *rig) error {
			return r.node.Amend(r.Context(), []mete.Amendment{{Key: ann, Limit: tenAnHour, Change: -1}}, answer)
		},
		"settlement": func(r *rig) error {
			return r.node.Settle(r.Context(), []mete.Settlement{{Key: ann, Limit: tenAnHour, Holder: holder}}, answer)
		},
		"reset": func(r *rig) error { return r.node.Reset(r.Context(), ann, tenAnHour) },
		"grant": func(r *rig) error {
			_, _, err := r.node.Grant(r.Context(), mete.Grant{Key: ann, Limit: tenAnHour, Units: 1})
			return err
		},
	} {
		for _, way := range []struct{ lease, racing bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
			withRig(t, nil, func(r *rig) {
				r.take(mete.Charge{Key: ann, Limit: tenAnHour, Cost: 10, Holder: holder, Hold: time.Hour})
				r.lease = way.lease
				r.flood(one)
				if way.racing {
					time.Sleep(100 * time.Millisecond)
					r.meanwhile = func() { r.check(correct(r)) }
					r.take(one)
				} else {
					r.check(correct(r))
				}
				if d := r.take(one); !d.Allowed() {
					r.Errorf("after a %s, %+v: %+v", name, way, d)
				}
			})
		}
	}
}

func TestAnotherNodesResetIsSeenAtOnceOrInAFloodWithin100ms(t *testing.T) {
	for name, clock := range map[string]func() time.Time{
		"the remote's clock": nil,
		"a stopped clock":    func() time.Time { return time.Unix(1e9, 0) },
	} {
		withRig(t, clock, func(r *rig) {
			for range 18 {
				r.take(one)
			}
			r.check(r.Memory.Reset(r.Context(), ann, tenAnHour))
			if d := r.take(one); !d.Allowed() {
				r.Errorf("%s, after 8 refusals: %+v", name, d)
			}
			r.flood(one)
			r.check(r.Memory.Reset(r.Context(), ann, tenAnHour))
			time.Sleep(100 * time.Millisecond)
			if d := r.take(one); !d.Allowed() {
				r.Errorf("%s, in a flood: %+v", name, d)
			}
		})
	}
}

func TestARefusalGoesByTheCallersClock(t *testing.T) {
	var ahead atomic.Int64
	clock := func() time.Time { return time.Unix(0, ahead.Load()).AddDate(50, 0, 0) }
	withRig(t, clock, func(r *rig) {
		r.flood(one)
		calls := r.Takes(ann)
		ahead.Add(int64(time.Millisecond))
		if d := r.take(one); d.RetryAfter != time.Hour-time.Millisecond || r.Takes(ann) != calls {
			r.Errorf("got %+v, in %d calls", d, r.Takes(ann)-calls)
		}
		ahead.Add(int64(time.Hour))
		if d := r.take(one); !d.Allowed() {
			r.Errorf("an hour later: %+v", d)
		}
	})
}

func TestOnlyTheSameRequestIsRefusedAgain(t *testing.T) {
	six := mete.Charge{Key: ann, Limit: tenAnHour, Cost: 6}
	withRig(t, nil, func(r *rig) {
		r.flood(six)
		if d := r.take(one); !d.Allowed() {
			r.Errorf("a smaller cost: %+v", d)
		}
		if d := r.take(six); d.Allowed() || d.Remaining != 3 {
			r.Errorf("after it: %+v", d)
		}
		bad := six
		bad.Ban = -1
		if err := r.node.Take(r.Context(), []mete.Charge{bad}, make([]mete.Decision, 1)); !errors.Is(err, mete.ErrInvalid) {
			r.Errorf("bad input: %v", err)
		}
	})
	withRig(t, nil, func(r *rig) {
		c := mete.Charge{Key: ann, Limit: mete.TokenBucket(10, time.Hour), Cost: 1}
		r.flood(c)
		c.Limit = c.Limit.WithBurst(20)
		if d := r.take(c); !d.Allowed() {
			r.Errorf("a raised limit: %+v", d)
		}
	})
}

func TestTrafficUnderASharedLimitDoesNotEndARefusal(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		global := mete.Charge{Key: everyone, Limit: tenAnHour.WithCount(1000), Cost: 1}
		// Keys that share a counter would end each other's refusals.
		var changes refusal.Changes
		for changes.Of(global.Key) == changes.Of(ann) {
			global.Key = global.Key.With("else")
		}
		r.flood(global, one)
		calls := r.Takes(ann)
		for range 100 {
			r.take(global)
			r.take(global, one)
		}
		if left := r.Left(r.T, global); r.Takes(ann) != calls || left != 890 {
			r.Errorf("%d more calls, and %d left", r.Takes(ann)-calls, left)
		}
	})
}

func TestEveryOwedCostOfAFloodIsCharged(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		owed := mete.Charge{Key: everyone, Limit: tenAnHour, Cost: 2, Postpaid: true}
		r.flood(one, owed)
		if d := r.ask(r.Memory, mete.Charge{Key: everyone, Limit: tenAnHour})[0]; d.Used != 200 {
			r.Errorf("got %+v", d)
		}
	})
}

func TestASlotThatAnotherNodeFreesIsSeenAtOnce(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		slot := mete.Charge{Key: ann, Limit: mete.Concurrency(1), Cost: 1, Hold: time.Hour}
		r.flood(slot)
		r.check(r.Memory.Reset(r.Context(), ann, slot.Limit))
		if d := r.take(slot); !d.Allowed() {
			r.Errorf("got %+v", d)
		}
	})
}

func TestASharesRefusalDoesNotOutlastTheOutage(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		c := mete.Charge{Key: ann, Limit: mete.TokenBucket(10, time.Minute), Cost: 1}
		r.Down.Store(true)
		r.flood(c)
		r.Down.Store(false)
		for i := 0; i < 2000 && r.node.Failover().Down(); i++ {
			r.take(c)
			time.Sleep(time.Millisecond)
		}
		if d := r.take(c); !d.Allowed() || d.Degraded {
			r.Errorf("got %+v", d)
		}
	})
}

func TestManyRefusedKeysTakeBoundedMemoryAndKeepNoFloodOut(t *testing.T) {
	heap := func() int64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	withRig(t, nil, func(r *rig) {
		before := heap()
		const keys = 150_000
		for i := range keys {
			r.take(mete.Charge{Key: everyone.With(strconv.Itoa(i)), Limit: tenAnHour, Cost: 11})
			if i%10 == 0 {
				r.take(one)
			}
		}
		if grown := heap() - before; grown > 10<<20 || r.Takes(ann) > 150 {
			r.Errorf("%d bytes, and %d calls", grown, r.Takes(ann))
		}
	})
}
