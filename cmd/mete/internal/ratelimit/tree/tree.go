package tree

import "google.golang.org/protobuf/types/known/structpb"

// A Tree is a set of valid configs. It never changes, so goroutines may share it.
type Tree struct {
	domains map[string]*Branch
	names   []string
	leaves  []*Leaf
	nodes   []placed
}

// Domain gives the root of a domain, or nil if there is no such domain.
func (t *Tree) Domain(name string) *Branch { return t.domains[name] }

// Domains gives the domains' names in the order of the configs.
func (t *Tree) Domains() []string { return t.names }

// Leaves gives every node that has a limit, in the order of the configs.
func (t *Tree) Leaves() []*Leaf { return t.leaves }

// An Entry is one key and value of a request's descriptor.
type Entry struct{ Key, Value string }

// A Branch is a place in the walk. A nil Branch is the place after a miss.
type Branch struct {
	exact     map[Entry]*Branch // the children that have a value
	wildcards *trie             // those with * in key or value
	bare      map[string]*Branch
	leaf      *Leaf

	order  int // among all nodes, as written
	source string
	line   int
}

// Step gives the child that an entry selects, or nil: the one with that very
// value, or else the first wildcard that fits, or else the bare key.
// It allocates nothing.
func (b *Branch) Step(key, value string) *Branch {
	if b == nil {
		return nil
	}
	if child := b.exact[Entry{key, value}]; child != nil {
		return child
	}
	if child := b.wildcards.first(key, value); child != nil {
		return child
	}
	return b.bare[key]
}

// Leaf gives the limit of a descriptor that ends here, or nil.
func (b *Branch) Leaf() *Leaf {
	if b == nil {
		return nil
	}
	return b.leaf
}

// A Leaf is a node that has a limit, whether or not it has children.
type Leaf struct {
	Index int // in Tree.Leaves
	// Path is a valid rule name of at most MaxPath bytes, such as
	// "shop:plan=free,user". It depends only on the domain and on the keys and
	// values from the root down, and no other leaf has it.
	Path   string
	Domain string
	Levels []Level // one for each entry of a descriptor that ends here
	Limit  Limit

	Shadow         bool
	Quota          bool
	DetailedMetric bool
	Metadata       *structpb.Struct // nil if there is none
	StatVaries     bool             // StatName depends on the request

	Source string
	Line   int
}

// A Level is one node on the way to a leaf.
type Level struct {
	Key, Value string // as written

	// What tells one counter of the leaf from another:
	KeyVaries   bool // the request's key, since Key has a *
	ValueVaries bool // the request's value, since Value is empty or has a *, and is not shared

	Shared        bool // share_threshold: all values that fit count as one
	ValueToMetric bool
}
