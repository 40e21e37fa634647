// Package match finds the rules whose conditions a request meets, in a time that
// hardly depends on how many rules there are.
//
// A request is a list of values, one for each attribute, and an attribute is known
// by its place in that list.
package match

import (
	"net/netip"
	"regexp"
	"strings"
)

// A Value is one attribute of one request. The ip attribute has an address, or
// text when the client has only a name.
type Value struct {
	Text    string
	Addr    netip.Addr
	Present bool
	// Unknown says that a log's line does not tell whether there was a value.
	Unknown bool
	// Unparsed says that Text may be an address, which nothing has needed yet.
	Unparsed bool
	// IsLimit says that the value is a limit from Go, which has no text.
	IsLimit bool
}

// Scratch is working memory, which saves allocations. The zero value is ready.
type Scratch struct{ buckets []int32 }

// A Pattern is one alternative of a condition: a range of addresses, or text with
// stars.
type Pattern struct {
	// parts is the text around the stars. A range has none.
	parts []string
	addrs netip.Prefix
	// segments is set for a path with {name}, which parts treat as a star.
	segments *regexp.Regexp
	// anchorPart is the part by which a table files the pattern.
	anchorPart int
}

// Glob returns a pattern in which * stands for any run of characters.
func Glob(text string) Pattern { return Pattern{parts: strings.Split(text, "*")} }

// Range returns a pattern that the addresses in a range fit.
func Range(addrs netip.Prefix) Pattern { return Pattern{addrs: addrs} }

// Fits reports whether the value fits the pattern.
func (p *Pattern) Fits(v *Value) bool {
	switch len(p.parts) {
	case 0:
		return p.addrs.Contains(v.Addr)
	case 1:
		return v.Text == p.parts[0]
	}
	last := len(p.parts) - 1
	rest, ok := strings.CutPrefix(v.Text, p.parts[0])
	// Taking each middle part at its first place leaves the most room for the
	// others, so there is never a reason to go back.
	for i := 1; ok && i < last; i++ {
		_, rest, ok = strings.Cut(rest, p.parts[i])
	}
	if !ok || !strings.HasSuffix(rest, p.parts[last]) {
		return false
	}
	return p.segments == nil || p.segments.MatchString(v.Text)
}

// few is how many patterns or matchers are tried in turn, without a table.
const few = 4

// A Condition holds when its attribute fits any of its patterns.
type Condition struct {
	Attr     int
	patterns []Pattern
	// Long lists, such as thousands of addresses, are looked up.
	table   *table
	buckets [][]*Pattern
}

// NewCondition returns a condition, which keeps the list of patterns.
func NewCondition(attr int, patterns []Pattern) Condition {
	c := Condition{Attr: attr, patterns: patterns}
	if len(patterns) <= few {
		return c
	}
	c.table = new(table)
	chooseAnchors(patterns)
	for i := range patterns {
		for _, a := range patterns[i].anchors() {
			b := c.table.bucket(a)
			if int(b) == len(c.buckets) {
				c.buckets = append(c.buckets, nil)
			}
			c.buckets[b] = append(c.buckets[b], &patterns[i])
		}
	}
	return c
}

// Fits reports whether the value fits any of the patterns.
func (c *Condition) Fits(v *Value, scratch *Scratch) bool {
	if c.table != nil {
		return c.lookUp(v, scratch)
	}
	for i := range c.patterns {
		if c.patterns[i].Fits(v) {
			return true
		}
	}
	return false
}

func (c *Condition) lookUp(v *Value, scratch *Scratch) bool {
	scratch.buckets = c.table.find(v, scratch.buckets[:0])
	for _, b := range scratch.buckets {
		for _, p := range c.buckets[b] {
			if p.Fits(v) {
				return true
			}
		}
	}
	return false
}

// A Matcher holds when all its conditions do.
type Matcher []Condition

// Holds reports whether each condition's attribute is present and fits.
func (m Matcher) Holds(values []Value, scratch *Scratch) bool {
	for i := range m {
		v := &values[m[i].Attr]
		if !v.Present || !m[i].Fits(v, scratch) {
			return false
		}
	}
	return true
}

// HoldsBut tells apart a matcher that fails only on one attribute: rest is whether
// the conditions on the others hold, and all whether that one does too.
func (m Matcher) HoldsBut(attr int, values []Value, scratch *Scratch) (rest, all bool) {
	all = true
	for i := range m {
		v := &values[m[i].Attr]
		if v.Present && m[i].Fits(v, scratch) {
			continue
		}
		if m[i].Attr != attr {
			return false, false
		}
		all = false
	}
	return true, all
}

// On returns the condition on an attribute, or nil.
func (m Matcher) On(attr int) *Condition {
	for i := range m {
		if m[i].Attr == attr {
			return &m[i]
		}
	}
	return nil
}
