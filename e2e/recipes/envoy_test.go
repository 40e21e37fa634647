package recipes

import (
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"
	"testing"

	bootstrap "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	filter "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	service "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.yaml.in/yaml/v4"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

func TestEnvoyAndIstio(t *testing.T) {
	r := newReader(t)
	r.follow("docs/envoy-istio.md")

	t.Run("Envoy", func(t *testing.T) {
		config := new(bootstrap.Bootstrap)
		decode(t, readYAML[any](t, r.saved("envoy.yaml")), config)
		listener := config.StaticResources.Listeners[0]
		edge := must(listener.FilterChains[0].Filters[0].GetTypedConfig().UnmarshalNew()).(*manager.HttpConnectionManager)
		validate(t, edge)
		g := newGateway(t, edge.HttpFilters[0], edge.GetRouteConfig().VirtualHosts[0])

		cluster := config.StaticResources.Clusters[1]
		if cluster.Name != g.service().GetEnvoyGrpc().ClusterName {
			t.Fatalf("the filter does not call the cluster %s", cluster.Name)
		}
		socket := cluster.LoadAssignment.Endpoints[0].LbEndpoints[0].GetEndpoint().Address.GetSocketAddress()
		g.expectThePagesLimits(r.address(fmt.Sprint(socket.GetPortValue())))
	})

	t.Run("Istio", func(t *testing.T) {
		const token = "a-dummy-token-of-some-length"
		type envoyFilter struct {
			Spec struct {
				Patches []struct {
					Patch struct{ Value map[string]any }
				} `yaml:"configPatches"`
			}
		}
		patches := readYAML[envoyFilter](t, strings.ReplaceAll(r.saved("mete-filter.yaml"), "TOKEN", token)).Spec.Patches
		httpFilter, host := new(manager.HttpFilter), new(route.VirtualHost)
		decode(t, patches[0].Patch.Value, httpFilter)
		// The second patch is merged into a host that has these.
		patches[1].Patch.Value["name"] = "app"
		patches[1].Patch.Value["domains"] = []string{"*"}
		decode(t, patches[1].Patch.Value, host)

		pod := r.address("pod")
		metetest.Serve(t, r.saved("rules.yaml"), "--envoy-listen", pod, "--token", token)
		newGateway(t, httpFilter, host).expectThePagesLimits(pod)
	})
}

func readYAML[T any](t *testing.T, text string) (value T) {
	err := yaml.Unmarshal([]byte(text), &value)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func decode(t *testing.T, tree any, into proto.Message) {
	err := protojson.Unmarshal(must(json.Marshal(tree)), into)
	if err != nil {
		t.Fatal(err)
	}
	validate(t, into)
}

func validate(t *testing.T, m proto.Message) {
	err := m.(interface{ ValidateAll() error }).ValidateAll()
	if err != nil {
		t.Error(err)
	}
}

// A gateway asks what Envoy would under a configuration.
type gateway struct {
	t       *testing.T
	filter  *filter.RateLimit
	actions []*route.RateLimit_Action
}

func newGateway(t *testing.T, httpFilter *manager.HttpFilter, host *route.VirtualHost) gateway {
	limit := must(httpFilter.GetTypedConfig().UnmarshalNew()).(*filter.RateLimit)
	validate(t, limit)
	if !limit.FailureModeDeny || limit.StatusOnError.GetCode() != 503 {
		t.Error("an undecided request would not get 503")
	}
	return gateway{t, limit, host.RateLimits[0].Actions}
}

func (g gateway) service() *core.GrpcService { return g.filter.RateLimitService.GrpcService }

func (g gateway) describe(client string, headers map[string]string) *common.RateLimitDescriptor {
	descriptor := new(common.RateLimitDescriptor)
	add := func(key, value string) {
		descriptor.Entries = append(descriptor.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
	}
	for _, action := range g.actions {
		header := action.GetRequestHeaders()
		switch {
		case action.GetRemoteAddress() != nil:
			add("remote_address", client)
		case headers[header.GetHeaderName()] != "":
			add(header.DescriptorKey, headers[header.HeaderName])
		case !header.GetSkipIfAbsent():
			g.t.Fatalf("Envoy would drop the descriptor at %v", action)
		}
	}
	return descriptor
}

func (g gateway) expectThePagesLimits(address string) {
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	defer conn.Close()
	ctx := g.t.Context()
	for _, header := range g.service().InitialMetadata {
		ctx = metadata.AppendToOutgoingContext(ctx, header.Key, header.Value)
	}
	isRetryAfter := func(h *core.HeaderValue) bool { return strings.EqualFold(h.Key, "Retry-After") }

	for _, c := range []struct {
		client, path, key string
		admitted          int
		thenRefused       bool
	}{
		{"192.0.2.1", "/v1/items", "k-1", 3, true},
		{"192.0.2.1", "/v1/items", "k-2", 1, false},
		{"192.0.2.1", "/about", "k-1", 1, false},
		{"192.0.2.2", "/v1/items", "", 100, true},
	} {
		descriptor := g.describe(c.client, map[string]string{":path": c.path, "x-api-key": c.key})
		request := &service.RateLimitRequest{Domain: g.filter.Domain, Descriptors: []*common.RateLimitDescriptor{descriptor}}
		ask := func() *service.RateLimitResponse {
			return must(service.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, request))
		}
		for i := range c.admitted {
			if answer := ask(); answer.OverallCode != service.RateLimitResponse_OK {
				g.t.Fatalf("%+v: call %d got %v", c, i+1, answer)
			}
		}
		if !c.thenRefused {
			continue
		}
		answer := ask()
		isRefused := answer.OverallCode == service.RateLimitResponse_OVER_LIMIT
		if !isRefused || !slices.ContainsFunc(answer.ResponseHeadersToAdd, isRetryAfter) {
			g.t.Errorf("%+v: the last call got %v", c, answer)
		}
	}
}
