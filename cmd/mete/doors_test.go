package main

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/api"
	"github.com/mete/mete/cmd/mete/internal/door/envoy"
	"github.com/mete/mete/cmd/mete/internal/door/forwardauth"
	"github.com/mete/mete/cmd/mete/internal/door/proxy"
	"github.com/mete/mete/grpclimit"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const doorRules = `
client: {trusted_proxies: [127.0.0.1]}
attributes: {key: {header: X-API-Key}}
rules:
  - name: per-client
    key: [ip]
    limit: 4/min
    overrides:
      - {match: {ip: 192.0.2.0/24}, limit: unlimited}
      - {match: {path: /v1/search}, cost: 3}
  - {name: per-key, match: {path: /v1/*}, key: [key], limit: 2/h, algorithm: sliding-log}
  - {name: login, match: {method: POST, path: /user/login}, key: [ip], limit: 1/min, ban: 2h}
  - {name: closed, match: {host: old.example}, limit: 0/s}
  - {name: reads, match: {method: GET}, limit: 0/s}
`

// A visit is a POST, and the verdict that it must get: ok, never, or the seconds to wait.
type visit struct{ ip, host, path, key, verdict string }

var visits = []visit{
	{"203.0.113.1", "api.example", "/v1/items", "a", "ok"},
	{"203.0.113.1", "API.example:443", "/V1//items/", "a", "ok"},
	{"203.0.113.1", "api.example", "/x/../v1/items", "a", "3600"},
	{"203.0.113.1", "api.example", "/v1/search", "b", "15"}, // the refusal above cost nothing
	{"::ffff:203.0.113.1", "api.example", "/v1/items", "b", "ok"},
	{"203.0.113.1", "api.example", "/v1/items", "b", "ok"},
	{"203.0.113.1", "api.example", "/static/logo", "c", "15"},
	{"2001:db8::1", "api.example", "/v1/search", "c", "ok"},
	{"2001:db8::2", "api.example", "/v1/search", "d", "30"},
	{"2001:db8:1::1", "api.example", "/v1/search", "d", "ok"},
	{"192.0.2.9", "api.example", "/v1/search", "e", "ok"},
	{"192.0.2.9", "api.example", "/v1/search", "e", "ok"},
	{"192.0.2.9", "api.example", "/user/login", "e", "ok"},
	{"192.0.2.9", "api.example", "/User/Login", "e", "7200"},
	{"192.0.2.9", "Old.Example", "/static/logo", "e", "never"},
}

func ok[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var doors = map[string]func(*testing.T, *rules.Engine) func(visit) string{
	"middleware": middlewareDoor, "api": apiDoor, "proxy": proxyDoor, "envoy": envoyDoor,
	"grpc": grpcDoor, "grpc-proxy": grpcProxyDoor,
	"nginx": forwardAuthDoor("nginx"), "traefik": forwardAuthDoor("traefik"), "caddy": forwardAuthDoor("caddy"),
}

func TestEveryDoorGivesTheSameVerdicts(t *testing.T) {
	for name, open := range doors {
		t.Run(name, func(t *testing.T) {
			now := time.Now()
			memory := ok(mete.NewMemory(mete.WithClock(func() time.Time { return now })))
			ask := open(t, ok(rules.New(ok(rulefile.Parse("rules.yaml", []byte(doorRules))).Set, memory)))
			for i, v := range visits {
				if got := ask(v); got != v.verdict {
					t.Errorf("visit %d, %v: got %s", i, v, got)
				}
			}
		})
	}
}

var noLog = slog.New(slog.DiscardHandler)

// verdictOf returns other if the visit was neither allowed nor over a limit.
func verdictOf(allowed, refused bool, retryAfter, other string) string {
	switch {
	case allowed:
		return "ok"
	case !refused:
		return other
	case retryAfter == "":
		return "never"
	}
	return retryAfter
}

func askHTTP(request *http.Request) string {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	refused := response.StatusCode == http.StatusTooManyRequests || response.Header.Get("Mete-Status") == "429"
	other := cmp.Or(response.Header.Get("Mete-Status"), response.Status[:3]) + " " + response.Header.Get("WWW-Authenticate")
	return verdictOf(response.StatusCode < 300, refused, response.Header.Get("Retry-After"), strings.TrimSpace(other))
}

func hosted(t *testing.T, handler http.Handler) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

func listening(t *testing.T, serve func(context.Context, net.Listener) error) string {
	listener, done := ok(net.Listen("tcp", "127.0.0.1:0")), make(chan error)
	go func() { done <- serve(t.Context(), listener) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return listener.Addr().String()
}

func visiting(t *testing.T, url string) func(visit) string {
	return func(v visit) string {
		request := ok(http.NewRequestWithContext(t.Context(), http.MethodPost, url+v.path, nil))
		request.Host, request.Header = v.host, http.Header{"X-Forwarded-For": {v.ip}, "X-Api-Key": {v.key}}
		return askHTTP(request)
	}
}

var application = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func middlewareDoor(t *testing.T, e *rules.Engine) func(visit) string {
	return visiting(t, hosted(t, ok(httplimit.New(e))(application)))
}

func proxyDoor(t *testing.T, e *rules.Engine) func(visit) string {
	return visiting(t, "http://"+proxying(t, e, hosted(t, application)))
}

func proxying(t *testing.T, e *rules.Engine, url string) (address string) {
	var upstream proxy.Upstream
	if err := upstream.UnmarshalText([]byte(url)); err != nil {
		t.Fatal(err)
	}
	p := ok(proxy.New(e, upstream, noLog))
	return listening(t, func(ctx context.Context, l net.Listener) error { return p.Serve(ctx, l, nil) })
}

func (v visit) attributes() map[string]string {
	return map[string]string{"ip": v.ip, "host": v.host, "path": v.path, "key": v.key, "method": http.MethodPost}
}

func apiDoor(t *testing.T, e *rules.Engine) func(visit) string {
	url := hosted(t, api.New(e, access.Token{}, noLog))
	return func(v visit) string {
		body := ok(json.Marshal(map[string]any{"attributes": v.attributes()}))
		return askHTTP(ok(http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/take", strings.NewReader(string(body)))))
	}
}

func forwardAuthDoor(kind forwardauth.Proxy) func(*testing.T, *rules.Engine) func(visit) string {
	return func(t *testing.T, e *rules.Engine) func(visit) string {
		url := hosted(t, ok(forwardauth.New(e, kind, access.Token{}, noLog)))
		return func(v visit) string {
			request := ok(http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/v1/auth", nil))
			request.Header = http.Header{"X-Forwarded-For": {v.ip}, "X-Api-Key": {v.key},
				"X-Forwarded-Method": {http.MethodPost}, "X-Forwarded-Host": {v.host}, "X-Forwarded-Uri": {v.path}}
			return askHTTP(request)
		}
	}
}

func dialed(t *testing.T, address string) *grpc.ClientConn {
	conn := ok(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func envoyDoor(t *testing.T, e *rules.Engine) func(visit) string {
	service := ok(envoy.New(e, access.Token{}, noLog))
	client := rls.NewRateLimitServiceClient(dialed(t, listening(t, func(ctx context.Context, l net.Listener) error { return service.Serve(ctx, l, nil) })))
	return func(v visit) string {
		descriptor := new(common.RateLimitDescriptor)
		for name, value := range v.attributes() {
			descriptor.Entries = append(descriptor.Entries, &common.RateLimitDescriptor_Entry{Key: strings.Replace(name, "ip", "remote_address", 1), Value: value})
		}
		response, err := client.ShouldRateLimit(t.Context(), &rls.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{descriptor}})
		headers := http.Header{}
		for _, h := range response.GetResponseHeadersToAdd() {
			headers.Add(h.GetKey(), h.GetValue())
		}
		code := response.GetOverallCode()
		return verdictOf(code == rls.RateLimitResponse_OK, code == rls.RateLimitResponse_OVER_LIMIT, headers.Get("Retry-After"), status.Code(err).String())
	}
}

func grpcDoor(t *testing.T, e *rules.Engine) func(visit) string {
	return calling(t, grpcApplication(t, grpc.StreamInterceptor(ok(grpclimit.New(e)).Stream)))
}

func grpcProxyDoor(t *testing.T, e *rules.Engine) func(visit) string {
	return calling(t, proxying(t, e, "http://"+grpcApplication(t)))
}

func grpcApplication(t *testing.T, options ...grpc.ServerOption) (address string) {
	answer := func(_ any, stream grpc.ServerStream) error { return stream.SendMsg(new(emptypb.Empty)) }
	s := grpc.NewServer(append(options, grpc.UnknownServiceHandler(answer))...)
	return listening(t, func(ctx context.Context, l net.Listener) error {
		context.AfterFunc(ctx, s.Stop)
		return s.Serve(l)
	})
}

func calling(t *testing.T, address string) func(visit) string {
	conn := dialed(t, address)
	return func(v visit) string {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "x-forwarded-for", v.ip, "x-api-key", v.key)
		answer := status.Convert(conn.Invoke(ctx, v.path, new(emptypb.Empty), new(emptypb.Empty), grpc.CallAuthority(v.host)))
		var retryAfter string
		for _, detail := range answer.Details() {
			if info, is := detail.(*errdetails.RetryInfo); is {
				retryAfter = string(ok(json.Marshal(info.GetRetryDelay().AsDuration().Seconds())))
			}
		}
		return verdictOf(answer.Code() == codes.OK, answer.Code() == codes.ResourceExhausted, retryAfter, answer.Code().String())
	}
}
