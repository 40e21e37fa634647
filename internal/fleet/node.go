package fleet

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/lease"
	"github.com/mete/mete/internal/fleet/refusal"
)

// ErrLocalKey is the error for a key from [mete.NewLocalKey] on a remote store.
var ErrLocalKey = fmt.Errorf(
	"%w: local keys cannot be used on a shared store, where each process would get a budget of its own",
	mete.ErrInvalid)

// Config describes a remote store and this node.
type Config struct {
	failover.Config
	// Group is equal for keys that the remote can decide in one call. The groups
	// of a request are taken in rising order.
	Group func(mete.Key) int
	// MaxCharges is the most that one call can have.
	MaxCharges int
}

// A Node is a [mete.Bookkeeper] that puts leases and failover round a remote one. Its
// own Take is exact, and fails over to [mete.FailLocal]; other policies come
// through a [Coordinator] or a [mete.Shared].
type Node struct {
	config      Config
	leases      *lease.Store
	refusals    *refusal.Store
	failover    *failover.Store
	coordinator Coordinator
	front       mete.Store
}

// A Front is what a public store embeds, so that a [Coordinator] and a
// [mete.Shared] can find the node behind it.
type Front interface {
	Serves(mete.Store) bool
	TakeWithPolicy(ctx context.Context, c mete.Charge, lease bool, p mete.FailurePolicy) (mete.Decision, error)
	self() *Node
}

// NewNode joins the fleet, without waiting for the remote. front is the store
// that users hold, or nil if that is the node itself.
func NewNode(c Config, front mete.Store) (*Node, error) {
	changes := &refusal.Changes{Remote: c.Remote}
	c.Remote = changes
	f, err := failover.New(c.Config)
	if err != nil {
		return nil, err
	}
	n := &Node{config: c, failover: f, front: front}
	n.leases = lease.New(f, changes, c.Timeout)
	n.refusals = refusal.New(f, changes, c.Clock)
	n.coordinator = Coordinator{store: n, node: n, lost: f.Lost}
	return n, nil
}

// Close gives back leases and leaves the fleet.
func (n *Node) Close() {
	n.leases.Close()
	n.failover.Close()
}

// SaveUnsent is [failover.Store.SaveUnsent]. It ends leasing first, so that unused
// units which the remote cannot be given now are saved too.
func (n *Node) SaveUnsent(w io.Writer) error {
	n.leases.Close()
	return n.failover.SaveUnsent(w)
}

// Leases returns the node's leases, for their figures.
func (n *Node) Leases() *lease.Store { return n.leases }

// Failover returns the node's failover, for its figures.
func (n *Node) Failover() *failover.Store { return n.failover }

func (n *Node) self() *Node { return n }

// Serves reports whether the store is the node or its front. A user's store that
// embeds one of them is neither, and its methods must not be bypassed.
func (n *Node) Serves(store mete.Store) bool { return store == mete.Store(n) || store == n.front }

// check refuses what the remote could never decide.
func (n *Node) check(entries []*Entry) error {
	enforced := 0
	for _, e := range entries {
		if e.OnNode {
			continue
		}
		if e.Key.Local() {
			return ErrLocalKey
		}
		if !e.Shadow {
			enforced++
		}
	}
	if most := n.config.MaxCharges; enforced > most {
		return fmt.Errorf("%w: a request on a shared store has at most %d limits", mete.ErrInvalid, most)
	}
	return nil
}

// TakeWithPolicy decides a request of one charge, for a [mete.Shared].
func (n *Node) TakeWithPolicy(
	ctx context.Context, c mete.Charge, lease bool, p mete.FailurePolicy,
) (mete.Decision, error) {
	if c.Key.Local() {
		return mete.Decision{}, ErrLocalKey
	}
	var e Entry // filled in place: a literal is built aside and copied, which a leased key feels
	e.Charge = c
	e.Lease = lease
	e.OnFailure = p
	var err error
	if e.Leased() {
		err = n.leases.Take(ctx, &e)
	} else {
		err = n.refusals.Take(ctx, []*Entry{&e})
	}
	return e.Decision, err
}

// request is the room for the entries of one [Node.Take].
type request struct {
	entries  []Entry
	pointers []*Entry
}

var requests = sync.Pool{New: func() any { return new(request) }}

// Take implements [mete.Store].
func (n *Node) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	r := requests.Get().(*request)
	defer requests.Put(r)
	r.entries = r.entries[:0]
	r.pointers = r.pointers[:0]
	for i := range charges {
		r.entries = append(r.entries, Entry{Charge: charges[i]})
	}
	for i := range r.entries {
		r.pointers = append(r.pointers, &r.entries[i])
	}
	err := n.coordinator.Take(ctx, r.pointers)
	for i, e := range r.pointers {
		decisions[i] = e.Decision
	}
	return err
}

// Amend implements [mete.Store].
func (n *Node) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	oneCall := true
	for i := range amendments {
		if amendments[i].Key.Local() {
			return ErrLocalKey
		}
		oneCall = oneCall && n.together(amendments[0].Key, amendments[i].Key)
	}
	ctx, cancel := n.shareTimeout(ctx, oneCall)
	defer cancel()
	return n.leases.Amend(ctx, amendments, decisions)
}

// Settle implements [mete.Store]. A lease serves no hold.
func (n *Node) Settle(ctx context.Context, settlements []mete.Settlement, decisions []mete.Decision) error {
	oneCall := true
	for i := range settlements {
		if settlements[i].Key.Local() {
			return ErrLocalKey
		}
		oneCall = oneCall && n.together(settlements[0].Key, settlements[i].Key)
	}
	ctx, cancel := n.shareTimeout(ctx, oneCall)
	defer cancel()
	return n.failover.Settle(ctx, settlements, decisions)
}

func (n *Node) together(a, b mete.Key) bool { return n.config.Group(a) == n.config.Group(b) }

// shareTimeout gives several calls one timeout between them.
func (n *Node) shareTimeout(ctx context.Context, oneCall bool) (context.Context, context.CancelFunc) {
	if oneCall {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, n.config.Timeout)
}

// Reset implements [mete.Store].
func (n *Node) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	if key.Local() {
		return ErrLocalKey
	}
	return n.leases.Reset(ctx, key, limit)
}

// Grant implements [mete.Bookkeeper]. It fails in an outage.
func (n *Node) Grant(ctx context.Context, g mete.Grant) (d mete.Decision, repeated bool, err error) {
	if g.Key.Local() {
		return d, false, ErrLocalKey
	}
	if err := mete.CheckGrant(g); err != nil {
		return d, false, err
	}
	return n.leases.Grant(ctx, g)
}

// Records implements [mete.Bookkeeper]. It goes round the breakers, so that a slow
// export cannot send decisions to their shares.
func (n *Node) Records(ctx context.Context, q mete.RecordQuery) (page []mete.Record, next string, err error) {
	return n.config.Remote.Records(ctx, q)
}
