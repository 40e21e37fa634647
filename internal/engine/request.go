package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/clean"
)

// A Request holds the attributes of one request, and the room to decide it.
// It comes from [Engine.NewRequest], and is not safe for concurrent use.
type Request struct {
	// Cost is charged by rules that have none of their own. It starts at 1.
	Cost int64
	// Peek asks for the verdict and charges nothing.
	Peek bool
	// MaxDelay is as in [mete.Charge].
	MaxDelay time.Duration
	// Hold makes an admitted request yield a [Ticket] that lasts so long, with
	// which any of its costs can be corrected. Without it, only rules that have a
	// concurrency limit or CountStatus yield one.
	Hold time.Duration
	// Portable gives the ticket a text form, for [Engine.Ticket] in any process.
	// The store then remembers a settled ticket until its hold ends.
	Portable bool

	engine *Engine
	policy *policy
	values []value
	// direct is set where the client itself chose which headers to send.
	direct  bool
	inGroup bool
	unknown unknowns
	gaps    []Gap
	doubts  []doubt
	// fault is why the attributes make a bad request.
	fault error
	holds []hold
	// tallies has, for each charge after the listed ones, the one that it serves.
	tallies []int
	// owes is set if there are postpaid costs to record.
	owes       bool
	amended    []int
	amendments []mete.Amendment
	answers    []mete.Decision

	rules, matching, overrides, buckets []int32
	charges                             []mete.Charge
	decisions                           []mete.Decision
	result                              Result
}

// NewRequest returns a request with no attribute but via. Call
// [Request.Release] when done, and steady use allocates nothing.
func (e *Engine) NewRequest(via Via) *Request {
	r, _ := e.requests.Get().(*Request)
	if r == nil {
		r = &Request{engine: e}
	}
	r.begin(e.policy.Load(), via)
	return r
}

func (r *Request) begin(p *policy, via Via) {
	r.Cost, r.Peek, r.MaxDelay, r.Hold, r.Portable = 1, false, 0, 0, false
	r.policy, r.result.Via, r.unknown = p, via, unknowns{}
	r.values = slices.Grow(r.values[:0], len(r.policy.attrs))[:len(r.policy.attrs)]
	r.doubts, r.fault = r.doubts[:0], nil
	r.put(attrVia, string(via))
	r.direct = via != ViaAPI && via != ViaEnvoy
}

// Release gives the request back for reuse. Neither it nor its [Result] may be
// used afterwards.
func (r *Request) Release() {
	clear(r.values)
	clear(r.doubts)
	r.result.Ticket = nil
	r.engine.requests.Put(r)
}

func (r *Request) put(attr int, text string) { r.values[attr] = value{text: text, present: true} }

// Set gives an attribute its value; numbers are given in decimal. Built-in
// attributes are cleaned, so path may be a whole request target and ip may
// have a port. The error wraps [mete.ErrInvalid].
func (r *Request) Set(name, text string) error {
	attr, err := r.policy.settable(name)
	if err != nil {
		return err
	}
	if attr != attrIP {
		r.setText(attr, text)
		return nil
	}
	addr, ok := clean.ParseAddress(text)
	if !ok {
		return invalid(fmt.Sprintf("the attribute ip must be an IP address, not %.64q", text))
	}
	r.values[attrIP] = value{addr: addr, present: true}
	return nil
}

// setText gives any attribute but ip its value.
func (r *Request) setText(attr int, text string) {
	if attr == attrPath {
		r.setTarget(text)
		return
	}
	r.put(attr, r.policy.canonical(attr, text))
	if attr != attrMethod { // an override in the path's query still holds
		r.dropDoubt(attr)
	}
}

// Offer is [Request.Set] for a door that passes on whatever it is told, and must
// not fail. It ignores an attribute that is undeclared or already has a value,
// but a second method is another reading. It takes as ip whatever names the
// client, such as a host name in a log. A name is a key like any other, and is in
// no range.
func (r *Request) Offer(name, text string) {
	attr, declared := r.policy.numbers[name]
	switch {
	case !declared:
	case attr == attrMethod && r.values[attr].present:
		r.addMethod(text)
	case r.values[attr].present:
	case attr == attrIP:
		r.setClient(text)
	default:
		r.setText(attr, text)
	}
}

func (p *policy) settable(name string) (int, error) {
	attr, ok := p.numbers[name]
	switch {
	case !ok:
		return noAttr, invalid(fmt.Sprintf("the attribute %.64q is not declared in the rules", name))
	case attr == attrVia:
		return noAttr, invalid("the attribute via names the door, and cannot be given")
	}
	return attr, nil
}
