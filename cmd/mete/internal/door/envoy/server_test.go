package envoy

import (
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// frozen returns a store whose clock stands a quarter of a second into a minute.
func frozen() mete.Store {
	return must(mete.NewMemory(mete.WithClock(func() time.Time { return time.Date(2027, 1, 1, 0, 0, 0, 250e6, time.UTC) })))
}

func newServer(store mete.Store, list string) *Server {
	const attributes = "attributes: {tenant: {from: caller}, user: {header: X-User}, tokens: {from: caller}}\nrules: "
	file := must(rulefile.Parse("rules.yaml", []byte(attributes+list)))
	return must(New(must(rules.New(file.Set, store)), access.Token{}, slog.New(slog.DiscardHandler)))
}

// A rig is a running server and the official client.
type rig struct {
	*testing.T
	rls.RateLimitServiceClient
	conn *grpc.ClientConn
	stop func()
}

func start(t *testing.T, s *Server) *rig {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- s.Serve(ctx, listener, nil) }()
	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
		_ = conn.Close()
	})
	t.Cleanup(stop)
	return &rig{t, rls.NewRateLimitServiceClient(conn), conn, stop}
}

func TestTokenGuardsDecisionsButNotHealth(t *testing.T) {
	s := newServer(frozen(), "[{name: all, limit: 1/h}]")
	_ = s.token.UnmarshalText([]byte("secret"))
	r := start(t, s)
	for _, header := range [][]string{nil, {"authorization", "Bearer secre"}, {"authorization", "secret"}} {
		if _, err := r.ShouldRateLimit(metadata.AppendToOutgoingContext(t.Context(), header...), call(describe(""))); status.Code(err) != codes.Unauthenticated {
			t.Errorf("%q: got %v", header, err)
		}
	}
	response, err := r.ShouldRateLimit(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer secret"), call(describe("")))
	if response.GetOverallCode() != rls.RateLimitResponse_OK {
		t.Errorf("with the token: got %v, %v", response, err)
	}
	for _, service := range []string{"", rls.RateLimitService_ServiceDesc.ServiceName} {
		health, err := grpc_health_v1.NewHealthClient(r.conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service})
		if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			t.Errorf("health of %q: got %v, %v", service, health, err)
		}
	}
}

func TestAHealthWatchDoesNotHoldUpStopping(t *testing.T) {
	s := newServer(frozen(), "[{name: all, limit: 1/h}]")
	s.patience, s.DrainTimeout = time.Hour, time.Hour
	r := start(t, s)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	must(must(grpc_health_v1.NewHealthClient(r.conn).Watch(ctx, &grpc_health_v1.HealthCheckRequest{})).Recv())
	if r.stop(); ctx.Err() != nil {
		t.Error("the server waited for the watcher")
	}
}

func TestSlowAndOversizedCallsAreCutOff(t *testing.T) {
	s := newServer(frozen(), "[{name: all, limit: 1/h}]")
	r := start(t, s)
	if _, err := r.ShouldRateLimit(t.Context(), call(describe("tenant="+strings.Repeat("x", maxMessage)))); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("oversized: got %v", err)
	}

	hasty := *s
	hasty.patience = 500 * time.Millisecond
	r = start(t, &hasty)
	silent := must(net.Dial("tcp", r.conn.Target()))
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	stream := must(r.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, rls.RateLimitService_ShouldRateLimit_FullMethodName, grpc.WaitForReady(true)))
	if err := stream.RecvMsg(new(rls.RateLimitResponse)); status.Code(err) != codes.DeadlineExceeded || ctx.Err() != nil {
		t.Errorf("a call with no message: got %v", err)
	}
	_ = silent.SetDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.Copy(io.Discard, silent); err != nil {
		t.Errorf("a silent connection: got %v", err)
	}
}

func TestAFailedStoreIsNotShownAsOverLimit(t *testing.T) {
	store := must(redisstore.Open("redis://" + func() string { s := redistest.Start(t); s.Kill(); return s.Addr }()))
	defer store.Close()
	r := start(t, newServer(store, `[{name: strict, key: [tenant], limit: 5/h, on_failure: refuse},
  {name: open, key: [user], limit: 1/h, on_failure: allow}, {name: local, key: [ip], limit: 1/h}]`))
	if _, err := r.ShouldRateLimit(t.Context(), call(describe("tenant=a"))); status.Code(err) != codes.Unavailable {
		t.Errorf("got %v", err)
	}
	r.expect("OK: OK", call(describe("user=u")))
	r.expect("OK: OK local 0/1 HOUR", call(describe("ip=192.0.2.1")))
	r.expect("OVER_LIMIT: OVER_LIMIT local 0/1 HOUR", call(describe("ip=192.0.2.1")))
}
