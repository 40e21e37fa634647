package envoy

import (
	"encoding/json/v2"
	"errors"
	"os"
	"regexp"
	"testing"

	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	filter "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"

	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func TestTheManualsConfigurationFitsEnvoysSchema(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(must(os.ReadFile("../../../../../docs/reference/envoy.md")), -1)
	if err := (*core.Engine)(must(rules.New(must(rulefile.Parse("rules.yaml", blocks[0][1])).Set, frozen()))).CheckDoor(rules.ViaEnvoy); err != nil {
		t.Error(err)
	}
	var tree any
	if err := yaml.Unmarshal(blocks[len(blocks)-1][1], &tree); err != nil {
		t.Fatal(err)
	}
	chat := new(route.Route)
	if err := protojson.Unmarshal(must(json.Marshal(tree)), chat); err != nil {
		t.Fatal(err)
	}
	limits := must(chat.TypedPerFilterConfig["envoy.filters.http.ratelimit"].UnmarshalNew()).(*filter.RateLimitPerRoute)
	if err := errors.Join(chat.ValidateAll(), limits.ValidateAll()); err != nil {
		t.Error(err)
	}
}
