package grpclimit_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/mete/mete"
	"github.com/mete/mete/grpclimit"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newEngine(text string) *rules.Engine {
	return must(rules.New(must(rulefile.Parse("rules.yaml", []byte(text))).Set, must(mete.NewMemory(mete.WithClock(time.Now)))))
}

// service is a real server and client, on the test's clock.
type service struct {
	pb.UnimplementedHealthServer
	client   pb.HealthClient
	attempts atomic.Int64
	handle   func(context.Context) error
}

func (s *service) Check(ctx context.Context, _ *pb.HealthCheckRequest) (*pb.HealthCheckResponse, error) {
	return new(pb.HealthCheckResponse), s.handle(ctx)
}

func (s *service) Watch(_ *pb.HealthCheckRequest, stream pb.Health_WatchServer) error {
	if err := stream.Send(new(pb.HealthCheckResponse)); err != nil {
		return err
	}
	return s.handle(stream.Context())
}

const retrying = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 5,
	"initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}`

func serve(t *testing.T, text, clientConfig string, test func(*testing.T, *service), opts ...grpclimit.Option) {
	synctest.Test(t, func(t *testing.T) {
		s, guard := &service{handle: func(context.Context) error { return nil }}, must(grpclimit.New(newEngine(text), opts...))
		count := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (response any, err error) {
			s.attempts.Add(1)
			defer func() {
				if recover() != nil {
					err = status.Error(codes.Internal, "panic")
				}
			}()
			return next(ctx, request)
		}
		server, listener := grpc.NewServer(grpc.ChainUnaryInterceptor(count, guard.Unary), grpc.StreamInterceptor(guard.Stream)), bufconn.Listen(1<<16)
		pb.RegisterHealthServer(server, s)
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
		conn := must(grpc.NewClient("passthrough:///api.example:443", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultServiceConfig(clientConfig),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })))
		defer conn.Close()
		s.client = pb.NewHealthClient(conn)
		test(t, s)
	})
}

func (s *service) check(pairs ...string) error {
	_, err := s.client.Check(metadata.AppendToOutgoingContext(context.Background(), pairs...), nil)
	return err
}

func (s *service) watch(ctx context.Context) error {
	_, err := must(s.client.Watch(ctx, nil)).Recv()
	return err
}

func want(t *testing.T, err error, code codes.Code) {
	t.Helper()
	if status.Code(err) != code {
		t.Errorf("got %v, want %v", err, code)
	}
}

func TestARefusalNamesItsRuleAndItsWait(t *testing.T) {
	serve(t, "rules: [{name: wide, limit: 9/s}, {name: trial, limit: 1/h, shadow: true}, {name: tight, limit: 1/7s}]", "{}", func(t *testing.T, s *service) {
		want(t, s.check(), codes.OK)
		s.handle = func(context.Context) error { return errors.New("the handler ran") }
		for _, err := range []error{s.check(), s.watch(t.Context())} {
			want(t, err, codes.ResourceExhausted)
			details := status.Convert(err).Details()
			if v := details[0].(*errdetails.QuotaFailure).GetViolations(); len(v) != 1 || v[0].GetSubject() != "tight" {
				t.Errorf("the violations are %v", v)
			}
			if wait := details[1].(*errdetails.RetryInfo).GetRetryDelay().AsDuration(); wait != 7*time.Second {
				t.Errorf("the retry delay is %v", wait)
			}
		}
	})
}

func TestAClientObeysThePushback(t *testing.T) {
	serve(t, "rules: [{name: all, limit: 3/10s, burst: 1}]", retrying, func(t *testing.T, s *service) {
		start := time.Now()
		want(t, s.check(), codes.OK)
		want(t, s.check(), codes.OK)
		if took := time.Since(start); took != 3334*time.Millisecond || s.attempts.Load() != 3 {
			t.Errorf("%d attempts took %v", s.attempts.Load(), took)
		}
		want(t, s.watch(t.Context()), codes.OK)
		if took := time.Since(start); took != 2*3334*time.Millisecond {
			t.Errorf("the stream opened after %v", took)
		}
	})
}

func TestAWaitBeyondTheDeadlineIsRefusedAtOnce(t *testing.T) {
	for limit, c := range map[string]struct {
		code codes.Code
		took time.Duration
	}{
		"1/h":  {codes.ResourceExhausted, 0},
		"1/3s": {codes.ResourceExhausted, 0},
		"1/2s": {codes.OK, 2 * time.Second},
	} {
		serve(t, "rules: [{name: all, limit: "+limit+"}]", retrying, func(t *testing.T, s *service) {
			want(t, s.check(), codes.OK)
			start := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			want(t, s.watch(ctx), c.code)
			if took := time.Since(start); took != c.took {
				t.Errorf("%s: took %v, want %v", limit, took, c.took)
			}
		})
	}
}

func TestAClientDoesNotRetryInVain(t *testing.T) {
	for _, limit := range []string{"0/s", "1/90d"} {
		serve(t, "rules: [{name: all, limit: "+limit+"}]", retrying, func(t *testing.T, s *service) {
			_ = s.check()
			if want(t, s.check(), codes.ResourceExhausted); s.attempts.Load() != 2 {
				t.Errorf("%s: %d attempts", limit, s.attempts.Load())
			}
		})
	}
}

func TestACallHasTheAttributesOfARequest(t *testing.T) {
	serve(t, `
attributes: {key: {header: X-API-Key}, session: {cookie: sid}, tenant: {from: caller}}
rules:
  - name: all
    match: {via: grpc, method: POST, host: api.example, path: /grpc.health.v1.Health/Check, tenant: acme}
    key: [key, session]
    limit: 1/h`, "{}", func(t *testing.T, s *service) {
		for _, pairs := range [][]string{{"x-api-key", "a"}, {"x-api-key", "b"}, {"x-api-key", "b", "cookie", "x=1; sid=2"}, nil} {
			want(t, s.check(pairs...), codes.OK)
			want(t, s.check(pairs...), codes.ResourceExhausted)
		}
		want(t, s.watch(t.Context()), codes.OK)
	}, grpclimit.WithAttribute("tenant", func(context.Context) string { return "acme" }))
}

func TestASlotIsHeldUntilTheHandlerEnds(t *testing.T) {
	serve(t, "rules: [{name: all, algorithm: concurrency, limit: 1}]", "{}", func(t *testing.T, s *service) {
		s.handle = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		ctx, hangUp := context.WithCancel(t.Context())
		want(t, s.watch(ctx), codes.OK)
		time.Sleep(10 * time.Minute)
		want(t, s.check(), codes.ResourceExhausted)
		hangUp()
		synctest.Wait()
		s.handle = func(context.Context) error { panic("in the handler") }
		want(t, s.check(), codes.Internal)
		want(t, s.check(), codes.Internal)
	})
}

func TestCodesCountAsTheirHTTPStatuses(t *testing.T) {
	serve(t, "rules: [{name: login, limit: 3/h, count_status: [401, 403]}]", "{}", func(t *testing.T, s *service) {
		for _, code := range []codes.Code{codes.OK, codes.Unauthenticated, codes.NotFound, codes.PermissionDenied, codes.OK, codes.Canceled} {
			s.handle = func(context.Context) error { return status.Error(code, "") }
			want(t, s.check(), code)
		}
		want(t, s.check(), codes.ResourceExhausted)
	})
}

func TestAHandlerSettlesTheRealCost(t *testing.T) {
	serve(t, "attributes: {n: {header: N}}\nrules: [{name: all, limit: 10/h, cost: n}]", "{}", func(t *testing.T, s *service) {
		s.handle = func(ctx context.Context) error {
			return grpclimit.Ticket(ctx).Settle(ctx, rules.Usage{Attributes: map[string]int64{"n": 2}})
		}
		want(t, s.check("n", "lots"), codes.InvalidArgument)
		want(t, s.check("n", "10"), codes.OK)
		want(t, s.check("n", "9"), codes.ResourceExhausted)
		want(t, s.check("n", "8"), codes.OK)
	}, grpclimit.WithHold())
}

func TestACostThatWasNotHeldIsAnError(t *testing.T) {
	const file = "attributes: {n: {header: N}}\nrules: [{name: all, match: {n: '1'}, limit: 10/h, cost: n}]"
	settles := func(n string, wantErr error) func(*testing.T, *service) {
		return func(t *testing.T, s *service) {
			var err error
			s.handle = func(ctx context.Context) error {
				err = grpclimit.Ticket(ctx).Settle(ctx, rules.Usage{Attributes: map[string]int64{"n": 2}})
				return nil
			}
			want(t, s.check("n", n), codes.OK)
			if !errors.Is(err, wantErr) {
				t.Errorf("got %v, want %v", err, wantErr)
			}
		}
	}
	serve(t, file, "{}", settles("1", mete.ErrInvalid))
	serve(t, file, "{}", settles("5", nil), grpclimit.WithHold()) // no rule applies
}

func TestALeakyBucketSpacesCalls(t *testing.T) {
	serve(t, "rules: [{name: all, algorithm: leaky-bucket, limit: 1/s, queue: 5}]", "{}", func(t *testing.T, s *service) {
		start := time.Now()
		var times []time.Duration
		s.handle = func(context.Context) error { times = append(times, time.Since(start)); return nil }
		want(t, s.check(), codes.OK)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		_, err := s.client.Check(ctx, nil)
		want(t, err, codes.DeadlineExceeded)
		synctest.Wait()
		want(t, s.check(), codes.OK)
		if !slices.Equal(times, []time.Duration{0, time.Second}) {
			t.Errorf("the handler ran at %v", times)
		}
	})
}

func TestARuleThatCannotWorkIsAnError(t *testing.T) {
	_, err := grpclimit.New(newEngine("attributes: {tenant: {from: caller}}\nrules: [{name: all, key: [tenant], limit: 1/s}]"))
	if err == nil || !strings.Contains(err.Error(), "tenant") {
		t.Errorf("got %v", err)
	}
}
