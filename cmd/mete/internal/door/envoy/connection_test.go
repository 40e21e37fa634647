package envoy

import (
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

func TestKeepalivePingsAreAnswered(t *testing.T) {
	const (
		preface    = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
		ping       = "\x00\x00\x08\x06\x00\x00\x00\x00\x00" + "8 bytes."
		pingType   = 6
		goAwayType = 7
	)
	r := start(t, newServer(frozen(), "[{name: all, limit: 1/h}]"))
	c := must(net.Dial("tcp", r.conn.Target()))
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(30 * time.Second))
	must(io.WriteString(c, preface+ping))
	for answered := 0; answered < 10; {
		var head [9]byte
		must(io.ReadFull(c, head[:]))
		payload := make([]byte, int(head[1])<<8|int(head[2]))
		must(io.ReadFull(c, payload))
		switch head[3] {
		case goAwayType:
			t.Fatalf("after %d pings: GOAWAY %q", answered, payload)
		case pingType:
			answered++
			must(io.WriteString(c, ping))
		}
	}
}

func TestAnOldConnectionIsReplaced(t *testing.T) {
	s := newServer(frozen(), "[{name: all, limit: 9/h}]")
	s.MaxAge = 200 * time.Millisecond
	r := start(t, s)
	must(r.ShouldRateLimit(t.Context(), call(describe(""))))
	for deadline := time.Now().Add(30 * time.Second); r.conn.GetState() == connectivity.Ready; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the connection was kept")
		}
	}
	r.expect("OK: OK all 7/9 HOUR", call(describe("")))
}

func TestHealthCallsTakeSeatsAndDecisionsDoNot(t *testing.T) {
	limits := listen.Limits{Seats: 3, Exempt: netip.Addr.IsLoopback}
	listener := listen.Limit(must(net.Listen("tcp", "127.0.0.1:0")), limits, slog.New(slog.DiscardHandler))
	go func() { _ = newServer(frozen(), "[{name: all, limit: 99/h}]").Serve(t.Context(), listener, nil) }()
	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	for _, want := range []codes.Code{codes.OK, codes.OK, codes.OK, codes.ResourceExhausted} {
		watch := must(grpc_health_v1.NewHealthClient(conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{}))
		if _, err := watch.Recv(); status.Code(err) != want {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	large := call(describe("other=" + strings.Repeat("x", 1<<20)))
	for i := range 40 { // more in all than the port may hold at once
		if _, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), large); err != nil {
			t.Fatalf("call %d: %v", i, err)
		}
	}
}
