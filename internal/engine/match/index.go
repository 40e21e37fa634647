package match

import "slices"

// An Index narrows a list of matchers to the few that could hold for a request,
// so that a long list costs about as much as a short one. It knows a matcher by
// its place in the list.
//
// Each matcher is filed under its rarest condition. Matchers that still share
// a bucket, as the paths of one tenant do, are filed again by another.
type Index struct {
	unfiled []int32 // candidates for every request that gets this far
	columns []column
}

// A column holds the matchers that are filed under one attribute.
type column struct {
	attr    int
	table   table
	buckets []Index
}

// A matcher with lists on several attributes would be filed once for each
// combination. Allowing only so many filings for each pattern keeps the index in
// proportion to the rules.
const filingsPerPattern = 32

// NewIndex returns the index of a list of matchers.
func NewIndex(matchers []Matcher) Index {
	var root Index
	var lists [][]Pattern
	b := builder{matchers: matchers}
	for i, m := range matchers {
		root.unfiled = append(root.unfiled, int32(i))
		for _, c := range m {
			b.filingsLeft += filingsPerPattern * len(c.patterns)
			lists = append(lists, c.patterns)
		}
	}
	chooseAnchors(lists...)
	b.split(&root, nil)
	return root
}

type builder struct {
	matchers    []Matcher
	filingsLeft int
}

// A place is where a matcher could be filed.
type place struct {
	attr   int
	anchor anchor
}

// split files x's matchers by attributes other than those used.
func (b *builder) split(x *Index, used []int) {
	if len(x.unfiled) <= few || b.filingsLeft <= 0 {
		return
	}
	ids := x.unfiled
	x.unfiled = nil
	crowds := b.countCrowds(ids, used)
	for _, id := range ids {
		if c := rarest(b.matchers[id], used, crowds); c != nil {
			x.file(id, c)
		} else {
			x.unfiled = append(x.unfiled, id)
		}
	}
	for _, col := range x.columns {
		used := append(slices.Clip(used), col.attr)
		for i := range col.buckets {
			b.split(&col.buckets[i], used)
		}
	}
}

// countCrowds returns how many of the matchers could be filed in each place.
func (b *builder) countCrowds(ids []int32, used []int) map[place]int {
	crowds := map[place]int{}
	for _, id := range ids {
		for _, c := range b.matchers[id] {
			if slices.Contains(used, c.Attr) {
				continue
			}
			for a := range c.anchors {
				crowds[place{c.Attr, a}]++
				b.filingsLeft--
			}
		}
	}
	return crowds
}

// rarest returns the condition whose most crowded place is least so, or nil if
// all are used.
func rarest(m Matcher, used []int, crowds map[place]int) *Condition {
	var best *Condition
	least := 0
	for i := range m {
		c := &m[i]
		if slices.Contains(used, c.Attr) {
			continue
		}
		worst := 0
		for a := range c.anchors {
			worst = max(worst, crowds[place{c.Attr, a}])
		}
		if best == nil || worst < least {
			best, least = c, worst
		}
	}
	return best
}

// anchors yields the anchors of all the patterns.
func (c *Condition) anchors(yield func(anchor) bool) {
	for i := range c.patterns {
		for _, a := range c.patterns[i].anchors() {
			if !yield(a) {
				return
			}
		}
	}
}

func (x *Index) file(id int32, c *Condition) {
	col := x.columnOf(c.Attr)
	for a := range c.anchors {
		b := col.table.bucket(a)
		if int(b) == len(col.buckets) {
			col.buckets = append(col.buckets, Index{})
		}
		ids := col.buckets[b].unfiled
		alreadyThere := len(ids) > 0 && ids[len(ids)-1] == id
		if !alreadyThere {
			col.buckets[b].unfiled = append(ids, id)
		}
	}
}

// columnOf returns the attribute's column, adding it if it is new.
func (x *Index) columnOf(attr int) *column {
	for i := range x.columns {
		if x.columns[i].attr == attr {
			return &x.columns[i]
		}
	}
	x.columns = append(x.columns, column{attr: attr})
	return &x.columns[len(x.columns)-1]
}

// Files reports whether a request's candidates can depend on the attribute.
func (x *Index) Files(attr int) bool {
	for _, col := range x.columns {
		if col.attr == attr {
			return true
		}
		for i := range col.buckets {
			if col.buckets[i].Files(attr) {
				return true
			}
		}
	}
	return false
}

// Candidates returns, in order, the matchers that could hold. The list must not
// be changed, and may be in room.
func (x *Index) Candidates(values []Value, scratch *Scratch, room *[]int32) []int32 {
	if len(x.columns) == 0 {
		return x.unfiled
	}
	return x.search(values, scratch, room)
}

func (x *Index) search(values []Value, scratch *Scratch, room *[]int32) []int32 {
	scratch.buckets = scratch.buckets[:0]
	*room = x.collect((*room)[:0], values, scratch)
	slices.Sort(*room)
	return slices.Compact(*room)
}

func (x *Index) collect(ids []int32, values []Value, scratch *Scratch) []int32 {
	ids = append(ids, x.unfiled...)
	for i := range x.columns {
		col := &x.columns[i]
		v := &values[col.attr]
		if !v.Present {
			continue
		}
		start := len(scratch.buckets) // deeper calls stack theirs on top
		scratch.buckets = col.table.find(v, scratch.buckets)
		for _, b := range scratch.buckets[start:] {
			ids = col.buckets[b].collect(ids, values, scratch)
		}
		scratch.buckets = scratch.buckets[:start]
	}
	return ids
}
