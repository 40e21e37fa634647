// Package xds_test runs mete's xDS client against go-control-plane's server.
package xds_test

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
)

func TestMain(m *testing.M) { metetest.Main(m) }

const nodeID = "envoy-ratelimit"

// A plane is a control plane, with a record of what it was sent.
type plane struct {
	t      *testing.T
	cache  cache.SnapshotCache
	server *grpc.Server

	mu       sync.Mutex
	headers  metadata.MD
	requests []*discoveryv3.DiscoveryRequest
	versions map[string]string // of the responses, by nonce
}

func freeAddress(t *testing.T) string { return "127.0.0.1:" + redistest.FreePort(t) }

// startPlane serves in plain text if secure is nil.
func startPlane(t *testing.T, address string, secure *tls.Config) *plane {
	p := &plane{t: t, cache: cache.NewSnapshotCache(false, cache.IDHash{}, nil), versions: map[string]string{}}
	var options []grpc.ServerOption
	if secure != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(secure)))
	}
	p.server = grpc.NewServer(options...)
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(p.server, server.NewServer(t.Context(), p.cache, p.recorder()))
	listener, err := net.Listen("tcp", address)
	check(t, err)
	go func() { _ = p.server.Serve(listener) }() // a failure shows as a client that hears nothing
	t.Cleanup(p.server.Stop)
	return p
}

func (p *plane) recorder() server.Callbacks {
	return server.CallbackFuncs{
		StreamOpenFunc: func(ctx context.Context, _ int64, _ string) error {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.headers, _ = metadata.FromIncomingContext(ctx)
			return nil
		},
		StreamRequestFunc: func(_ context.Context, _ int64, request *discoveryv3.DiscoveryRequest) error {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.requests = append(p.requests, proto.CloneOf(request))
			return nil
		},
		StreamResponseFunc: func(
			_ context.Context, _ int64, _ *discoveryv3.DiscoveryRequest, r *discoveryv3.DiscoveryResponse,
		) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.versions[r.GetNonce()] = r.GetVersionInfo()
		},
	}
}

// publish sets the configs, each given as proto JSON.
func (p *plane) publish(version string, configs ...string) {
	p.t.Helper()
	var resources []types.Resource
	for _, text := range configs {
		config := new(rlsv3.RateLimitConfig)
		check(p.t, protojson.Unmarshal([]byte(text), config))
		resources = append(resources, config)
	}
	snapshot, err := cache.NewSnapshot(version, map[resource.Type][]types.Resource{resource.RateLimitConfigType: resources})
	check(p.t, err)
	check(p.t, p.cache.SetSnapshot(p.t.Context(), nodeID, snapshot))
}

// reply waits for the request that has the nonce of a response with a version.
func (p *plane) reply(version string) (found *discoveryv3.DiscoveryRequest) {
	p.t.Helper()
	redistest.Await(p.t, "a reply to version "+version, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		i := slices.IndexFunc(p.requests, func(r *discoveryv3.DiscoveryRequest) bool {
			return p.versions[r.GetResponseNonce()] == version
		})
		if i >= 0 {
			found = p.requests[i]
		}
		return found != nil
	})
	return found
}

func (p *plane) awaitACK(version string) {
	p.t.Helper()
	reply := p.reply(version)
	if reply.GetVersionInfo() != version || reply.GetErrorDetail() != nil {
		p.t.Fatalf("the reply to version %s is %v", version, reply)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
