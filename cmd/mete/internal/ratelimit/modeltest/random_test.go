package modeltest

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
)

// The choices are few, so that descriptors often meet on one counter.
var (
	keys     = []string{"a", "a", "b", "a_x", "backend_name"}
	values   = []string{"", "x", "y", "xy", "X", "x,b=y"}
	patterns = []string{"*", "x*", "*x", "x*x", "*y*"}
	names    = []string{"first", "second", "third"}
	counts   = []uint32{0, 1, 2, 3, 5, 10, 30, math.MaxUint32}
	// Windows of these units turn only at midnight.
	units = []tree.Unit{tree.Day, tree.Month, tree.Year}
)

type dice struct{ *rand.Rand }

func (r dice) percent(n int) bool { return r.IntN(100) < n }

func oneOf[T any](r dice, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r dice) nodes(depth int) (nodes []tree.Node) {
	for range 1 + r.IntN(4) {
		node := tree.Node{Key: oneOf(r, keys...), Shadow: r.percent(15), Quota: r.percent(30)}
		node.Value = oneOf(r, "", oneOf(r, values...), oneOf(r, patterns...))
		node.ShareThreshold = strings.Contains(node.Value, "*") && r.percent(50)
		if r.percent(80) {
			node.Limit = r.limit()
		}
		if depth > 1 && r.percent(40) {
			node.Children = r.nodes(depth - 1)
		}
		isTwin := func(other tree.Node) bool { return other.Key == node.Key && other.Value == node.Value }
		if !slices.ContainsFunc(nodes, isTwin) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (r dice) limit() *tree.Limit {
	limit := &tree.Limit{Unit: oneOf(r, units...), Count: oneOf(r, counts...)}
	if r.percent(10) {
		limit = &tree.Limit{Unlimited: true}
	}
	limit.Name = oneOf(r, "", oneOf(r, names...))
	other := oneOf(r, names...)
	if other != limit.Name && r.percent(25) {
		limit.Replaces = []string{other}
	}
	return limit
}

// entries mostly follow a path of the tree.
func (r dice) entries(nodes []tree.Node) []*entry {
	if len(nodes) == 0 {
		return []*entry{{Key: oneOf(r, keys...), Value: oneOf(r, values...)}}
	}
	node := oneOf(r, nodes...)
	value := strings.ReplaceAll(node.Value, "*", oneOf(r, "", "x", "y", "*"))
	if value == "" || r.percent(10) {
		value = oneOf(r, values...)
	}
	entries := []*entry{{Key: node.Key, Value: value}}
	if len(node.Children) > 0 && r.percent(65) || r.percent(5) {
		entries = append(entries, r.entries(node.Children)...)
	}
	return entries
}

func (r dice) request(config tree.Config) *rls.RateLimitRequest {
	request := &rls.RateLimitRequest{Domain: config.Domain, HitsAddend: oneOf[uint32](r, 0, 0, 0, 1, 2, 7)}
	if r.percent(2) {
		request.Domain = "unknown"
	}
	for i := range 1 + r.IntN(5) {
		d := &descriptor{Entries: r.entries(config.Descriptors), IsNegativeHits: r.percent(8)}
		if i > 0 && r.percent(20) {
			d.Entries = oneOf(r, request.Descriptors...).Entries
		}
		if r.percent(20) {
			d.HitsAddend = wrapperspb.UInt64(oneOf[uint64](r, 0, 0, 1, 4, 11, 1<<33))
		}
		if r.percent(15) {
			d.Limit = &common.RateLimitDescriptor_RateLimitOverride{
				RequestsPerUnit: oneOf(r, counts...), Unit: envoytype.RateLimitUnit(oneOf(r, units...)),
			}
		}
		request.Descriptors = append(request.Descriptors, d)
	}
	return request
}
