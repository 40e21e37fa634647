package xds

import (
	"cmp"
	"fmt"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
)

// decode returns a response's configs, for tree.Build to validate.
func decode(response *discoveryv3.DiscoveryResponse) ([]tree.Config, error) {
	var configs []tree.Config
	for i, resource := range response.GetResources() {
		var config rlsv3.RateLimitConfig
		err := resource.UnmarshalTo(&config)
		if err != nil {
			return nil, fmt.Errorf("resource %d: %w", i+1, err)
		}
		configs = append(configs, tree.Config{
			Source:      cmp.Or(config.GetName(), fmt.Sprint("resource ", i+1)),
			Domain:      config.GetDomain(),
			Descriptors: nodes(config.GetDescriptors()),
		})
	}
	return configs, nil
}

func nodes(descriptors []*rlsv3.RateLimitDescriptor) (all []tree.Node) {
	for _, d := range descriptors {
		node := tree.Node{
			Key:            d.GetKey(),
			Value:          d.GetValue(),
			Limit:          limit(d.GetRateLimit()),
			Children:       nodes(d.GetDescriptors()),
			Shadow:         d.GetShadowMode(),
			Quota:          d.GetQuotaMode(),
			DetailedMetric: d.GetDetailedMetric(),
		}
		if d.GetMetadata() != nil {
			node.Metadata = d.GetMetadata().AsMap()
		}
		all = append(all, node)
	}
	return all
}

func limit(policy *rlsv3.RateLimitPolicy) *tree.Limit {
	if policy == nil {
		return nil
	}
	l := &tree.Limit{
		Unit:      tree.ParseUnit(policy.GetUnit().String()),
		Count:     policy.GetRequestsPerUnit(),
		Unlimited: policy.GetUnlimited(),
		Name:      policy.GetName(),
	}
	for _, replaced := range policy.GetReplaces() {
		l.Replaces = append(l.Replaces, replaced.GetName())
	}
	return l
}
