// Package httplimit limits requests to a net/http handler.
//
// [PerClient] and [PerKey] apply one limit, and [New] a whole rule set. A
// refused request gets 429 with Retry-After, and never reaches the handler.
// Responses carry RateLimit and RateLimit-Policy. [Run] adapts any of them to
// frameworks such as Gin.
package httplimit

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/warn"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/rules"
)

// PerClient returns middleware that gives each client address the limit.
// Behind a proxy, add [WithTrustedProxies].
func PerClient(limit mete.Limit, opts ...Option) (func(http.Handler) http.Handler, error) {
	return single(rules.Rule{Name: "per-client", Key: []string{rules.AttrIP}, Limit: limit}, nil, opts)
}

// PerKey returns middleware that gives the limit to each value of key, such as
// a user's ID. A request whose key is "" is counted under its client address,
// apart from real keys.
func PerKey(
	limit mete.Limit, key func(*http.Request) string, opts ...Option,
) (func(http.Handler) http.Handler, error) {
	if key == nil {
		return nil, fmt.Errorf("%w: PerKey needs a key function", mete.ErrInvalid)
	}
	return single(rules.Rule{Name: "per-key", Key: []string{"key"}, Limit: limit}, []attribute{{"key", key}}, opts)
}

func single(rule rules.Rule, key []attribute, opts []Option) (func(http.Handler) http.Handler, error) {
	c, err := configure(opts)
	if err != nil {
		return nil, err
	}
	if err := rule.Limit.Err(); err != nil {
		return nil, err
	}
	if len(c.attributes) > 0 || len(c.limits) > 0 {
		return nil, fmt.Errorf("%w: WithAttribute and WithLimit are for the rules of New", mete.ErrInvalid)
	}
	if c.lease && c.hold {
		return nil, fmt.Errorf("%w: WithLease cannot go with WithHold, "+
			"which holds each request in the store; remove one", mete.ErrInvalid)
	}
	c.attributes = key
	rule.Name = cmp.Or(c.name, rule.Name)
	rule.Lease = c.lease
	rule.OnFailure = c.onFailure
	set := rules.Set{Client: c.client, Rules: []rules.Rule{rule}}
	for _, a := range key {
		set.Attributes = append(set.Attributes, rules.Attribute{Name: a.name, OrClient: true})
	}
	engine, err := newEngine(set, c.store)
	if err != nil {
		return nil, err
	}
	return newGuard(engine, c).wrap, nil
}

// newEngine makes a store of its own if it is given none. Only then can keys be
// local ones.
func newEngine(set rules.Set, store mete.Store) (*rules.Engine, error) {
	if store != nil {
		return rules.New(set, store)
	}
	memory, err := mete.NewMemory()
	if err != nil {
		return nil, err
	}
	return rules.New(set, memory, core.WithLocalKeys())
}

// New returns middleware that applies the engine's rules. It is an error if a
// rule needs a caller's attribute that no [WithAttribute] supplies.
func New(engine *rules.Engine, opts ...Option) (func(http.Handler) http.Handler, error) {
	c, err := configure(opts)
	switch {
	case err != nil:
		return nil, err
	case engine == nil:
		return nil, fmt.Errorf("%w: New needs an engine", mete.ErrInvalid)
	case c.store != nil:
		return nil, fmt.Errorf("%w: with New, the store is the engine's", mete.ErrInvalid)
	case c.lease || c.onFailure != mete.FailLocal:
		return nil, fmt.Errorf("%w: with New, leases and failure policies belong in the rules", mete.ErrInvalid)
	case c.setsClient:
		return nil, fmt.Errorf("%w: with New, trusted proxies, their header, the IPv6 prefix and CORS origins "+
			"belong in the rule set's Client", mete.ErrInvalid)
	}
	var given []string
	for _, a := range c.attributes {
		given = append(given, a.name)
	}
	for _, l := range c.limits {
		given = append(given, l.name)
	}
	if err := (*core.Engine)(engine).AddDoor(rules.ViaHTTP, given...); err != nil {
		return nil, err
	}
	return newGuard(engine, c).wrap, nil
}

// Run passes one request through middleware to next, and reports whether next
// ran. If it did not, the response has been written, and a framework that
// would carry on by itself, as Gin does, must be told to stop.
//
// next writes to w itself, so rules learn the status from w's Status method,
// which Gin's writer has. Without one, every request counts.
func Run(
	middleware func(http.Handler) http.Handler, w http.ResponseWriter, r *http.Request, next func(*http.Request),
) (ran bool) {
	middleware(http.HandlerFunc(func(inner http.ResponseWriter, r *http.Request) {
		for rec, ok := inner.(*recorder); ok; rec, ok = rec.ResponseWriter.(*recorder) {
			rec.bypass = w
		}
		ran = true
		next(r)
	})).ServeHTTP(w, r)
	return ran
}

type guard struct {
	engine *rules.Engine
	config
	warnings *warn.Log
}

func newGuard(engine *rules.Engine, c config) *guard {
	return &guard{engine, c, warn.New(c.logger)}
}

func (g *guard) core() *core.Engine { return (*core.Engine)(g.engine) }

func (g *guard) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ticket, admitted := g.admit(w, r)
		switch {
		case ticket != nil:
			g.serveHeld(ticket, next, w, r)
		case admitted:
			next.ServeHTTP(w, r)
		}
	})
}

// admit returns true when the request may go on, and otherwise answers it.
func (g *guard) admit(w http.ResponseWriter, r *http.Request) (*rules.Ticket, bool) {
	req := g.core().NewRequest(rules.ViaHTTP)
	defer req.Release()
	res, err := g.take(req, r)
	if err != nil {
		g.reject(w, r, err)
		return nil, false
	}
	if res.Err != nil {
		g.warnings.Warn("cannot decide", res.Err)
	}
	h := w.Header()
	header.Write(h, res)
	if g.legacy {
		header.WriteLegacy(h, res, time.Now())
	}
	if res.Allowed() {
		return res.Ticket, true
	}
	g.refuse(w, r, res)
	return nil, false
}

func (g *guard) refuse(w http.ResponseWriter, r *http.Request, res *rules.Result) {
	if g.answersPreflight(w, r) {
		return
	}
	status := header.Status(res.Outcome)
	if status == http.StatusTooManyRequests && g.refusal != nil {
		g.refusal(w, r, res)
		return
	}
	header.Refuse(w, status)
}

// reject answers a request that the rules cannot judge. What the server itself
// supplied is not the client's fault, and none of its business.
func (g *guard) reject(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, core.ErrLeft) {
		header.Refuse(w, http.StatusServiceUnavailable)
		return
	}
	if g.answersPreflight(w, r) {
		return
	}
	if errors.Is(err, core.ErrCaller) {
		g.warnings.Warn("the server gave the rate limiter a bad attribute", err)
		http.Error(w, http.StatusText(http.StatusInternalServerError), http.StatusInternalServerError)
		return
	}
	status := header.Reject(w.Header(), err)
	http.Error(w, err.Error(), status)
}

// answersPreflight lets a page read the refusal, if its origin may. It reports
// whether the request was that page's preflight, which it has then answered.
func (g *guard) answersPreflight(w http.ResponseWriter, r *http.Request) bool {
	preflight := header.AllowOrigin(w.Header(), r.Method, r.Header, g.engine)
	if preflight {
		w.WriteHeader(http.StatusNoContent)
	}
	return preflight
}

func (g *guard) take(req *core.Request, r *http.Request) (*rules.Result, error) {
	req.SetHTTP(r)
	if g.hold {
		req.Hold = rules.DefaultHold
	}
	for _, a := range g.attributes {
		if err := req.Supply(a.name, a.value(r)); err != nil {
			return nil, err
		}
	}
	for _, l := range g.limits {
		if err := req.SupplyLimit(l.name, l.value(r)); err != nil {
			return nil, err
		}
	}
	return g.core().Admit(r.Context(), req)
}
