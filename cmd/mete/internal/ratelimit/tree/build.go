package tree

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
)

// Limits on what Build takes.
const (
	MaxNodes = 100_000 // in all configs together
	MaxDepth = 32      // levels of descriptors
	MaxText  = 4096    // bytes in a domain, a key, a value or a name
)

// Build validates configs and makes their tree. Any fault fails the whole, with
// a *Problem. With mergeDomains, several configs may add to one domain.
func Build(configs []Config, mergeDomains bool) (*Tree, error) {
	b := builder{tree: &Tree{domains: map[string]*Branch{}}, mergeDomains: mergeDomains}
	for i := range configs {
		b.config = &configs[i]
		if err := b.addConfig(); err != nil {
			return nil, err
		}
	}
	return b.tree, nil
}

type builder struct {
	tree         *Tree
	mergeDomains bool
	config       *Config // the one being added
}

func (b *builder) problem(line int, format string, args ...any) error {
	return &Problem{Source: b.config.Source, Line: line, Text: fmt.Sprintf(format, args...)}
}

func (b *builder) addConfig() error {
	domain := b.config.Domain
	root := b.tree.domains[domain]
	switch {
	case domain == "":
		return b.problem(0, "there is no domain; add one, such as domain: shop")
	case len(domain) > MaxText:
		return b.problem(0, "the domain is longer than %d bytes", MaxText)
	case root == nil:
		root = &Branch{source: b.config.Source}
		b.tree.domains[domain] = root
		b.tree.names = append(b.tree.names, domain)
	case !b.mergeDomains:
		return b.problem(0, "the domain %.64q is also in %s; rename one, or set MERGE_DOMAIN_CONFIG=true",
			domain, root.source)
	}
	return b.addNodes(root, b.config.Descriptors, DomainPath(domain), nil)
}

func (b *builder) addNodes(parent *Branch, nodes []Node, above string, levels []Level) error {
	for i := range nodes {
		if err := b.addNode(parent, &nodes[i], above, levels); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) addNode(parent *Branch, n *Node, above string, levels []Level) error {
	if len(b.tree.nodes) == MaxNodes {
		return b.problem(n.Line, "there are more than %d descriptors in all", MaxNodes)
	}
	if len(levels) == MaxDepth {
		return b.problem(n.Line, "descriptors are nested more than %d deep", MaxDepth)
	}
	path := childPath(above, len(levels), n)
	if err := n.validate(); err != nil {
		return b.problem(n.Line, "%s: %v", path, err)
	}
	metadata, err := structpb.NewStruct(n.Metadata)
	if err != nil {
		return b.problem(n.Line, "%s: the metadata cannot be sent: %v", path, err)
	}
	if twin := parent.written(n); twin != nil {
		return b.problem(n.Line, "%s: the same key and value are also at %s; keep one",
			path, Place(twin.source, twin.line))
	}

	branch := &Branch{order: len(b.tree.nodes), source: b.config.Source, line: n.Line}
	parent.adopt(n, branch)
	b.tree.nodes = append(b.tree.nodes, placed{node: n, path: path, parent: parent, branch: branch})
	levels = append(slices.Clip(levels), n.level())
	if n.Limit != nil {
		branch.leaf = b.addLeaf(n, path, levels, metadata)
	}
	return b.addNodes(branch, n.Children, path, levels)
}

func (b *builder) addLeaf(n *Node, path string, levels []Level, metadata *structpb.Struct) *Leaf {
	leaf := &Leaf{
		Index: len(b.tree.leaves), Path: path, Domain: b.config.Domain, Levels: levels, Limit: *n.Limit,
		Shadow: n.Shadow, Quota: n.Quota, DetailedMetric: n.DetailedMetric,
		Source: b.config.Source, Line: n.Line,
	}
	if len(n.Metadata) > 0 {
		leaf.Metadata = metadata
	}
	leaf.StatVaries = slices.ContainsFunc(levels, func(v Level) bool { return v.KeyVaries || leaf.showsValue(v) })
	b.tree.leaves = append(b.tree.leaves, leaf)
	return leaf
}

// written gives the child that has n's very key and value, or nil.
func (b *Branch) written(n *Node) *Branch {
	if n.Value == "" {
		return b.bare[n.Key]
	}
	return b.exact[Entry{n.Key, n.Value}]
}

// adopt files a child. A wildcard is filed under its own text too: a request
// that spells it out takes it before any earlier wildcard.
func (b *Branch) adopt(n *Node, child *Branch) {
	if b.exact == nil {
		b.exact = map[Entry]*Branch{}
		b.bare = map[string]*Branch{}
	}
	if n.Value == "" {
		b.bare[n.Key] = child
	} else {
		b.exact[Entry{n.Key, n.Value}] = child
	}
	if !n.isWildcard() {
		return
	}
	if b.wildcards == nil {
		b.wildcards = &trie{}
	}
	b.wildcards.add(n.Key, cmp.Or(n.Value, "*"), child)
}

func hasStar(text string) bool { return strings.Contains(text, "*") }

func (n *Node) isWildcard() bool { return hasStar(n.Key) || hasStar(n.Value) }

func (n *Node) level() Level {
	manyValues := n.Value == "" || hasStar(n.Value)
	return Level{
		Key: n.Key, Value: n.Value,
		KeyVaries: hasStar(n.Key), ValueVaries: manyValues && !n.ShareThreshold,
		Shared: n.ShareThreshold, ValueToMetric: n.ValueToMetric,
	}
}

func (n *Node) validate() error {
	switch {
	case n.Key == "":
		return errors.New("a descriptor has no key")
	case max(len(n.Key), len(n.Value)) > MaxText:
		return fmt.Errorf("the key or value is longer than %d bytes", MaxText)
	case n.ShareThreshold && !n.isWildcard():
		return errors.New("share_threshold needs a value with * in it")
	case n.Limit == nil:
		return nil
	}
	return n.Limit.validate()
}

func (l *Limit) validate() error {
	switch {
	case l.Unlimited && l.Unit != NoUnit:
		return errors.New("an unlimited rate_limit cannot have a unit; remove one of the two")
	case !l.Unlimited && !l.Unit.Valid():
		return errors.New("the rate_limit needs a unit: " + UnitChoices)
	case len(l.Name) > MaxText:
		return fmt.Errorf("the name is longer than %d bytes", MaxText)
	case slices.Contains(l.Replaces, ""):
		return errors.New("an item of replaces has no name")
	case slices.Contains(l.Replaces, l.Name):
		return fmt.Errorf("the limit %.64q replaces itself", l.Name)
	}
	return nil
}
