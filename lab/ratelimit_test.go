package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/mete/mete/internal/fleet/redistest"
)

// BenchmarkRatelimit loads mete ratelimit as BenchmarkEnvoy does mete serve. "tree" sets
// 10,000 nodes beside ten, in memory, and "redis" sets ten beside an empty handler.
func BenchmarkRatelimit(b *testing.B) {
	const callers, keys = 64, 10_000
	defer runtime.KeepAlive(make([]byte, 64<<20)) // the client's collections would slow both
	binary := buildProgram(b, "..", "./cmd/mete")
	contender := func(b *testing.B, nodes int, store string) remote {
		address := startRatelimit(b, binary, routeTree(nodes), store)
		return envoyCaller(b, fmt.Sprint(nodes, " nodes"), address, routeRequests(nodes, keys))
	}
	b.Run("tree", func(b *testing.B) {
		relay(b, nil, callers, keys, contender(b, 10_000, "memory"), contender(b, 10, "memory"))
	})
	b.Run("redis", func(b *testing.B) {
		redis := redistest.Start(b)
		address := strings.TrimPrefix(startServer(b, buildProgram(b, ".", "./emptygrpc")), "http://")
		empty := envoyCaller(b, "empty", address, routeRequests(10, keys))
		relay(b, servers{redis.Client()}, callers, keys, contender(b, 10, redis.URL), empty)
	})
}

// routeTree has two nodes for each route: the route, and under it a limit for each user.
func routeTree(nodes int) string {
	const limit = "{key: user, rate_limit: {unit: hour, requests_per_unit: 1000000}}"
	var config strings.Builder
	config.WriteString("domain: edge\ndescriptors:\n")
	for route := range nodes / 2 {
		fmt.Fprintf(&config, "- {key: route, value: r%d, descriptors: [%s]}\n", route, limit)
	}
	return config.String()
}

// routeRequests spreads the keys over all the routes.
func routeRequests(nodes, keys int) (requests []*rls.RateLimitRequest) {
	for i, key := range shuffledKeys(keys) {
		route := fmt.Sprint("r", i%(nodes/2))
		entries := []*common.RateLimitDescriptor_Entry{{Key: "route", Value: route}, {Key: "user", Value: key}}
		descriptors := []*common.RateLimitDescriptor{{Entries: entries}}
		requests = append(requests, &rls.RateLimitRequest{Domain: "edge", Descriptors: descriptors})
	}
	return requests
}

// startRatelimit returns the address of the gRPC port.
func startRatelimit(b *testing.B, binary, config, store string) string {
	root := b.TempDir()
	if err := os.WriteFile(filepath.Join(root, "edge.yaml"), []byte(config), 0o600); err != nil {
		b.Fatal(err)
	}
	port := redistest.FreePort(b)
	for name, value := range map[string]string{
		"RUNTIME_ROOT": root, "RUNTIME_APPDIRECTORY": ".", "USE_STATSD": "false", "LOG_LEVEL": "info",
		"HOST": "127.0.0.1", "PORT": redistest.FreePort(b),
		"DEBUG_HOST": "127.0.0.1", "DEBUG_PORT": redistest.FreePort(b),
		"GRPC_HOST": "127.0.0.1", "GRPC_PORT": port,
	} {
		b.Setenv(name, value)
	}
	startLogging(b, binary, "ratelimit", "--store", store, "--admin-listen", "127.0.0.1:0")
	return "127.0.0.1:" + port
}
