package service

import (
	"maps"
	"strings"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mete/mete/cmd/mete/internal/door/envoy/wire"
)

type fields = map[string]*structpb.Value

// appendMetadata repeats the request, with the metadata of the limits that passed.
func (c *call) appendMetadata(m wire.Message) wire.Message {
	var descriptors []*structpb.Value
	var merged fields
	var passed []*descriptor
	for i := range c.descriptors {
		d := &c.descriptors[i]
		descriptors = append(descriptors, d.echo())
		if !c.passes(d) {
			continue
		}
		passed = append(passed, d)
		if d.step != nil && d.followsLeaf() {
			merged = merge(merged, d.leaf.Metadata.GetFields())
		}
	}

	all := fields{"domain": text(c.domain), "descriptors": list(descriptors)}
	if c.hits != 0 {
		all["hitsAddend"] = structpb.NewNumberValue(float64(c.hits))
	}
	if len(merged) > 0 {
		all["metadata"] = object(merged)
	}
	if len(c.choices) > 0 { // even if it is empty, which says that no backend has quota
		all["passedBackends"] = list(backendsOf(passed))
	}
	encoded, err := proto.Marshal(&structpb.Struct{Fields: all})
	if err != nil {
		c.warnings.Warn("left out an answer's dynamic metadata", err)
		return m
	}
	return m.String(wire.ResponseMetadata, wire.Message(encoded).Text())
}

// passes reports whether neither the descriptor nor its model's other quotas refuse.
func (c *call) passes(d *descriptor) bool {
	if d.step == nil {
		return !d.isUnlimited()
	}
	return !d.isOverLimit() && !c.sequence.ChoiceFailed(d.step.Choice)
}

func (d *descriptor) echo() *structpb.Value {
	var entries []*structpb.Value
	for _, e := range d.entries {
		entries = append(entries, text(e.Key+"="+e.Value))
	}
	echo := fields{"entries": list(entries)}
	if d.hasLimit {
		limit := &common.RateLimitDescriptor_RateLimitOverride{
			RequestsPerUnit: d.count, Unit: envoytype.RateLimitUnit(d.unit),
		}
		// Protobuf's text has one space or two, by the build.
		echo["limit"] = text(strings.Join(strings.Fields(limit.String()), " "))
	}
	if d.hasHits {
		echo["hitsAddend"] = structpb.NewNumberValue(float64(d.hits))
	}
	return object(echo)
}

// backendsOf lists once each model that the descriptors name.
func backendsOf(descriptors []*descriptor) (backends []*structpb.Value) {
	listed := map[[2]string]bool{{}: true}
	for _, d := range descriptors {
		backend, model := d.model()
		if !listed[[2]string{backend, model}] {
			listed[[2]string{backend, model}] = true
			backends = append(backends, object(fields{keyBackend: text(backend), keyModel: text(model)}))
		}
	}
	return backends
}

// merge returns the fields of both, and changes neither. Where they clash the earlier
// wins, but two maps are merged.
func merge(earlier, later fields) fields {
	both := make(fields, len(earlier)+len(later))
	maps.Copy(both, later)
	for name, value := range earlier {
		first, second := value.GetStructValue(), later[name].GetStructValue()
		if first != nil && second != nil {
			value = object(merge(first.Fields, second.Fields))
		}
		both[name] = value
	}
	return both
}

// text mends what a client sent, since Envoy could not read an answer that is not UTF-8.
func text(s string) *structpb.Value { return structpb.NewStringValue(strings.ToValidUTF8(s, "\uFFFD")) }

func list(values []*structpb.Value) *structpb.Value {
	return structpb.NewListValue(&structpb.ListValue{Values: values})
}

func object(f fields) *structpb.Value { return structpb.NewStructValue(&structpb.Struct{Fields: f}) }
