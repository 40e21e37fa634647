package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/internal/text/grpcstatus"
	"github.com/mete/mete/rules"
)

// A service is a gRPC application, and a client of it through the proxy.
type service struct {
	testpb.UnimplementedTestServiceServer
	*rig
	server  *grpc.Server
	client  testpb.TestServiceClient
	arrived chan struct{}
	release chan struct{}
}

// UnaryCall ends with the code that it is asked for: after headers if the call
// has a payload, and otherwise in trailers alone.
func (s *service) UnaryCall(ctx context.Context, r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	if r.Payload != nil {
		_ = grpc.SendHeader(ctx, metadata.Pairs("from", metadata.ValueFromIncomingContext(ctx, "x-real-ip")[0]))
	}
	_ = grpc.SetTrailer(ctx, metadata.Pairs("last", "word"))
	return &testpb.SimpleResponse{Payload: r.Payload}, status.Error(codes.Code(r.ResponseStatus.GetCode()), "as asked")
}

// EmptyCall works on whatever its client does.
func (s *service) EmptyCall(context.Context, *testpb.Empty) (*testpb.Empty, error) {
	s.arrived <- struct{}{}
	<-s.release
	return new(testpb.Empty), nil
}

func (s *service) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	stream.SetTrailer(metadata.Pairs("last", "word"))
	for {
		r, err := stream.Recv()
		if err != nil || r.Payload == nil {
			return nil
		}
		_ = stream.Send(&testpb.StreamingOutputCallResponse{Payload: r.Payload})
	}
}

const retries = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 5, "initialBackoff": "100s",
	"maxBackoff": "100s", "backoffMultiplier": 1, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}`

func startService(t *testing.T, text string, secure bool, adjust ...func(*rig)) *service {
	s := &service{arrived: make(chan struct{}, 1), release: make(chan struct{})}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	serverSide, clientSide := insecure.NewCredentials(), insecure.NewCredentials()
	s.rig = start(t, text, nothing, append(adjust, func(g *rig) {
		g.upstream.host = listener.Addr().String()
		g.timeouts.header = patience // a handshake can be slow on a busy machine
		if secure {
			issuer := httptest.NewTLSServer(nil)
			issuer.Close()
			g.tls, g.upstream.scheme = &tls.Config{Certificates: issuer.TLS.Certificates}, "https"
			g.trust(issuer)
			serverSide = credentials.NewTLS(g.tls)
			clientSide = credentials.NewTLS(issuer.Client().Transport.(*http.Transport).TLSClientConfig)
		}
	})...)
	s.server = grpc.NewServer(grpc.Creds(serverSide))
	testpb.RegisterTestServiceServer(s.server, s)
	go func() { _ = s.server.Serve(listener) }()
	t.Cleanup(s.server.Stop)
	conn := must(grpc.NewClient(s.addr, grpc.WithTransportCredentials(clientSide), grpc.WithDefaultServiceConfig(retries)))
	t.Cleanup(func() { _ = conn.Close() })
	s.client = testpb.NewTestServiceClient(conn)
	return s
}

func (s *service) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), d)
	s.t.Cleanup(cancel)
	return ctx
}

// call asks for a code, and expects one.
func (s *service) call(ask, want codes.Code, payload *testpb.Payload, opts ...grpc.CallOption) *status.Status {
	s.t.Helper()
	request := &testpb.SimpleRequest{Payload: payload, ResponseStatus: &testpb.EchoStatus{Code: int32(ask)}}
	res, err := s.client.UnaryCall(s.within(patience), request, opts...)
	if status.Code(err) != want || err == nil && len(res.Payload.GetBody()) != len(payload.GetBody()) {
		s.t.Fatalf("got %v, want %v", err, want)
	}
	return status.Convert(err)
}

var hello = &testpb.Payload{Body: []byte("hello")}

func (s *service) echo(stream testpb.TestService_FullDuplexCallClient) {
	s.t.Helper()
	_ = stream.Send(&testpb.StreamingOutputCallRequest{Payload: hello})
	if res, err := stream.Recv(); err != nil || string(res.Payload.Body) != "hello" {
		s.t.Fatalf("got %v, %v", res, err)
	}
}

func TestGRPCPasses(t *testing.T) {
	for name, secure := range map[string]bool{"clear": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startService(t, generous, secure, impatient)
			var header, trailer metadata.MD
			s.call(codes.OK, codes.OK, &testpb.Payload{Body: make([]byte, 3<<20)}, grpc.Header(&header), grpc.Trailer(&trailer))
			if len(header["from"]) != 1 || len(header["ratelimit"]) != 1 || len(trailer["last"]) != 1 {
				t.Errorf("got %v and %v", header, trailer)
			}
			s.call(codes.NotFound, codes.NotFound, hello)
			s.call(codes.NotFound, codes.NotFound, nil, grpc.Header(&header), grpc.Trailer(&trailer))
			if len(header) > 0 || len(trailer["last"]) != 1 {
				t.Errorf("trailers alone became %v and %v", header, trailer)
			}

			// A stream may be quiet, and either side may end it.
			for _, clientEnds := range []bool{true, false} {
				stream := must(s.client.FullDuplexCall(s.within(patience)))
				s.echo(stream)
				if clientEnds {
					time.Sleep(2 * stall)
					s.echo(stream)
					_ = stream.CloseSend()
				} else {
					_ = stream.Send(new(testpb.StreamingOutputCallRequest))
				}
				if _, err := stream.Recv(); !errors.Is(err, io.EOF) || len(stream.Trailer()["last"]) != 1 {
					t.Errorf("got %v, %v", err, stream.Trailer())
				}
			}
		})
	}
}

func TestARefusedCallIsToldWhenToRetryIfItHasTheTime(t *testing.T) {
	s := startService(t, "rules: [{name: hourly, limit: 1/h}]", false)
	s.call(codes.OK, codes.OK, nil)
	var header, trailer metadata.MD
	refusal := s.call(codes.OK, codes.ResourceExhausted, nil, grpc.Header(&header), grpc.Trailer(&trailer))
	if len(header) > 0 || strings.Join(trailer[grpcstatus.PushbackKey], ",") != "-1" {
		t.Errorf("got %v and %v", header, trailer)
	}
	details := refusal.Details()
	if refusal.Message() != "this call is over a rate limit" || len(details) != 2 ||
		details[0].(*errdetails.QuotaFailure).Violations[0].Subject != "hourly" ||
		details[1].(*errdetails.RetryInfo).RetryDelay.AsDuration() < 59*time.Minute {
		t.Errorf("got %v", refusal.Proto())
	}

	// The client's own backoff is longer than its deadline.
	s = startService(t, "rules: [{name: quick, limit: 5/s, burst: 1}]", false)
	for range 3 {
		s.call(codes.OK, codes.OK, nil)
	}
}

func TestTheProxysOwnFailuresHaveGRPCCodes(t *testing.T) {
	s := startService(t, "attributes: {n: {header: X-N}}\nrules: [{name: priced, cost: n, limit: 9/h}]", false)
	ctx := metadata.AppendToOutgoingContext(s.within(patience), "x-n", "many")
	if _, err := s.client.UnaryCall(ctx, nil); status.Code(err) != codes.InvalidArgument {
		t.Errorf("a bad cost: got %v", err)
	}

	s = startService(t, generous, false, func(g *rig) {
		set := rules.Set{Rules: []rules.Rule{{Name: "all", Limit: mete.TokenBucket(1, time.Hour)}}}
		g.limit = must(httplimit.New(must(rules.New(set, brokenStore{}))))
	})
	if got := s.call(codes.OK, codes.Unavailable, nil); got.Message() != grpcstatus.Undecided().Message() {
		t.Errorf("a broken store: got %v", got)
	}

	s = startService(t, generous, false)
	stream := must(s.client.FullDuplexCall(s.within(patience)))
	s.echo(stream)
	s.server.Stop()
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("a broken stream: got %v", err)
	}
	if got := s.call(codes.OK, codes.Unavailable, nil); got.Message() != noAnswer {
		t.Errorf("no upstream: got %v", got)
	}
}

func TestACallThatTheUpstreamTimesOutIsNotUnavailable(t *testing.T) {
	s := startService(t, generous, false)
	defer close(s.release)
	// By hand, since a client would give up first.
	url, emptyMessage := "http://"+s.addr+testpb.TestService_EmptyCall_FullMethodName, "\x00\x00\x00\x00\x00"
	r := must(http.NewRequestWithContext(s.within(patience), http.MethodPost, url, strings.NewReader(emptyMessage)))
	r.Header = http.Header{"Content-Type": {"application/grpc"}, "Grpc-Timeout": {"50m"}}
	res, err := s.h2c().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if got := res.Header.Get("Grpc-Status"); got != strconv.Itoa(int(codes.DeadlineExceeded)) {
		t.Errorf("got %v", res.Header)
	}
}

func TestRulesSeeACallsOwnStatus(t *testing.T) {
	s := startService(t, "rules: [{name: login, limit: 3/h, count_status: [401]}]", false)
	for range 4 {
		s.call(codes.OK, codes.OK, hello)
		s.call(codes.NotFound, codes.NotFound, nil)
	}
	s.call(codes.Unauthenticated, codes.Unauthenticated, nil)
	s.call(codes.Unauthenticated, codes.Unauthenticated, hello)
	s.call(codes.Canceled, codes.Canceled, nil)
	s.call(codes.OK, codes.ResourceExhausted, nil)
}

func TestAGRPCContentTypeHidesNoHTTPStatus(t *testing.T) {
	g := start(t, "rules: [{name: login, limit: 1/h, count_status: [401]}]", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	})
	g.expect(401, "POST /", "Content-Type: application/grpc")
	g.expect(429, "POST /")
}

func TestACallHoldsItsSlot(t *testing.T) {
	s := startService(t, oneSlot, false, func(g *rig) { g.timeouts.linger = time.Hour })
	ctx, cancel := context.WithCancel(t.Context())
	s.echo(must(s.client.FullDuplexCall(ctx)))
	s.expect(429, "GET /")
	cancel()
	s.awaitSlot()

	// Cancelling frees none while the application works.
	ctx, cancel = context.WithCancel(t.Context())
	go func() { <-s.arrived; cancel() }()
	if _, err := s.client.EmptyCall(ctx, nil); status.Code(err) != codes.Canceled {
		t.Fatal(err)
	}
	time.Sleep(200 * time.Millisecond)
	s.expect(429, "GET /")
	close(s.release)
	s.awaitSlot()
}

func TestTimeouts(t *testing.T) {
	const none = grpcstatus.NoDeadline
	for text, want := range map[string]time.Duration{
		"2H": 2 * time.Hour, "2M": 2 * time.Minute, "2S": 2 * time.Second, "2m": 2e6, "2u": 2e3, "99999999n": 99999999,
		"": none, "S": none, "2": none, "2s": none, "-2S": none, "123456789n": none, "99999999H": none,
	} {
		if got := parseTimeout(text); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func FuzzTimeout(f *testing.F) {
	f.Add("2999m")
	f.Add("99999999H")
	f.Fuzz(func(t *testing.T, text string) {
		got := parseTimeout(text)
		if got == grpcstatus.NoDeadline {
			return
		}
		last := len(text) - 1
		if n := must(strconv.Atoi(text[:last])); got < 0 || got/timeoutUnits[text[last]] != time.Duration(n) {
			t.Errorf("%q: got %v", text, got)
		}
	})
}
