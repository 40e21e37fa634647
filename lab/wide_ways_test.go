package lab

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/api"
	"github.com/mete/mete/cmd/mete/internal/door/envoy"
	"github.com/mete/mete/cmd/mete/internal/door/forwardauth"
	"github.com/mete/mete/cmd/mete/internal/door/proxy"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/service"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/stats"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/grpclimit"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/rules"
)

// A caller belongs to one goroutine. Under a concurrency limit it also frees its slot.
type caller func(key string) mete.Outcome

// A way is a row of the wide table: an interface, and how to call it.
type way struct {
	name, title string
	open        func(*testing.B, *cell) func() caller
	lacks       func(input) bool
	local       bool // it takes no store
	callers     int  // the least that keep it busy
}

var ways = []way{
	{name: "limiter", title: "`Limiter`", open: viaLimiter, local: true, lacks: func(in input) bool { return !in.keyless || hasSlots(in) }},
	{name: "keyed", title: "`Keyed`, `Semaphore`", open: viaKeyed, local: true, lacks: hasRules},
	{name: "shared", title: "`Shared`", open: viaShared, lacks: hasRules},
	{name: "middleware", title: "middleware", open: viaMiddleware},
	{name: "interceptor", title: "interceptor", open: viaInterceptor},
	{name: "api", title: "JSON API", open: viaAPI},
	{name: "envoy", title: "Envoy", open: viaEnvoy, lacks: needsTicket},
	{name: "ratelimit", title: "`mete ratelimit`", open: viaRatelimit, lacks: isBeyondTree},
	{name: "forward-auth", title: "forward-auth", open: viaForwardAuth, lacks: needsTicket},
	{name: "proxy", title: "proxy, on loopback", open: viaProxy, callers: 64, lacks: func(in input) bool { return in.settles }},
}

func hasSlots(in input) bool    { return in.limit.Algorithm() == mete.AlgConcurrency }
func hasRules(in input) bool    { return in.more != nil || in.feature != nil }
func needsTicket(in input) bool { return hasSlots(in) || in.settles }

func isBeyondTree(in input) bool {
	return hasRules(in) || hasSlots(in) || in.cost > 1 || in.limit.Algorithm() == mete.AlgLeakyBucket
}

const wideClient, widePath = "198.51.100.7", "/v1/items"

var noLog = slog.New(slog.DiscardHandler)

func (c *cell) engine(b *testing.B) *rules.Engine {
	all := append([]rules.Rule{{Name: "api", Key: []string{"tenant"}, Limit: c.limit, Cost: rules.FixedCost(c.cost)}}, c.more...)
	for i := range all {
		all[i].OnFailure = mete.FailRefuse
	}
	tenant := rules.Attribute{Name: "tenant", From: rules.FromHeader, Field: "Tenant"}
	set := rules.Set{Attributes: []rules.Attribute{tenant}, Rules: all}
	if c.feature != nil {
		c.feature(b, &set)
	}
	engine := must(rules.New(set, c.store))
	b.Cleanup(engine.Close)
	return engine
}

func stateless(call caller) func() caller { return func() caller { return call } }

func outcome(d mete.Decision, _ error) mete.Outcome { return d.Outcome }

func outcomeOf[T comparable](got, allowed, limited T) mete.Outcome {
	switch got {
	case allowed:
		return mete.Allowed
	case limited:
		return mete.Limited
	}
	return mete.Unavailable
}

// viaLimiter has one budget for all the calls, so it must be quick to admit them,
// and cannot admit some and refuse others.
func viaLimiter(_ *testing.B, c *cell) func() caller {
	if c.refuses == nil {
		c.limit = mete.NewLimit(c.limit.Algorithm(), c.limit.Count(), 10*time.Millisecond)
	} else {
		c.refuses = func(call int) bool { return call > 0 }
	}
	l := must(mete.New(c.limit))
	return stateless(func(string) mete.Outcome { return outcome(l.Take(c.cost)) })
}

func viaKeyed(_ *testing.B, c *cell) func() caller {
	if hasSlots(c.input) {
		s := must(mete.NewSemaphore(c.limit))
		return stateless(func(key string) mete.Outcome {
			must(s.Acquire(context.Background(), key, c.cost))()
			return mete.Allowed
		})
	}
	k := must(mete.NewKeyed(c.limit, mete.WithMaxMemory(wideBudget)))
	return stateless(func(key string) mete.Outcome { return outcome(k.Take(key, c.cost)) })
}

func viaShared(_ *testing.B, c *cell) func() caller {
	s := must(mete.NewShared(c.store, "api", c.limit, mete.WithFailurePolicy(mete.FailRefuse)))
	if hasSlots(c.input) {
		return stateless(func(key string) mete.Outcome {
			return outcomeOf(must(s.Acquire(context.Background(), key, c.cost))() == nil, true, false)
		})
	}
	return stateless(func(key string) mete.Outcome { return outcome(s.Take(context.Background(), key, c.cost)) })
}

// answerWriter keeps the status and the body.
type answerWriter struct {
	statusWriter
	body []byte
}

func newAnswerWriter() *answerWriter {
	return &answerWriter{header: http.Header{}}
}

func (w *answerWriter) Write(p []byte) (int, error) {
	w.body = append(w.body, p...)
	return len(p), nil
}

func (w *answerWriter) serve(h http.Handler, r *http.Request) mete.Outcome {
	clear(w.header)
	w.status, w.body = http.StatusOK, w.body[:0]
	h.ServeHTTP(w, r)
	return outcomeOf(w.status, http.StatusOK, http.StatusTooManyRequests)
}

func viaMiddleware(b *testing.B, c *cell) func() caller {
	var options []httplimit.Option
	handler := func(http.ResponseWriter, *http.Request) {}
	if c.settles {
		options = append(options, httplimit.WithHold())
		handler = func(_ http.ResponseWriter, r *http.Request) {
			settleAtRealCost(r.Context(), b, httplimit.Ticket(r.Context()))
		}
	}
	h := must(httplimit.New(c.engine(b), options...))(http.HandlerFunc(handler))
	return func() caller {
		w, r, tenant := newAnswerWriter(), httptest.NewRequest(http.MethodGet, widePath, nil), []string{""}
		r.RemoteAddr, r.Header["Tenant"] = wideClient+":40000", tenant
		return func(key string) mete.Outcome {
			tenant[0] = key
			return w.serve(h, r)
		}
	}
}

// openStream stands for gRPC's transport, to which a refusal gives a trailer.
type openStream struct{ grpc.ServerTransportStream }

func (openStream) SetTrailer(metadata.MD) error { return nil }

func viaInterceptor(b *testing.B, c *cell) func() caller {
	var options []grpclimit.Option
	handler := func(_ context.Context, request any) (any, error) { return request, nil }
	if c.settles {
		options = append(options, grpclimit.WithHold())
		handler = func(ctx context.Context, request any) (any, error) {
			settleAtRealCost(ctx, b, grpclimit.Ticket(ctx))
			return request, nil
		}
	}
	guard, info := must(grpclimit.New(c.engine(b), options...)), &grpc.UnaryServerInfo{FullMethod: widePath}
	from := peer.NewContext(grpc.NewContextWithServerTransportStream(context.Background(), openStream{}),
		&peer.Peer{Addr: &net.TCPAddr{IP: net.ParseIP(wideClient), Port: 40000}})
	return func() caller {
		tenant := []string{""}
		ctx := metadata.NewIncomingContext(from, metadata.MD{"tenant": tenant})
		return func(key string) mete.Outcome {
			tenant[0] = key
			_, err := guard.Unary(ctx, nil, info, handler)
			return outcomeOf(status.Code(err), codes.OK, codes.ResourceExhausted)
		}
	}
}

func viaAPI(b *testing.B, c *cell) func() caller {
	h, held := api.New(c.engine(b), access.Token{}, noLog), needsTicket(c.input)
	takeEnd, settleStart := `"}}`, `{`
	if c.settles {
		takeEnd, settleStart = `"}, "hold_ms": 60000}`, fmt.Sprintf(`{"cost": %d, `, realCost)
	}
	return func() caller {
		var text []byte
		w, body := newAnswerWriter(), new(bytes.Reader)
		r := httptest.NewRequest(http.MethodPost, "http://127.0.0.1:8420/", body)
		post := func(path string) mete.Outcome {
			body.Reset(text)
			r.URL.Path, r.ContentLength = path, int64(len(text))
			return w.serve(h, r)
		}
		return func(key string) mete.Outcome {
			text = append(append(append(text[:0], `{"attributes": {"ip": "`+wideClient+`", "path": "`+widePath+`", "tenant": "`...), key...), takeEnd...)
			if taken := post("/v1/take"); !held || taken != mete.Allowed {
				return taken
			}
			text = append(append(text[:0], settleStart...), w.body[bytes.LastIndex(w.body, []byte(`"ticket"`)):]...)
			return post("/v1/settle")
		}
	}
}

func viaEnvoy(b *testing.B, c *cell) func() caller {
	s := must(envoy.New(c.engine(b), access.Token{}, noLog))
	entries := []*common.RateLimitDescriptor_Entry{{Key: "remote_address", Value: wideClient}, {Key: "path", Value: widePath}, {Key: "tenant", Value: c.key(0)}}
	return askAsEnvoy(s.Decide, entries)
}

// viaRatelimit has a tree of one node, which admits as many calls as the input's limit.
func viaRatelimit(b *testing.B, c *cell) func() caller {
	options := service.Options{Algorithm: c.limit.Algorithm()}
	node := tree.Node{Key: "tenant", Limit: &tree.Limit{Unit: tree.Month, Count: uint32(c.limit.Capacity())}}
	engine := must(rules.New(service.Rules(nil, options), c.store))
	s := must(service.New(engine, options, stats.New(stats.Options{Log: noLog}), noLog))
	if err := s.Load(must(tree.Build([]tree.Config{{Domain: "edge", Descriptors: []tree.Node{node}}}, false))); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if counts := engine.Stats()[0]; counts.Local+counts.Undecided > 0 {
			b.Errorf("the store did not decide every call: %+v", counts)
		}
	})
	return askAsEnvoy(s.Decide, []*common.RateLimitDescriptor_Entry{{Key: "tenant", Value: c.key(0)}})
}

// askAsEnvoy sends one descriptor, whose last value is the key.
func askAsEnvoy(decide envoy.Decider, entries []*common.RateLimitDescriptor_Entry) func() caller {
	encoded := must(proto.Marshal(&rls.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{{Entries: entries}}}))
	return func() caller {
		request := slices.Clone(encoded)
		return func(key string) mete.Outcome {
			copy(request[len(request)-len(key):], key) // an input's keys have one length
			code := rls.RateLimitResponse_Code(must(decide(context.Background(), request))[1])
			return outcomeOf(code, rls.RateLimitResponse_OK, rls.RateLimitResponse_OVER_LIMIT)
		}
	}
}

func viaForwardAuth(b *testing.B, c *cell) func() caller {
	h := must(forwardauth.New(c.engine(b), forwardauth.Traefik, access.Token{}, noLog))
	return func() caller {
		w, r := newAnswerWriter(), httptest.NewRequest(http.MethodGet, "http://127.0.0.1:8420"+forwardauth.Path, nil)
		tenant, chain := []string{""}, []string{wideClient}
		r.Header = http.Header{"X-Forwarded-Method": {"GET"}, "X-Forwarded-Host": {"example.com"}, "X-Forwarded-Uri": {widePath}, "Tenant": tenant}
		return func(key string) mete.Outcome {
			tenant[0], r.Header["X-Forwarded-For"] = key, chain // the door uses up the chain
			return w.serve(h, r)
		}
	}
}

// viaProxy's time includes the client's and the empty upstream's.
func viaProxy(b *testing.B, c *cell) func() caller {
	app := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	b.Cleanup(app.Close)
	var upstream proxy.Upstream
	if err := upstream.UnmarshalText([]byte(app.URL)); err != nil {
		b.Fatal(err)
	}
	p, listener, served := must(proxy.New(c.engine(b), upstream, noLog)), must(net.Listen("tcp", "127.0.0.1:0")), make(chan error)
	go func() { served <- p.Serve(b.Context(), listener, nil) }()
	b.Cleanup(func() {
		if err := <-served; err != nil {
			b.Error(err)
		}
	})
	conns := make(chan *bufio.ReadWriter, c.callers)
	for range c.callers {
		conn := must(net.Dial("tcp", listener.Addr().String()))
		b.Cleanup(func() { _ = conn.Close() })
		conns <- bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	}
	return stateless(func(key string) mete.Outcome {
		conn := <-conns
		defer func() { conns <- conn }()
		must(conn.WriteString("GET " + widePath + " HTTP/1.1\r\nHost: example.com\r\nTenant: " + key + "\r\n\r\n"))
		_ = conn.Flush() // reading then fails too
		response, err := http.ReadResponse(conn.Reader, nil)
		if err != nil {
			return mete.Unavailable
		}
		defer response.Body.Close()
		must(io.Copy(io.Discard, response.Body))
		return outcomeOf(response.StatusCode, http.StatusOK, http.StatusTooManyRequests)
	})
}
