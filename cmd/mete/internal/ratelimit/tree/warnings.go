package tree

import (
	"cmp"
	"fmt"
)

// placed is a node with its place in the tree.
type placed struct {
	node           *Node
	path           string
	parent, branch *Branch
}

// Warnings lists what is valid, and yet cannot do what it seems to.
func (t *Tree) Warnings() []Problem {
	type name struct{ domain, limit string }
	named := map[name]bool{}
	for _, leaf := range t.leaves {
		named[name{leaf.Domain, leaf.Limit.Name}] = true
	}
	var warnings []Problem
	for _, p := range t.nodes {
		texts := append(p.unreachable(), p.idleFlags()...)
		if leaf := p.branch.leaf; leaf != nil {
			for _, replaced := range leaf.Limit.Replaces {
				if !named[name{leaf.Domain, replaced}] {
					texts = append(texts, fmt.Sprintf("it replaces %.64q, but no limit in its domain has that name", replaced))
				}
			}
		}
		for _, text := range texts {
			warnings = append(warnings, Problem{Source: p.branch.source, Line: p.branch.line, Text: p.path + ": " + text})
		}
	}
	return warnings
}

// unreachable looks for a wildcard that fits the node's own pattern. Only a *
// fits a *, so that wildcard fits all that the node does.
func (p placed) unreachable() []string {
	if p.node.Value != "" && !p.node.isWildcard() {
		return nil
	}
	winner := p.parent.wildcards.first(p.node.Key, cmp.Or(p.node.Value, "*"))
	if winner == nil || winner == p.branch {
		return nil
	}
	text := fmt.Sprintf("it is never reached, since the wildcard at %s takes all that it fits",
		Place(winner.source, winner.line))
	if p.node.Value != "" {
		text += ", unless a request spells out its *"
	}
	return []string{text}
}

func (p placed) idleFlags() (texts []string) {
	n := p.node
	if n.Limit != nil {
		return nil
	}
	flags := []struct {
		name string
		set  bool
	}{
		{"shadow_mode", n.Shadow}, {"quota_mode", n.Quota},
		{"detailed_metric", n.DetailedMetric}, {"metadata", len(n.Metadata) > 0},
	}
	for _, flag := range flags {
		if flag.set {
			texts = append(texts, flag.name+" does nothing without a rate_limit beside it, and children do not inherit it")
		}
	}
	return texts
}

// Exemptions gives the paths of the nodes that have neither a limit nor
// children. What they match is not limited, whatever their siblings say.
func (t *Tree) Exemptions() (paths []string) {
	for _, p := range t.nodes {
		if p.node.Limit == nil && len(p.node.Children) == 0 {
			paths = append(paths, p.path)
		}
	}
	return paths
}
