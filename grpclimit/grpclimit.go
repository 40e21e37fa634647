// Package grpclimit limits calls to a gRPC server.
//
// A refused call gets RESOURCE_EXHAUSTED, with its retry time in RetryInfo and in
// the pushback trailer that grpc-go's retries obey. It never reaches the handler.
package grpclimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/warn"
	"github.com/mete/mete/rules"
)

// A Guard applies rules to calls. Its methods Unary and Stream are the
// interceptors, and share their budgets.
type Guard struct {
	engine     *core.Engine
	attributes []attribute
	limits     []suppliedLimit
	hold       bool
	warnings   *warn.Log
}

type attribute struct {
	name  string
	value func(context.Context) string
}

type suppliedLimit struct {
	name  string
	value func(context.Context) mete.Limit
}

// An Option configures a [Guard].
type Option func(*Guard)

// WithAttribute supplies an attribute to the rules, such as the tenant that an
// earlier interceptor found. "" supplies nothing.
func WithAttribute(name string, value func(context.Context) string) Option {
	return func(g *Guard) { g.attributes = append(g.attributes, attribute{name, value}) }
}

// WithLimit supplies the attribute that a rule names in from.limit, as a value
// that needs no parsing. The zero Limit supplies nothing.
func WithLimit(name string, value func(context.Context) mete.Limit) Option {
	return func(g *Guard) { g.limits = append(g.limits, suppliedLimit{name, value}) }
}

// WithHold treats each call's costs as estimates, which the handler can correct
// through [Ticket]. Those that it leaves alone stand.
func WithHold() Option { return func(g *Guard) { g.hold = true } }

// WithLogger sets where the causes of INTERNAL and UNAVAILABLE answers are
// logged, each at most once a minute. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(g *Guard) { g.warnings = warn.New(logger) } }

// New returns a guard that applies the engine's rules. It is an error if a rule
// needs a caller's attribute that no [WithAttribute] supplies.
func New(engine *rules.Engine, opts ...Option) (*Guard, error) {
	if engine == nil {
		return nil, fmt.Errorf("%w: New needs an engine", mete.ErrInvalid)
	}
	g := &Guard{engine: (*core.Engine)(engine), warnings: warn.New(nil)}
	for _, opt := range opts {
		opt(g)
	}
	var given []string
	for _, a := range g.attributes {
		if a.value == nil {
			return nil, fmt.Errorf("%w: the attribute %q needs a function", mete.ErrInvalid, a.name)
		}
		given = append(given, a.name)
	}
	for _, l := range g.limits {
		if l.value == nil {
			return nil, fmt.Errorf("%w: the limit %q needs a function", mete.ErrInvalid, l.name)
		}
		given = append(given, l.name)
	}
	if err := g.engine.AddDoor(rules.ViaGRPC, given...); err != nil {
		return nil, err
	}
	return g, nil
}

// PerClient returns a guard that gives each peer address the limit, in this
// process. For proxies, other keys or a shared store, use [New].
func PerClient(limit mete.Limit) (*Guard, error) {
	if err := limit.Err(); err != nil {
		return nil, err
	}
	memory, err := mete.NewMemory()
	if err != nil {
		return nil, err
	}
	set := rules.Set{Rules: []rules.Rule{{Name: "per-client", Key: []string{rules.AttrIP}, Limit: limit}}}
	engine, err := rules.New(set, memory, core.WithLocalKeys())
	if err != nil {
		return nil, err
	}
	return New(engine)
}

// Unary is a [grpc.UnaryServerInterceptor].
func (g *Guard) Unary(
	ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (response any, err error) {
	ticket, err := g.admit(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	err = g.serve(ctx, ticket, func(ctx context.Context) (err error) {
		response, err = handler(ctx, request)
		return err
	})
	return response, err
}

// Stream is a [grpc.StreamServerInterceptor]. A stream is charged once, when it
// opens, and holds its concurrency slots until its handler returns.
func (g *Guard) Stream(
	server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler,
) error {
	ticket, err := g.admit(stream.Context(), info.FullMethod)
	switch {
	case err != nil:
		return err
	case ticket == nil:
		return handler(server, stream)
	}
	return g.serve(stream.Context(), ticket, func(ctx context.Context) error {
		return handler(server, heldStream{stream, ctx})
	})
}

// heldStream has the ticket in its context.
type heldStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s heldStream) Context() context.Context { return s.ctx }

// admit returns a status error unless the call may go on.
func (g *Guard) admit(ctx context.Context, method string) (*rules.Ticket, error) {
	req := g.engine.NewRequest(rules.ViaGRPC)
	defer req.Release()
	res, err := g.take(ctx, req, method)
	if errors.Is(err, core.ErrLeft) {
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	if errors.Is(err, core.ErrCaller) {
		g.warnings.Warn("the server gave the rate limiter a bad attribute", err)
		return nil, status.Error(codes.Internal, "internal error")
	}
	if _, unknown := errors.AsType[*rules.RequiredError](err); unknown {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if res.Err != nil {
		g.warnings.Warn("cannot decide", res.Err)
	}
	if !res.Allowed() {
		return nil, refuse(ctx, res)
	}
	return res.Ticket, nil
}

func (g *Guard) take(ctx context.Context, req *core.Request, method string) (*rules.Result, error) {
	headers := func(name string) []string { return metadata.ValueFromIncomingContext(ctx, name) }
	call := core.Message{Peer: peerOf(ctx), Method: http.MethodPost, Path: method}
	if req.Reads(rules.AttrHost) {
		call.Host = cmp.Or(headers(":authority")...)
	}
	req.SetMessage(&call, headers)
	if g.hold {
		req.Hold = rules.DefaultHold
	}
	for _, a := range g.attributes {
		if err := req.Supply(a.name, a.value(ctx)); err != nil {
			return nil, err
		}
	}
	for _, l := range g.limits {
		if err := req.SupplyLimit(l.name, l.value(ctx)); err != nil {
			return nil, err
		}
	}
	return g.engine.Admit(ctx, req)
}

func peerOf(ctx context.Context) string {
	p, ok := peer.FromContext(ctx)
	if !ok || p.Addr == nil {
		return ""
	}
	if tcp, ok := p.Addr.(*net.TCPAddr); ok { // writing the port too takes three times as long
		return tcp.AddrPort().Addr().Unmap().String()
	}
	return p.Addr.String()
}

// Ticket returns the ticket of the call that has the context, with which a
// handler can settle the real cost; see [WithHold]. Without that it may be nil.
// Its methods can be called all the same, and return an error if given a cost.
func Ticket(ctx context.Context) *rules.Ticket {
	return core.TicketIn(ctx)
}

var errPanic = errors.New("the handler panicked")

// serve runs the handler, and finishes the ticket however that ends.
func (g *Guard) serve(ctx context.Context, t *rules.Ticket, handler func(context.Context) error) (err error) {
	if t == nil {
		return handler(ctx)
	}
	err = errPanic
	defer func() { core.Finish(ctx, t, httpStatus(err), errors.Is(ctx.Err(), context.DeadlineExceeded)) }()
	return handler(core.WithTicket(ctx, t, g.hold))
}
