package engine

import "slices"

// An index narrows a list of matchers to the few that could hold for a
// request, so that a long list costs about as much as a short one.
//
// Each matcher is filed under its rarest condition. Matchers that still share
// a bucket, as the paths of one tenant do, are filed again by another.
type index struct {
	always  []int32
	columns []column
}

// A column holds the matchers that are filed under one attribute.
type column struct {
	attr    int
	table   table
	buckets []index
}

func newIndex(matchers []matcher) index {
	// A matcher with lists on several attributes would be filed once for each
	// combination. The budget keeps the index in proportion to the rules.
	var all index
	var lists [][]pattern
	budget := 0
	for i, m := range matchers {
		all.always = append(all.always, int32(i))
		for _, c := range m {
			budget += 32 * len(c.patterns)
			lists = append(lists, c.patterns)
		}
	}
	chooseAnchors(lists...)
	all.split(matchers, nil, &budget)
	return all
}

// split files the matchers of always by attributes other than those used.
func (x *index) split(matchers []matcher, used []int, budget *int) {
	if len(x.always) <= few || *budget <= 0 {
		return
	}
	type place struct {
		attr int
		anchor
	}
	crowd := map[place]int{}
	for _, id := range x.always {
		for _, c := range matchers[id] {
			if !slices.Contains(used, c.attr) {
				for a := range c.anchors {
					crowd[place{c.attr, a}]++
					*budget--
				}
			}
		}
	}
	ids := x.always
	x.always = nil
	for _, id := range ids {
		var rarest *condition
		least := 0
		for i := range matchers[id] {
			c, worst := &matchers[id][i], 0
			if slices.Contains(used, c.attr) {
				continue
			}
			for a := range c.anchors {
				worst = max(worst, crowd[place{c.attr, a}])
			}
			if rarest == nil || worst < least {
				rarest, least = c, worst
			}
		}
		if rarest == nil {
			x.always = append(x.always, id)
		} else {
			x.file(id, rarest)
		}
	}
	for _, col := range x.columns {
		used := append(slices.Clip(used), col.attr)
		for b := range col.buckets {
			col.buckets[b].split(matchers, used, budget)
		}
	}
}

// anchors yields the anchors of all the patterns.
func (c *condition) anchors(yield func(anchor) bool) {
	for i := range c.patterns {
		for _, a := range c.patterns[i].anchors() {
			if !yield(a) {
				return
			}
		}
	}
}

func (x *index) file(id int32, c *condition) {
	i := slices.IndexFunc(x.columns, func(col column) bool { return col.attr == c.attr })
	if i < 0 {
		i, x.columns = len(x.columns), append(x.columns, column{attr: c.attr})
	}
	col := &x.columns[i]
	for a := range c.anchors {
		b := col.table.bucket(a)
		if int(b) == len(col.buckets) {
			col.buckets = append(col.buckets, index{})
		}
		if ids := col.buckets[b].always; len(ids) == 0 || ids[len(ids)-1] != id {
			col.buckets[b].always = append(ids, id)
		}
	}
}

// candidates returns, in order, the matchers that could hold. It may use buf.
func (x *index) candidates(r *Request, buf *[]int32) []int32 {
	if len(x.columns) == 0 {
		return x.always
	}
	r.buckets = r.buckets[:0]
	*buf = x.collect(r, (*buf)[:0])
	slices.Sort(*buf)
	return slices.Compact(*buf)
}

func (x *index) collect(r *Request, ids []int32) []int32 {
	ids = append(ids, x.always...)
	for i := range x.columns {
		col := &x.columns[i]
		if v := &r.values[col.attr]; v.present {
			start := len(r.buckets) // deeper calls stack theirs on top
			r.buckets = col.table.find(v, r.buckets)
			for _, b := range r.buckets[start:] {
				ids = col.buckets[b].collect(r, ids)
			}
			r.buckets = r.buckets[:start]
		}
	}
	return ids
}
