package engine

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/identity"
	"github.com/mete/mete/internal/observe/warn"
)

// An Engine decides requests by a policy. It is safe for concurrent use.
type Engine struct {
	policy     atomic.Pointer[policy.Policy]
	stores     *fleet.Coordinator
	nodeMemory *mete.Memory // see WithNodeMemory
	now        func() time.Time
	newKey     func(name string) mete.Key
	allShadows bool
	filesOnly  bool
	log        *slog.Logger // nil for the default
	warnings   *warn.Log
	digests    digester
	observers  atomic.Pointer[[]*Observer]
	observing  sync.Mutex // held to change them; mu can be held for as long as a file takes to load
	notifier   notifier

	responseCosts atomic.Bool // see AllowResponseCosts

	requests, groups, sequences sync.Pool

	mu     sync.Mutex    // held to change the policy or the doors
	doors  []policy.Door // those that a new policy must work in
	closed bool
	bounds identity.Bounds // of the sources
	// needsVerifier is whether a new policy must verify a credential.
	needsVerifier bool
}

// An Option configures an [Engine].
type Option = func(*Engine)

// WithClock sets the clock by which overrides end and adaptive limits time requests.
func WithClock(now func() time.Time) Option { return func(e *Engine) { e.now = now } }

// WithLocalKeys makes decisions cheaper. It is only for a store that is neither
// shared nor saved, since each process then has keys of its own.
func WithLocalKeys() Option { return func(e *Engine) { e.newKey = mete.NewLocalKey } }

// WithLogger sets where faults that no caller hears of are logged.
func WithLogger(log *slog.Logger) Option { return func(e *Engine) { e.log = log } }

// WithShadow sets [Engine.AllShadows].
func WithShadow() Option { return func(e *Engine) { e.allShadows = true } }

// AllShadows reports whether every rule is to be compiled as a shadow.
func (e *Engine) AllShadows() bool { return e.allShadows }

// New returns an engine that keeps usage in store. It has no rules until
// [Engine.SetPolicy].
func New(store mete.Store, opts ...Option) (*Engine, error) {
	e := &Engine{now: time.Now, newKey: mete.NewKey}
	e.policy.Store(new(policy.Policy))
	for _, opt := range opts {
		opt(e)
	}
	if store == nil || e.now == nil {
		return nil, policy.Invalid("the engine's store and clock must not be nil")
	}
	e.warnings = warn.New(e.log)
	e.notifier.turns = make(chan struct{}, maxLooks)
	if err := e.digests.start(); err != nil {
		return nil, err
	}
	if err := e.connect(store); err != nil {
		return nil, err
	}
	return e, nil
}

// Take charges the request to every rule that applies, or to none but the
// postpaid ones. A refusal is a result, and so is a store's failure. An error
// means a bad request: it wraps [mete.ErrInvalid], and nothing was charged.
func (e *Engine) Take(ctx context.Context, r *Request) (*Result, error) {
	timing := e.startTiming()

	matching, err := r.matchVerified(ctx)
	if err != nil {
		return nil, err
	}
	res := &r.result
	if rule := r.plainRule(matching); rule != nil {
		decided := r.takePlain(rule)
		if decided {
			timing.tell(ctx, res)
			return res, nil
		}
	}
	if err := r.charge(matching); err != nil {
		return nil, err
	}
	var ticket *Ticket
	if r.verified.outage == nil {
		ticket = r.prepareTicket()
	} else {
		r.bill.refuse()
	}
	if err := r.bill.decide(ctx); err != nil {
		return nil, err
	}
	r.bill.noteThresholds()
	r.bill.answer(res)
	if r.verified.outage != nil {
		r.verified.markOutage(res)
	}
	if ticket != nil && res.Allowed() && !r.Peek {
		r.bill.undoHalves(ctx)
		res.Ticket = ticket.issue(r.bill.entries, res.Delay, r.Hold > 0)
	}

	timing.tell(ctx, res)
	return res, nil
}

// Policy returns the policy in force.
func (e *Engine) Policy() *policy.Policy { return e.policy.Load() }

// SetPolicy puts a newly compiled policy in force, if it works in every door that
// was added.
func (e *Engine) SetPolicy(p *policy.Policy) error {
	p.Prepare(e.newKey)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return policy.Invalid("the engine is closed")
	}
	for _, door := range e.doors {
		if err := p.CheckDoor(door); err != nil {
			return err
		}
	}
	if e.needsVerifier {
		if err := p.CheckVerifier(); err != nil {
			return err
		}
	}
	if err := e.checkBooks(p); err != nil {
		return err
	}
	old := e.Policy()
	if err := e.openSources(p, old); err != nil {
		return err
	}
	p.Succeed(old)
	e.setRooms(p)
	e.policy.Store(p)
	closeSources(old, p)
	return nil
}

// CheckDoor says whether the rules in force work in a door, whose user supplies
// the given attributes; see [policy.Policy.CheckDoor]. It changes nothing.
func (e *Engine) CheckDoor(via policy.Via, given ...string) error {
	return e.Policy().CheckDoor(e.door(via, given))
}

func (e *Engine) door(via policy.Via, given []string) policy.Door {
	readsCosts := via == policy.ViaHTTP && e.responseCosts.Load()
	return policy.Door{Via: via, Given: slices.Clone(given), ReadsCosts: readsCosts}
}

// AddDoor holds the rules to [Engine.CheckDoor], now and whenever they change.
func (e *Engine) AddDoor(via policy.Via, given ...string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.CheckDoor(via, given...); err != nil {
		return err
	}
	door := e.door(via, given)
	if !slices.ContainsFunc(e.doors, door.Equal) {
		e.doors = append(e.doors, door)
	}
	return nil
}

// RequireVerifier holds each later policy to [policy.Policy.CheckVerifier].
func (e *Engine) RequireVerifier() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.needsVerifier = true
}
