// Package fleetsim tests leases and failover together: the real stores, on
// simulated time, over faulty links to one shared [mete.Memory].
package fleetsim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	assembly "github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/fleettest"
)

const (
	ms      = time.Millisecond
	timeout = 250 * ms
)

// charge is what the scenarios ask of a node.
type charge = assembly.Entry

// fault is what a link does to calls.
type fault int

const (
	healthy  fault = iota
	refusing       // fails them at once, unsent
	hanging        // loses them
	deaf           // loses their replies
	flaky          // does any of the above to each
	slow           // delays them, often past the timeout
	faults
)

var (
	errRefused = fmt.Errorf("connection refused: %w", failover.ErrNotRun)
	errLost    = errors.New("no reply")
)

// traffic is what one node has done to one key on the remote.
type traffic struct{ calls, paid, returned, writtenBack int64 }

// link is a node's way to the remote. Like Redis, it returns an error whenever
// it has no decision, and takes no longer than the timeout.
type link struct {
	remote  *fleettest.Remote
	orphans *sync.Map // the fleet's: the estimate of each hold whose reply was lost

	mu      sync.Mutex
	random  *rand.Rand
	fault   fault
	delay   time.Duration // each way, at most
	resumes time.Time     // the remote is paused until then
	traffic map[mete.Key]traffic

	unheard  atomic.Int64 // units that stay charged for takes whose replies were lost
	amending atomic.Int64 // calls under way
}

// pause makes the remote keep what it is sent for so long, and then run it.
func (l *link) pause(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resumes = time.Now().Add(d)
}

func (l *link) set(f fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault = f
}

func (l *link) seen(key mete.Key) traffic {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.traffic[key]
}

func (l *link) plan() (f fault, there, back time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f, delay := l.fault, int64(l.delay)
	switch f {
	case flaky:
		f = fault(l.random.IntN(int(flaky)))
	case slow:
		delay = int64(timeout + 50*ms)
	}
	there = max(time.Duration(l.random.Int64N(delay+1)), time.Until(l.resumes))
	return f, there, time.Duration(l.random.Int64N(delay + 1))
}

// carry runs a call on the remote, perhaps after its caller has given up.
func (l *link) carry(ctx context.Context, decisions []mete.Decision, run func([]mete.Decision) error) error {
	f, there, back := l.plan()
	patience := timeout
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline))
	}
	if f == refusing || patience <= 0 || ctx.Err() != nil {
		return errRefused
	}
	answers := make([]mete.Decision, len(decisions))
	arrive := func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return run(answers)
	}
	if f == hanging || f == deaf || there+back >= patience {
		if f != hanging {
			time.AfterFunc(there, func() { _ = arrive() })
		}
		time.Sleep(patience)
		return errLost
	}
	time.Sleep(there)
	err := arrive()
	time.Sleep(back)
	copy(decisions, answers)
	return err
}

func (l *link) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	sent := slices.Clone(charges)
	deadline := time.Now().Add(timeout)
	var unheld atomic.Int64
	err := l.carry(ctx, decisions, func(answers []mete.Decision) error {
		if time.Now().After(deadline) { // as in Redis, a late take does nothing
			return errLost
		}
		err := l.remote.Take(ctx, sent, answers)
		for i := range sent {
			l.notePayment(sent[i].Key, sent[i].Cost, answers[i])
			if sent[i].Hold == 0 && !sent[i].Peek {
				unheld.Add(sent[i].Cost)
			}
		}
		return err
	})
	if err != nil {
		l.unheard.Add(unheld.Load())
		for _, c := range sent {
			l.orphans.Store(c.Key.Held(c.Holder), c.Cost)
		}
	}
	return err
}

func (l *link) TakeExtra(ctx context.Context, c mete.Charge, extra int64) (mete.Decision, int64, error) {
	decision := make([]mete.Decision, 1)
	granted := new(int64)
	err := l.carry(ctx, decision, func(answers []mete.Decision) (err error) {
		answers[0], *granted, err = l.remote.TakeExtra(ctx, c, extra)
		l.notePayment(c.Key, c.Cost+*granted, answers[0])
		return err
	})
	if err != nil {
		return decision[0], 0, err
	}
	return decision[0], *granted, nil
}

func (l *link) notePayment(key mete.Key, units int64, d mete.Decision) {
	if l.traffic == nil {
		return
	}
	t := l.traffic[key]
	t.calls++
	if d.Receipt != 0 {
		t.paid += units
	}
	l.traffic[key] = t
}

func (l *link) Settle(ctx context.Context, settlements []mete.Settlement, decisions []mete.Decision) error {
	sent := slices.Clone(settlements)
	return l.carry(ctx, decisions, func(answers []mete.Decision) error {
		err := l.remote.Settle(ctx, sent, answers)
		for i, s := range sent {
			estimate, isOrphan := l.orphans.Load(s.Key.Held(s.Holder))
			beatItsRelease := isOrphan && !s.Forget && answers[i].Allowed()
			if beatItsRelease {
				l.unheard.Add(max(estimate.(int64), s.Cost))
			}
		}
		return err
	})
}

func (l *link) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	sent := slices.Clone(amendments)
	l.amending.Add(1)
	defer l.amending.Add(-1)
	return l.carry(ctx, decisions, func(answers []mete.Decision) error {
		for i := 0; i < len(sent) && l.traffic != nil; i++ {
			t := l.traffic[sent[i].Key]
			t.calls++
			t.returned += max(-sent[i].Change, 0)
			t.writtenBack += max(sent[i].Change, 0)
			l.traffic[sent[i].Key] = t
		}
		return l.remote.Amend(ctx, sent, answers)
	})
}

func (l *link) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	return l.carry(ctx, nil, func([]mete.Decision) error { return l.remote.Reset(ctx, key, limit) })
}

func (l *link) Grant(ctx context.Context, g mete.Grant) (mete.Decision, bool, error) {
	decision := make([]mete.Decision, 1)
	repeated := new(bool)
	err := l.carry(ctx, decision, func(answers []mete.Decision) (err error) {
		answers[0], *repeated, err = l.remote.Grant(ctx, g)
		return err
	})
	if err != nil {
		return mete.Decision{}, false, err
	}
	return decision[0], *repeated, nil
}

func (l *link) Records(ctx context.Context, q mete.RecordQuery) ([]mete.Record, string, error) {
	return l.remote.Records(ctx, q)
}

// journal keeps a node's log.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) count(words string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Count(j.text.String(), words)
}

// node is one process.
type node struct {
	*assembly.Node
	coordinator *assembly.Coordinator
	failover    *failover.Store
	link        *link
	log         journal
}

func (n *node) close() { n.Close() }

func (n *node) takeAll(charges []charge) ([]mete.Decision, error) {
	var request []*charge
	for _, c := range charges {
		request = append(request, &c)
	}
	err := n.coordinator.Take(context.Background(), request)
	var decisions []mete.Decision
	for _, c := range request {
		decisions = append(decisions, c.Decision)
	}
	return decisions, err
}

// take returns the request's decision.
func (n *node) take(charges ...charge) mete.Decision {
	decisions, _ := n.takeAll(charges) // the decisions tell
	if len(decisions) == 1 {
		return decisions[0]
	}
	return mete.Combine(decisions)
}

// admits makes so many requests in a row, and counts those that are allowed.
func (n *node) admits(requests int, charges ...charge) (allowed int) {
	for range requests {
		if n.take(charges...).Allowed() {
			allowed++
		}
	}
	return allowed
}

func (n *node) amend(a mete.Amendment) mete.Decision {
	d := make([]mete.Decision, 1)
	_ = n.Amend(context.Background(), []mete.Amendment{a}, d) // the decision tells
	return d[0]
}

func (n *node) settle(s mete.Settlement) mete.Decision {
	d := make([]mete.Decision, 1)
	_ = n.Settle(context.Background(), []mete.Settlement{s}, d) // the decision tells
	return d[0]
}

// fleet is a remote and its nodes. Its time starts on a whole day.
type fleet struct {
	*testing.T
	remote  *fleettest.Remote
	epoch   time.Time
	nodes   []*node
	orphans sync.Map // see link

	// These are for nodes yet to join.
	seed  uint64
	delay time.Duration
	fault fault
}

func simulate(t *testing.T, scenario func(*fleet)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{T: t, remote: fleettest.NewRemote(t), epoch: time.Now()}
		defer func() {
			var all sync.WaitGroup
			for _, n := range f.nodes {
				all.Go(n.close)
			}
			all.Wait()
		}()
		scenario(f)
	})
}

// join starts so many nodes, which are told the size that the fleet then has.
func (f *fleet) join(count int) []*node {
	size := len(f.nodes) + count
	for len(f.nodes) < size {
		n := &node{link: &link{remote: f.remote, orphans: &f.orphans, fault: f.fault, delay: f.delay,
			random: rand.New(rand.NewPCG(f.seed, uint64(len(f.nodes)))), traffic: map[mete.Key]traffic{}}}
		var err error
		n.Node, err = assembly.NewNode(assembly.Config{
			Remote: n.link, Timeout: timeout, Shard: fleettest.OneGroup, Group: fleettest.OneGroup, MaxCharges: 1000,
			Nodes: size, MaxMemory: 2 << 20, Log: slog.New(slog.NewTextHandler(&n.log, nil)),
		}, nil)
		if err != nil {
			f.Fatal(err)
		}
		n.failover = n.Failover()
		n.coordinator, err = assembly.NewCoordinator(n.Node, nil)
		if err != nil {
			f.Fatal(err)
		}
		f.nodes = append(f.nodes, n)
	}
	synctest.Wait()
	return f.nodes[size-count:]
}

// set puts every link in the same state.
func (f *fleet) set(to fault) {
	f.fault = to
	for _, n := range f.nodes {
		n.link.set(to)
	}
}

func (f *fleet) now() time.Duration { return time.Since(f.epoch) }

// at sleeps until the fleet's clock reads t.
func (f *fleet) at(t time.Duration) {
	time.Sleep(t - f.now())
	synctest.Wait()
}

// left returns what the remote has left of the charge's budget.
func (f *fleet) left(c charge) int64 {
	f.Helper()
	return f.remote.Left(f.T, c.Charge)
}

func want[T comparable](f *fleet, what string, got, want T) {
	f.Helper()
	if got != want {
		f.Errorf("at %v, %s: got %v, want %v", f.now(), what, got, want)
	}
}

func exact(l mete.Limit) charge {
	return charge{Key: mete.NewKey("exact"), Limit: l, Cost: 1}
}

func leased(l mete.Limit) charge {
	return charge{Key: mete.NewKey("leased"), Limit: l, Cost: 1, Lease: true}
}
