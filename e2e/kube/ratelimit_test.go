//go:build linux

package kube

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/mete/mete/internal/fleet/redistest"
)

// Istio, Contour and Envoy Gateway all give this command and these variables.
var (
	gatewaysCommand   = []string{"/bin/ratelimit"}
	gatewaysVariables = []string{
		"RUNTIME_ROOT=/data", "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false", "RUNTIME_IGNOREDOTFILES=true",
		"REDIS_SOCKET_TYPE=tcp", "USE_STATSD=false",
	}
)

// expectALimit runs the container, whose config must admit a user once.
func expectALimit(t *testing.T, c *container, command []string, env ...string) {
	t.Helper()
	port := redistest.FreePort(t)
	loopback := []string{
		"HOST=127.0.0.1", "PORT=" + port,
		"GRPC_HOST=127.0.0.1", "GRPC_PORT=" + redistest.FreePort(t),
		"DEBUG_HOST=127.0.0.1", "DEBUG_PORT=" + redistest.FreePort(t),
		"METE_ADMIN_LISTEN=" + freeAddress(t),
		"REDIS_URL=" + redistest.Start(t).Addr, "METE_STORE_TIMEOUT=10s",
	}
	service := start(t, c.command(command, slices.Concat(gatewaysVariables, loopback, env)...))
	envoy := plainCaller("127.0.0.1:"+port, "")
	service.await("health", func() bool { return envoy.get("/healthcheck").status == http.StatusOK })
	const call = `{"domain": "edge", "descriptors": [{"entries": [{"key": "user", "value": "a"}]}]}`
	service.await("a pass", func() bool { return envoy.post("/json", call).status == http.StatusOK })
	service.await("a refusal", func() bool { return envoy.post("/json", call).status == http.StatusTooManyRequests })
	service.stop()
}

func TestTheRatelimitImageReadsAConfigMapAsUnderIstioAndContour(t *testing.T) {
	t.Parallel()
	c := newContainer(t, "mete-ratelimit")
	if slices.ContainsFunc(c.Config.Env, func(variable string) bool { return strings.HasPrefix(variable, "METE_") }) {
		t.Fatalf("the image sets %v", c.Config.Env)
	}
	c.mount("/data/ratelimit/config", map[string]string{
		"edge.yaml": "{domain: edge, descriptors: [{key: user, rate_limit: {unit: year, requests_per_unit: 1}}]}",
	})
	// Compose puts its command after the entrypoint, and Kubernetes in its place.
	inCompose := slices.Concat(c.Config.Entrypoint, gatewaysCommand)
	for _, command := range [][]string{gatewaysCommand, inCompose, c.defaultCommand()} {
		expectALimit(t, c, command, "LOG_LEVEL=debug")
	}
}

func TestTheRatelimitImageFollowsXDSAsUnderEnvoyGateway(t *testing.T) {
	t.Parallel()
	c := newContainer(t, "mete-ratelimit")
	c.Config.User = "65534:65534" // a pod may name another user
	files := tlsSecret()
	c.mount("/certs", files)
	expectALimit(t, c, gatewaysCommand,
		"LOG_LEVEL=info", "FORCE_START_WITHOUT_INITIAL_CONFIG=true",
		"CONFIG_TYPE=GRPC_XDS_SOTW", "CONFIG_GRPC_XDS_NODE_ID=envoy-ratelimit",
		"CONFIG_GRPC_XDS_SERVER_URL="+startControlPlane(t, "envoy-ratelimit", files),
		"CONFIG_GRPC_XDS_SERVER_USE_TLS=true", "CONFIG_GRPC_XDS_SERVER_TLS_CACERT=/certs/ca.crt",
		"CONFIG_GRPC_XDS_CLIENT_TLS_CERT=/certs/tls.crt", "CONFIG_GRPC_XDS_CLIENT_TLS_KEY=/certs/tls.key",
		"GRPC_SERVER_USE_TLS=true", "GRPC_SERVER_TLS_CA_CERT=/certs/ca.crt",
		"GRPC_SERVER_TLS_CERT=/certs/tls.crt", "GRPC_SERVER_TLS_KEY=/certs/tls.key",
	)
}

// startControlPlane serves one limit, to a client that has a certificate.
func startControlPlane(t *testing.T, nodeID string, files map[string]string) (address string) {
	config := &rlsv3.RateLimitConfig{Name: "edge", Domain: "edge", Descriptors: []*rlsv3.RateLimitDescriptor{
		{Key: "user", RateLimit: &rlsv3.RateLimitPolicy{Unit: rlsv3.RateLimitUnit_DAY, RequestsPerUnit: 1}},
	}}
	snapshot := must(cache.NewSnapshot("1", map[resource.Type][]types.Resource{resource.RateLimitConfigType: {config}}))
	snapshots := cache.NewSnapshotCache(false, cache.IDHash{}, nil)
	check(t, snapshots.SetSnapshot(t.Context(), nodeID, snapshot))

	secure := &tls.Config{Certificates: []tls.Certificate{keyPair(files)}, ClientAuth: tls.RequireAnyClientCert}
	plane := grpc.NewServer(grpc.Creds(credentials.NewTLS(secure)))
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(plane, server.NewServer(t.Context(), snapshots, nil))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = plane.Serve(listener) }() // a failure shows as a service with no config
	t.Cleanup(plane.Stop)
	return listener.Addr().String()
}
