package stats

import "github.com/mete/mete/cmd/mete/internal/ratelimit/tree"

// usualName is the bytes of a name that can be built without allocating.
const usualName = 256

// A leafCounters has the counters of a leaf's name as it is written.
type leafCounters struct {
	leaf *tree.Leaf
	*Counters
}

// Load finds the counters of a tree's leaves, so that calls need not. A name keeps
// its counts from tree to tree, and after it goes: a series may be a sum of several.
func (s *Stats) Load(t *tree.Tree) {
	leaves := make([]leafCounters, len(t.Leaves()))
	for i, leaf := range t.Leaves() {
		leaves[i] = leafCounters{leaf, s.named(leaf)}
	}
	s.leaves.Store(&leaves)
}

// named returns the counters of a leaf's name with no request's values in it.
func (s *Stats) named(leaf *tree.Leaf) *Counters {
	return s.limits.configured(string(leaf.AppendStat(nil, nil, s.flatDots)))
}

// Leaf returns the counters of a descriptor that ended at a leaf. Entries may be nil
// unless leaf.StatVaries. A name that has no room is counted under the leaf's own.
func (s *Stats) Leaf(leaf *tree.Leaf, entries []tree.Entry) *Counters {
	if leaf.StatVaries {
		found := s.limits.requested(leaf.AppendStat(make([]byte, 0, usualName), entries, s.flatDots))
		if found != nil {
			return found
		}
	}
	leaves := *s.leaves.Load()
	if leaf.Index < len(leaves) && leaves[leaf.Index].leaf == leaf {
		return leaves[leaf.Index].Counters
	}
	return s.named(leaf) // the call overlaps a load
}

// Override returns the counters of a descriptor that brings its own limit, in a known domain.
func (s *Stats) Override(domain string, entries []tree.Entry) *Counters {
	found := s.limits.requested(tree.AppendOverrideStat(make([]byte, 0, usualName), domain, entries, s.flatDots))
	if found == nil {
		return s.limits.otherLimits
	}
	return found
}

// UnknownDomain counts descriptors of a domain that no config has.
func (s *Stats) UnknownDomain(domain string, descriptors int) {
	found := s.limits.requested([]byte(domain))
	if found == nil {
		found = s.limits.otherDomains
	}
	found.add(domainNotFound, uint64(descriptors))
}
