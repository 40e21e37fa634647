package folder

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/internal/text/hint"
)

// Each method here reads a map over what its target already holds, so that a
// rate_limit which follows a merged one changes only the fields that it gives.

const (
	atTop        = "at the top of the file"
	inDescriptor = "beside a descriptor's key"
	inLimit      = "under rate_limit"
)

// homes says where each field belongs.
var homes = map[string]string{
	"domain": atTop, "descriptors": atTop + ", or " + inDescriptor,

	"key": "in an item of descriptors", "value": inDescriptor, "rate_limit": inDescriptor,
	"shadow_mode": inDescriptor, "quota_mode": inDescriptor, "share_threshold": inDescriptor,
	"detailed_metric": inDescriptor, "value_to_metric": inDescriptor, "metadata": inDescriptor,

	"unit": inLimit, "requests_per_unit": inLimit, "unlimited": inLimit, "name": inLimit, "replaces": inLimit,
}

func (p *parser) config(n *yaml.Node, c *tree.Config) error {
	return p.fields(n, "the file", func(f field) error {
		switch f.name() {
		case "domain":
			return p.text(f, &c.Domain)
		case "descriptors":
			return p.descriptors(f, &c.Descriptors)
		}
		return p.misplaced(f)
	})
}

func (p *parser) descriptors(f field, nodes *[]tree.Node) error {
	*nodes = nil
	return p.items(f, func(item *yaml.Node) error {
		node := tree.Node{Line: item.Line}
		err := p.descriptor(item, &node)
		*nodes = append(*nodes, node)
		return err
	})
}

func (p *parser) descriptor(item *yaml.Node, n *tree.Node) error {
	var limit *writtenLimit
	err := p.fields(item, "a descriptor", func(f field) error {
		switch f.name() {
		case "key":
			return p.text(f, &n.Key)
		case "value":
			return p.text(f, &n.Value)
		case "descriptors":
			return p.descriptors(f, &n.Children)
		case "rate_limit":
			return p.rateLimit(f, &limit)
		case "shadow_mode":
			return p.flag(f, &n.Shadow)
		case "quota_mode":
			return p.flag(f, &n.Quota)
		case "share_threshold":
			return p.flag(f, &n.ShareThreshold)
		case "detailed_metric":
			return p.flag(f, &n.DetailedMetric)
		case "value_to_metric":
			return p.flag(f, &n.ValueToMetric)
		case "metadata":
			return p.metadata(f, &n.Metadata)
		}
		return p.misplaced(f)
	})
	if err != nil || limit == nil {
		return err
	}
	n.Limit = &limit.Limit
	return p.setUnit(limit)
}

// A writtenLimit keeps its unit as text until it is known whether one is needed.
type writtenLimit struct {
	tree.Limit
	unit     string
	unitLine int
}

func (p *parser) rateLimit(f field, limit **writtenLimit) error {
	if isNull(f.value) {
		*limit = nil
		return nil
	}
	if *limit == nil {
		*limit = &writtenLimit{}
	}
	l := *limit
	return p.fields(f.value, "rate_limit", func(f field) error {
		switch f.name() {
		case "unit":
			l.unitLine = f.key.Line
			return p.text(f, &l.unit)
		case "requests_per_unit":
			return p.count(f, &l.Count)
		case "unlimited":
			return p.flag(f, &l.Unlimited)
		case "name":
			return p.text(f, &l.Name)
		case "replaces":
			return p.replaces(f, &l.Replaces)
		}
		return p.misplaced(f)
	})
}

func (p *parser) setUnit(l *writtenLimit) error {
	l.Unit = tree.ParseUnit(l.unit)
	if l.unit == "" || l.Unit.Valid() || l.Unlimited {
		return nil
	}
	return p.problem(l.unitLine, "%.64q is not a unit; use %s", l.unit, tree.UnitChoices)
}

func (p *parser) replaces(f field, names *[]string) error {
	*names = nil
	return p.items(f, func(item *yaml.Node) error {
		var name string
		err := p.fields(item, "an item of replaces", func(f field) error {
			if f.name() == "name" {
				return p.text(f, &name)
			}
			return p.misplaced(f)
		})
		*names = append(*names, name)
		return err
	})
}

// misplaced refuses an unknown field, and warns of a known one.
func (p *parser) misplaced(f field) error {
	if err := p.checkIgnored(f); err != nil {
		return err
	}
	p.warn(f.key.Line, "%s is ignored here; it belongs %s", f.name(), homes[f.name()])
	return nil
}

// checkIgnored finds the faults that fail a load even in a field that is ignored.
func (p *parser) checkIgnored(f field) error {
	switch {
	case homes[f.name()] == "":
		known := slices.Sorted(maps.Keys(homes))
		return p.problem(f.key.Line, "%.64q is not a field; %s", f.name(), hint.Choose(f.name(), known))
	case f.name() == "metadata":
		return nil
	case f.value.Kind == yaml.MappingNode:
		return p.fields(f.value, f.name(), p.checkIgnored)
	case f.value.Kind == yaml.SequenceNode:
		return p.items(f, func(item *yaml.Node) error {
			return p.fields(item, "an item of "+f.name(), p.checkIgnored)
		})
	}
	return p.text(f, new(string))
}
