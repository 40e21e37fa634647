package rules

import (
	"net/http"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
)

// A Via names a door, the way by which a request came. It is a string, and the
// value of the via attribute.
type Via = policy.Via

// The doors that a rule can match on.
const (
	ViaHTTP        Via = policy.ViaHTTP
	ViaGRPC        Via = policy.ViaGRPC
	ViaAPI         Via = policy.ViaAPI
	ViaEnvoy       Via = policy.ViaEnvoy
	ViaForwardAuth Via = policy.ViaForwardAuth
)

// A Request holds the attributes of one request, and the room to decide it.
// It comes from [Engine.NewRequest], and is not safe for concurrent use.
// These fields can be set before [Engine.Take]:
//
//	Cost     int64          charged by rules that have none of their own; it starts at 1
//	Peek     bool           asks for the verdict, and charges nothing
//	MaxDelay time.Duration  how long the caller will sleep for its turn, as in mete.Charge
//	Hold     time.Duration  asks for a Ticket that lasts so long, to correct costs with
//	Portable bool           gives the ticket a text form, for Engine.Ticket in any process
//
// Without Hold, only rules that have a concurrency limit or CountStatus yield a
// [Ticket].
type Request engine.Request

func (r *Request) core() *engine.Request { return (*engine.Request)(r) }

// Set gives an attribute its value; numbers are given in decimal. Built-in
// attributes are cleaned, so path may be a whole request target and ip may
// have a port. The error wraps [mete.ErrInvalid].
func (r *Request) Set(name, text string) error { return r.core().Set(name, text) }

// SetLimit gives a caller's attribute a limit as its value, for rules that name it
// in [From]. It must have their algorithm, and is taken as an override's is. The
// error wraps [mete.ErrInvalid].
func (r *Request) SetLimit(name string, limit mete.Limit) error {
	return r.core().SetLimit(name, limit)
}

// SetHTTP sets ip, method, host, path and the attributes that are declared
// from headers, query parameters and cookies. An empty value is absent.
func (r *Request) SetHTTP(hr *http.Request) { r.core().SetHTTP(hr) }

// Release gives the request back for reuse. Neither it nor its [Result] may be
// used afterwards.
func (r *Request) Release() { r.core().Release() }

// A Result is the answer to a [Request], and is valid until that is released
// or taken again. It embeds a [mete.Decision], the verdict over all enforced
// rules, and adds:
//
//	Limits []Applied      the rules that applied, in the set's order, but no unlimited ones
//	Err    error          the cause of an Unavailable outcome
//	Ticket *Ticket        set if the request was admitted and holds something; it outlives the Result
//	Via    Via            the request's
//	Peek   bool           the request's
//	Took   time.Duration  how long the decision took; measured only for observers
//
// Its Unrecorded is true if a postpaid cost was not recorded, or may not have been.
type Result = engine.Result

// Applied is one rule's part in a [Result].
//
//	Rule     string         the rule's name
//	Index    int            its place in Set.Rules
//	Limit    mete.Limit     as overrides and the caller's attributes left it
//	Cost     int64          likewise
//	Key      mete.Key       the budget that was asked
//	Tenant   mete.Key       under a fair rule, whose share of it
//	Weight   int            that tenant's, and 0 under any other rule
//	Headroom int            the percentage that the request had to leave free
//	Decision mete.Decision  the rule's own verdict; it was charged only if all enforced rules allowed too
//	Counted  bool           whether Decision has figures beyond Limit
//	Shadow   bool           whether Decision had no part in the verdict
//
// Its method ShownKey() []KeyPart returns the key as text that is safe to show and
// to keep: printable, at most 128 bytes a value, and accepted by [Engine.Reset]. A
// value that is [Attribute.Secret] is a digest; see [WithDigestSecret]. One that is
// too long is an excerpt and a digest. ShownTenant() []KeyPart does the same for the
// tenant of a fair rule, with "(absent)" for a value that the request lacks.
type Applied = engine.Applied

// A KeyPart is one attribute of a rule's key: its Name, and its Value as it may be
// shown.
type KeyPart = engine.KeyPart

// How long a [Ticket] lasts unless the request's Hold says otherwise (a minute),
// and the longest that it can last without being renewed (400 days).
const (
	DefaultHold = engine.DefaultHold
	MaxHold     = engine.MaxHold
)

// A Ticket stands for an admitted request that has not finished: it holds slots,
// and costs that may yet be corrected. If it expires, its slots are freed and
// its costs stand.
//
//	Settle(ctx, Usage) error  corrects the costs that are named, and frees the slots
//	Renew(ctx, Usage) error   extends the hold, and raises the estimates that are named
//	String() string           the text of a portable ticket; whoever has it can settle it
//	Degraded() bool           whether the store failed to count some of what is held
//
// A ticket settles once: a repeat changes nothing, and returns nil unless it names
// another cost, which gets [ErrNoTicket]. An error wraps
// [ErrNoTicket] or [mete.ErrInvalid], or else says why the store could not
// be reached, and then the call can be repeated. Middleware settles its ticket when
// the handler returns, so a cost that is named later gets [ErrNoTicket].
//
// It is safe for concurrent use, and its methods reach the store even if their
// context has ended. A nil Ticket holds nothing, and its methods do nothing.
type Ticket = engine.Ticket

// Usage says what a request really used. What it leaves out keeps its estimate.
//
//	Cost       *int64            for rules that charge the request's cost
//	Attributes map[string]int64  for rules that take their cost from an attribute
//	Status     int               the response's; with 0, a rule with CountStatus counts the request
//	Hold       time.Duration     how long a renewed ticket lasts from now; 0 repeats its length
type Usage = engine.Usage
