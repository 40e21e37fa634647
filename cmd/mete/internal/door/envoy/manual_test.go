package envoy

import (
	"encoding/json/v2"
	"os"
	"regexp"
	"testing"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	filter "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func TestTheManualsConfigurationFitsEnvoysSchema(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(must(os.ReadFile("../../../../../docs/reference/envoy.md")), -1)
	if err := (*core.Engine)(must(rules.New(must(rulefile.Parse("rules.yaml", blocks[0][1])).Set, frozen()))).CheckDoor(rules.ViaEnvoy); err != nil {
		t.Error(err)
	}
	httpFilter, chat := new(manager.HttpFilter), new(route.Route)
	messages := []proto.Message{httpFilter, new(route.VirtualHost), new(cluster.Cluster), chat}
	for i, block := range blocks[1:] {
		var tree any
		if err := yaml.Unmarshal(block[1], &tree); err != nil {
			t.Fatal(err)
		}
		if err := protojson.Unmarshal(must(json.Marshal(tree)), messages[i]); err != nil {
			t.Fatal(err)
		}
	}
	limit := must(httpFilter.GetTypedConfig().UnmarshalNew()).(*filter.RateLimit)
	for _, m := range append(messages, limit, must(chat.TypedPerFilterConfig[httpFilter.Name].UnmarshalNew())) {
		if err := m.(interface{ ValidateAll() error }).ValidateAll(); err != nil {
			t.Error(err)
		}
	}
	if !limit.FailureModeDeny || limit.StatusOnError.GetCode() != 503 {
		t.Error("an undecided request would not get 503")
	}
}
