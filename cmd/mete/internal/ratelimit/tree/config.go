// Package tree holds envoyproxy/ratelimit's descriptor tree: it validates the
// configs that come from files or xDS, and finds the limit of a descriptor.
//
//	branch := t.Domain(domain) // nil if unknown
//	for _, e := range entries {
//		branch = branch.Step(e.Key, e.Value)
//	}
//	leaf := branch.Leaf() // nil if not limited
package tree

import (
	"fmt"

	"github.com/mete/mete/internal/text/hint"
)

// A Config is one file, or one xDS resource.
type Config struct {
	Source      string // names it in errors
	Domain      string
	Descriptors []Node
}

// A Node is one descriptor as it is written. In Key and Value, * fits any run of bytes.
type Node struct {
	Key      string
	Value    string // empty for any
	Limit    *Limit
	Children []Node

	Shadow         bool
	Quota          bool
	ShareThreshold bool
	DetailedMetric bool
	ValueToMetric  bool
	Metadata       map[string]any

	Line int // 0 if it is not from a file
}

// A Limit is a node's rate_limit.
type Limit struct {
	Unit      Unit // NoUnit if and only if it is unlimited
	Count     uint32
	Unlimited bool
	Name      string
	Replaces  []string
}

// A Problem is an error or a warning about one place in a config.
type Problem struct {
	Source string
	Line   int // 0 if unknown
	Text   string
}

func (p *Problem) Error() string { return Place(p.Source, p.Line) + ": " + hint.Printable(p.Text) }

// Place writes a position as editors read it.
func Place(source string, line int) string {
	source = hint.Printable(source)
	if line == 0 {
		return source
	}
	return fmt.Sprintf("%s:%d", source, line)
}
