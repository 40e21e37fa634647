package lab

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/mete/mete/internal/fleet/redistest"
)

// BenchmarkEnvoy sets Envoy's rate limit service beside a tuned empty handler:
// 64 callers on one connection, 10,000 keys that stay live, and a deadline on
// each call, as Envoy sends.
func BenchmarkEnvoy(b *testing.B) {
	const callers, keys = 64, 10_000
	defer runtime.KeepAlive(make([]byte, 64<<20)) // the client's collections would slow both
	requests := make([]*rls.RateLimitRequest, keys)
	for i, key := range shuffledKeys(keys) {
		entries := []*common.RateLimitDescriptor_Entry{{Key: "tenant", Value: key}}
		requests[i] = &rls.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{{Entries: entries}}}
	}
	binary := buildProgram(b, "..", "./cmd/mete")
	empty := startServer(b, buildProgram(b, ".", "./emptygrpc"))
	run := func(b *testing.B, on servers, store string) {
		address := "127.0.0.1:" + redistest.FreePort(b)
		startMete(b, binary, perTenant("10/min, burst: 100000, on_failure: refuse"), "--envoy-listen", address, "--store", store)
		relay(b, on, callers, keys, envoyCaller(b, "mete", address, requests), envoyCaller(b, "empty", strings.TrimPrefix(empty, "http://"), requests))
	}
	b.Run("memory", func(b *testing.B) { run(b, nil, "memory") })
	b.Run("redis", func(b *testing.B) {
		redis := redistest.Start(b)
		run(b, servers{redis.Client()}, redis.URL)
	})
}

func envoyCaller(b *testing.B, name, address string, requests []*rls.RateLimitRequest) remote {
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	b.Cleanup(func() { _ = conn.Close() })
	client := rls.NewRateLimitServiceClient(conn)
	return remote{name, func(ctx context.Context, i int) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		response, err := client.ShouldRateLimit(ctx, requests[i])
		return admitted(response.GetOverallCode() == rls.RateLimitResponse_OK, err)
	}}
}
