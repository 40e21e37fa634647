package rules

import (
	"context"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine"
)

// An Engine decides requests by a [Set]. It is safe for concurrent use.
type Engine engine.Engine

func (e *Engine) core() *engine.Engine { return (*engine.Engine)(e) }

// An Option configures an [Engine].
type Option func(*engine.Engine)

// WithClock sets the clock by which overrides end and adaptive limits time
// requests. The store has its own.
func WithClock(now func() time.Time) Option { return engine.WithClock(now) }

// WithShadow makes every rule a shadow, those of [Engine.SetRules] included;
// see [Rule.Shadow].
func WithShadow() Option { return engine.WithShadow() }

// WithDigestSecret sets the secret under which the digests in shown keys are
// encrypted; see [Applied]. Engines with the same secret show a key alike, and
// each takes the others' digests in [Engine.Reset]. An empty secret, like none,
// means a random one that lasts as long as the process. What stores keep does not
// depend on it.
func WithDigestSecret(secret string) Option { return engine.WithDigestSecret(secret) }

// New returns an engine that keeps usage in store, under the rules' names.
// A fault in the set is returned as an [*Error], and so is one in a file that it
// names. If it has lookups or a JWT, call [Engine.Close] when done.
func New(set Set, store mete.Store, opts ...Option) (*Engine, error) {
	core, err := engine.New(store, func(e *engine.Engine) {
		for _, opt := range opts {
			opt(e)
		}
	})
	if err != nil {
		return nil, err
	}
	e := (*Engine)(core)
	if err := e.SetRules(set); err != nil {
		return nil, err
	}
	return e, nil
}

// SetRules replaces the rules at one stroke: each request is decided wholly by
// the old ones or wholly by the new. Usage, bans and tickets carry over, since
// they belong to a rule's name. The rules must work in all middleware that uses
// the engine. On an error, the old rules stay. A lookup or JWT whose settings are
// unchanged keeps its table or cache.
//
// The set must not be changed afterwards.
func (e *Engine) SetRules(set Set) error {
	if e.core().AllShadows() {
		set.Rules = slices.Clone(set.Rules)
		for i := range set.Rules {
			set.Rules[i].Shadow = true
		}
	}
	compiled, err := compile(set)
	if err != nil {
		return err
	}
	return e.core().SetPolicy(compiled)
}

// Rules returns the set in force, which must not be changed.
func (e *Engine) Rules() Set { return e.core().Policy().Written.(Set) }

// NewRequest returns a request with no attribute but via. Call
// [Request.Release] when done, and steady use allocates nothing.
func (e *Engine) NewRequest(via Via) *Request { return (*Request)(e.core().NewRequest(via)) }

// Take charges the request to every rule that applies, or to none but the
// postpaid ones. A refusal is a result, and so is a store's failure. An error
// means a bad request: it wraps [mete.ErrInvalid], and nothing was charged.
func (e *Engine) Take(ctx context.Context, r *Request) (*Result, error) {
	return e.core().Take(ctx, r.core())
}

// Sleep waits out the delay of a request that [Engine.Take] allowed. If ctx
// ends first, it gives back what the limits can take back and returns ctx's
// error, and the request must not go ahead.
func (e *Engine) Sleep(ctx context.Context, r *Request) error { return e.core().Sleep(ctx, r.core()) }

// Ticket reads the text of a ticket that any engine on the same store issued,
// under these rules or others. The error is [ErrNoTicket]. Whether the store
// knows the ticket shows only when it is settled or renewed.
func (e *Engine) Ticket(text string) (*Ticket, error) { return e.core().Ticket(text) }

// Key returns the key that the attributes have under a rule, whatever its match.
// Each attribute of the rule's key must be given: its real value, or the shown
// key of an [Applied] from any engine with the same [WithDigestSecret].
// The error wraps [mete.ErrInvalid].
func (e *Engine) Key(rule string, attributes map[string]string) (mete.Key, error) {
	return e.core().Key(rule, attributes)
}

// Cleared says what [Engine.Reset] found, in the fields Usage and Ban. If both
// are false, there was nothing to clear.
type Cleared = engine.Cleared

// Reset forgets one key's usage under a rule and all its overrides, and lifts
// its ban. Its record and its grants stay. The attributes name the key, as for
// [Engine.Key].
//
// Windows with other boundaries have other usage. So if the rule takes its
// period or calendar from callers, give those attributes too, or the limits
// that resulted (see [Applied]) as also.
//
// Leases, failover shares and usage of [ScopeNode] are cleared only in this
// process. An error that does not wrap [mete.ErrInvalid] is the store's, and
// the key may then be cleared in part; it is safe to try again.
func (e *Engine) Reset(
	ctx context.Context, rule string, attributes map[string]string, also ...mete.Limit,
) (Cleared, error) {
	return e.core().Reset(ctx, rule, attributes, also...)
}

// An Observer hears of each decision, peeks included, before its door does. It
// is called on the request's goroutine, so it must be quick. It must neither
// change the result nor keep it.
type Observer func(ctx context.Context, res *Result)

// Observe adds an observer, for the rest of the engine's life.
func (e *Engine) Observe(o Observer) { e.core().Observe(engine.Observer(o)) }

// Stats counts the requests that one rule matched but the store did not count.
//
//	Rule      string  the rule's name
//	Skipped   uint64  lacked part of the key, or were bad requests to a shadow rule
//	Undecided uint64  were counted nowhere, and the rule's OnFailure decided
//	Local     uint64  were decided by this node's share while the store failed
type Stats = engine.Stats

// Stats returns the counts of each rule, in the order of the set.
func (e *Engine) Stats() []Stats { return e.core().Stats() }
