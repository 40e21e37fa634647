package engine

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/clean"
)

// A Request holds the attributes of one request, and the room to decide it.
// It comes from [Engine.NewRequest], and is not safe for concurrent use.
type Request struct {
	// Cost is charged by rules that have none of their own. It starts at 1.
	Cost int64
	// Peek asks for the verdict and charges nothing.
	Peek bool
	// MaxDelay is how long the caller will sleep for its turn, as in a mete.Charge.
	MaxDelay time.Duration
	// Hold makes an admitted request yield a [Ticket] that lasts so long, with
	// which any of its costs can be corrected. Without it, only rules that have a
	// concurrency limit or CountStatus yield one.
	Hold time.Duration
	// Portable gives the ticket a text form, for [Engine.Ticket] in any process.
	// The store then remembers a settled ticket until its hold ends.
	Portable bool

	engine  *Engine
	policy  *policy.Policy
	inGroup bool
	// costless says that the request only reads usage, so its costs are 0.
	costless bool

	// What the door found.
	values     []match.Value // by attribute
	fromClient bool          // whether the client itself chose which headers to send
	preflight  bool          // set only if a rule has Require
	limits     []mete.Limit  // by attribute, for values that are limits
	metering   metering
	doubts     []doubt
	unknown    unknowns
	fault      error // why the attributes make a bad request
	// unreadHeader has yet to be searched for method overrides; see matchOwnMethod.
	unreadHeader http.Header

	// What the last take made of it.
	verified verification
	readings int
	now      time.Time // zero until an override needs it
	gaps     []Gap
	bill     bill
	result   Result

	// Working memory.
	plainCharge                                  mete.Charge
	scratch                                      match.Scratch
	matching, candidateRules, candidateOverrides []int32
	labels                                       []byte // the texts that are not one value as it is
}

// NewRequest returns a request with no attribute but via. Call
// [Request.Release] when done, and steady use allocates nothing.
func (e *Engine) NewRequest(via policy.Via) *Request {
	r, _ := e.requests.Get().(*Request)
	if r == nil {
		r = &Request{engine: e}
	}
	r.begin(e.Policy(), via)
	return r
}

func (r *Request) begin(p *policy.Policy, via policy.Via) {
	r.Cost = 1
	r.Peek = false
	r.MaxDelay = 0
	r.Hold = 0
	r.Portable = false
	r.costless = false

	r.policy = p
	r.values = resized(r.values, len(p.Attributes))
	r.fromClient = via != policy.ViaAPI && via != policy.ViaEnvoy
	r.doubts = r.doubts[:0]
	r.unknown = unknowns{}
	r.fault = nil
	r.preflight = false
	r.result.Via = via
	r.put(policy.AttrVia, string(via))
}

// resized returns a list of n elements, in the same memory if they fit there.
// They are not cleared.
func resized[T any](list []T, n int) []T {
	if n <= cap(list) {
		return list[:n]
	}
	return slices.Grow(list[:0], n)[:n]
}

// Release gives the request back for reuse. Neither it nor its [Result] may be
// used afterwards.
func (r *Request) Release() {
	r.forget()
	r.engine.requests.Put(r)
}

// forget drops the attributes, which may be secrets or slices of a large body.
func (r *Request) forget() {
	clear(r.values)
	clear(r.doubts)
	if len(r.policy.Verifiers) > 0 {
		r.verified.reset()
	}
	r.unreadHeader = nil
	r.metering = metering{}
	r.result.Ticket = nil
}

func (r *Request) put(attr int, text string) { r.values[attr] = match.Value{Text: text, Present: true} }

// Set gives an attribute its value; numbers are given in decimal. Built-in
// attributes are cleaned, so path may be a whole request target and ip may
// have a port. The error wraps mete.ErrInvalid.
func (r *Request) Set(name, text string) error {
	attr, err := r.policy.Settable(name)
	if err != nil {
		return err
	}
	if a := &r.policy.Attributes[attr]; a.GivenBy != 0 {
		return policy.Invalidf("the attribute %.64q comes from a %s, and cannot be given", name, a.From)
	}
	return r.set(attr, text)
}

func (r *Request) set(attr int, text string) error {
	r.willSet(attr)
	if attr != policy.AttrIP {
		r.setText(attr, text)
		return nil
	}
	addr, ok := clean.ParseAddress(text)
	if !ok {
		return policy.Invalidf("the attribute ip must be an IP address, not %.64q", text)
	}
	r.setAddress(addr)
	return nil
}

// Supply is [Request.Set] for a value that the server's own code found. "" supplies
// nothing, and the error wraps [ErrCaller].
func (r *Request) Supply(name, text string) error {
	if text == "" {
		return nil
	}
	if err := r.Set(name, text); err != nil {
		return errors.Join(ErrCaller, err)
	}
	return nil
}

// Offer is [Request.Set] for a door that passes on whatever it is told, and must
// not fail. It ignores an attribute that is undeclared, verified or has a value,
// but a second method is another reading. It takes as ip whatever names the
// client, such as a host name in a log. A name is a key like any other, and is in
// no range.
func (r *Request) Offer(name, text string) {
	attr, declared := r.policy.Numbers[name]
	if !declared || r.policy.Attributes[attr].GivenBy != 0 {
		return
	}
	r.willSet(attr)
	if r.values[attr].Present {
		if attr == policy.AttrMethod {
			r.addMethod(text)
		}
		return
	}
	if attr == policy.AttrIP {
		r.setClient(text)
		return
	}
	r.setText(attr, text)
}

// setText gives any attribute but ip its value.
func (r *Request) setText(attr int, text string) {
	if attr == policy.AttrPath {
		r.setTarget(text)
		return
	}
	r.put(attr, r.policy.Canonical(attr, text))
	if attr != policy.AttrMethod { // an override in the path's query still holds
		r.dropDoubt(attr)
	}
}

// Has reports whether the attribute has a value.
func (r *Request) Has(name string) bool {
	attr, declared := r.policy.Numbers[name]
	return declared && r.values[attr].Present
}

// Reads reports whether any rule reads the attribute.
func (r *Request) Reads(name string) bool {
	attr, declared := r.policy.Numbers[name]
	return declared && r.policy.Attributes[attr].Used
}
