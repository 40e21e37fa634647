package folder

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A field is one key of a map, with its value.
type field struct{ key, value *yaml.Node }

func (f field) name() string { return f.key.Value }

// fields visits a map in the order of envoyproxy/ratelimit's parser: what comes
// later wins, even if it is merged in with <<.
func (p *parser) fields(n *yaml.Node, what string, visit func(field) error) error {
	if n.Kind != yaml.MappingNode {
		return p.problem(n.Line, "%s must be fields; write name: value, with a space after the colon", what)
	}
	lines := map[string]int{}
	visitMerged := func(f field) error {
		if line, given := lines[f.name()]; given {
			p.warn(line, "%.64s is overridden by a later <<; put the << first", f.name())
		}
		return visit(f)
	}
	for pair := range slices.Chunk(n.Content, 2) {
		f := field{pair[0], pair[1]}
		if f.key.Kind != yaml.ScalarNode {
			return p.problem(f.key.Line, "a list or a map cannot name a field")
		}
		if f.key.ShortTag() == "!!merge" {
			if err := p.merge(f.value, visitMerged); err != nil {
				return err
			}
			continue
		}
		if line, given := lines[f.name()]; given {
			p.warn(f.key.Line, "%.64s overrides the one on line %d; remove one, or start a new item with a dash",
				f.name(), line)
		}
		lines[f.name()] = f.key.Line
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

// merge visits the value of a <<. In a list of maps, the first wins.
func (p *parser) merge(n *yaml.Node, visit func(field) error) error {
	sources := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		sources = n.Content
	}
	for _, source := range slices.Backward(sources) {
		if err := p.fields(source, "what << merges", visit); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) items(f field, visit func(*yaml.Node) error) error {
	if isNull(f.value) {
		return nil
	}
	if f.value.Kind != yaml.SequenceNode {
		return p.problem(f.key.Line, "%s must be a list; start each item with a dash", f.name())
	}
	for _, item := range f.value.Content {
		if err := visit(item); err != nil {
			return err
		}
	}
	return nil
}

// text takes a whole number or a boolean as it is spelled.
func (p *parser) text(f field, text *string) error {
	if tag := f.value.Tag; strings.HasPrefix(tag, "!") && !strings.HasPrefix(tag, "!!") {
		p.warn(f.key.Line, "YAML drops %.64s from the %s, as a tag; put it in quotes", tag, f.name())
	}
	switch value := scalar(f.value).(type) {
	case nil:
		*text = ""
	case string:
		*text = value
	case int64, bool:
		*text = f.value.Value
	case float64:
		return p.problem(f.key.Line, "YAML reads the %s %.64s as a number; put it in quotes", f.name(), f.value.Value)
	default:
		return p.problem(f.key.Line, "%s must be one value; put it in quotes if it has brackets", f.name())
	}
	return nil
}

func (p *parser) flag(f field, flag *bool) error {
	value, ok := scalar(f.value).(bool)
	if !ok && !isNull(f.value) {
		return p.problem(f.key.Line, "%s must be true or false, without quotes", f.name())
	}
	*flag = value
	return nil
}

func (p *parser) count(f field, count *uint32) error {
	value, ok := scalar(f.value).(int64)
	if !ok && !isNull(f.value) || value < 0 || value > math.MaxUint32 {
		return p.problem(f.key.Line, "%s must be a whole number from 0 to %d, without quotes",
			f.name(), uint32(math.MaxUint32))
	}
	*count = uint32(value)
	return nil
}

func (p *parser) metadata(f field, metadata *map[string]any) error {
	if isNull(f.value) {
		*metadata = nil
		return nil
	}
	if *metadata == nil {
		*metadata = map[string]any{}
	}
	return p.fields(f.value, "metadata", func(f field) (err error) {
		(*metadata)[f.name()], err = p.freeForm(f.value, 1)
		return err
	})
}

// maxMetadataDepth keeps a response within the 100 levels that protobuf readers take. A map needs three.
const maxMetadataDepth = 24

func (p *parser) freeForm(n *yaml.Node, depth int) (any, error) {
	if depth > maxMetadataDepth {
		return nil, p.problem(n.Line, "metadata is nested more than %d deep", maxMetadataDepth)
	}
	switch n.Kind {
	case yaml.MappingNode:
		object := map[string]any{}
		err := p.fields(n, "metadata", func(f field) (err error) {
			object[fmt.Sprint(scalar(f.key))], err = p.freeForm(f.value, depth+1)
			return err
		})
		return object, err
	case yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			value, err := p.freeForm(item, depth+1)
			if err != nil {
				return nil, err
			}
			list[i] = value
		}
		return list, nil
	}
	return scalar(n), nil
}
