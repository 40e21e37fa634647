// Package modeltest holds the service to a slow and plain model of envoyproxy/ratelimit,
// on seeded random trees and requests.
package modeltest

import (
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/service"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
)

type (
	descriptor = common.RateLimitDescriptor
	entry      = common.RateLimitDescriptor_Entry
	status     = rls.RateLimitResponse_DescriptorStatus
)

const (
	ok        = rls.RateLimitResponse_OK
	overLimit = rls.RateLimitResponse_OVER_LIMIT
)

// A model answers for one domain, within one window. It gives no times.
type model struct {
	config  tree.Config
	options service.Options
	counts  map[string]uint64
}

// A match is what applies to one descriptor.
type match struct {
	limit   *tree.Limit // nil for none
	shadow  bool
	quota   bool
	counter string
}

// answer decides a request.
func (m *model) answer(request *rls.RateLimitRequest) *rls.RateLimitResponse {
	var matches []match
	var replaced []string
	for _, d := range request.Descriptors {
		found := m.match(request.Domain, d)
		matches = append(matches, found)
		if found.limit != nil {
			replaced = append(replaced, found.limit.Replaces...)
		}
	}

	response := &rls.RateLimitResponse{OverallCode: ok}
	refused := false
	spent := map[string]bool{} // by group of quotas
	for i, d := range request.Descriptors {
		found := matches[i]
		s := &status{Code: ok}
		switch {
		case found.limit == nil:
		case found.limit.Unlimited:
			s.LimitRemaining = math.MaxUint32
		case slices.Contains(replaced, found.limit.Name):
		default:
			s = m.count(found, costOf(request, d), d.IsNegativeHits)
			if found.quota || m.options.Quota {
				spent[groupOf(d)] = spent[groupOf(d)] || s.Code == overLimit
			} else if s.Code == overLimit {
				refused = true
			}
		}
		response.Statuses = append(response.Statuses, s)
	}
	allSpent := len(spent) > 0 && !slices.Contains(slices.Collect(maps.Values(spent)), false)
	if (refused || allSpent) && !m.options.Shadow {
		response.OverallCode = overLimit
	}
	return response
}

func (m *model) match(domain string, d *descriptor) (found match) {
	if domain != m.config.Domain {
		return found
	}
	var asSent, asShared []string
	node := &tree.Node{Children: m.config.Descriptors}
	for _, e := range d.Entries {
		node = child(node, e)
		value := e.Value
		if node.ShareThreshold {
			value = node.Value
		}
		asSent = append(asSent, e.Key, e.Value)
		asShared = append(asShared, e.Key, value)
	}
	found.quota = node.Limit != nil && node.Quota
	if d.Limit != nil {
		found.limit = &tree.Limit{Unit: tree.Unit(d.Limit.Unit), Count: d.Limit.RequestsPerUnit}
		found.counter = fmt.Sprintf("%q %s", asSent, found.limit.Unit)
	} else if node.Limit != nil {
		found.limit = node.Limit
		found.shadow = node.Shadow
		found.counter = fmt.Sprintf("%q %s", asShared, found.limit.Unit)
	}
	return found
}

// child returns the exact value, or the first wildcard that fits, or the bare key, or an empty node.
func child(parent *tree.Node, e *entry) *tree.Node {
	exact := func(value string) bool { return value != "" && value == e.Value }
	wildcard := func(value string) bool {
		fits, _ := path.Match(value, e.Value) // values have no slash, and patterns only stars
		return fits && strings.Contains(value, "*")
	}
	bare := func(value string) bool { return value == "" }
	for _, fits := range []func(string) bool{exact, wildcard, bare} {
		for i, node := range parent.Children {
			if node.Key == e.Key && fits(node.Value) {
				return &parent.Children[i]
			}
		}
	}
	return &tree.Node{}
}

func (m *model) count(found match, cost uint64, refund bool) *status {
	limit := uint64(found.limit.Count)
	used := m.counts[found.counter]
	exceeded := !refund && used+cost > limit
	if refund {
		used -= min(cost, used)
	} else {
		used += cost
	}
	m.counts[found.counter] = used

	s := &status{Code: ok, LimitRemaining: uint32(limit - min(used, limit))}
	s.CurrentLimit = &rls.RateLimitResponse_RateLimit{
		Name:            found.limit.Name,
		RequestsPerUnit: found.limit.Count,
		Unit:            rls.RateLimitResponse_RateLimit_Unit(found.limit.Unit),
	}
	if exceeded && !found.shadow {
		s.Code = overLimit
	}
	return s
}

func costOf(request *rls.RateLimitRequest, d *descriptor) uint64 {
	if d.HitsAddend != nil {
		return d.HitsAddend.Value
	}
	return uint64(max(request.HitsAddend, 1))
}

// groupOf is equal for the quotas of one backend, which are spent when any of them is.
func groupOf(d *descriptor) string {
	var backend string
	var all []string
	for _, e := range d.Entries {
		all = append(all, e.Key, e.Value)
		if e.Key == "backend_name" {
			backend = e.Value
		}
	}
	if backend != "" {
		return backend
	}
	return fmt.Sprintf("%q", all)
}
