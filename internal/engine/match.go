package engine

import (
	"net/netip"
	"regexp"
	"strings"
)

// A value is one attribute of one request. The ip attribute has an address, or
// text when the client has only a name.
type value struct {
	text     string
	addr     netip.Addr
	present  bool
	unknown  bool // see [Request.SetUnknown]
	unparsed bool // see setPeer
}

// A pattern is one alternative of a condition: a range, or the text around
// its stars.
type pattern struct {
	parts []string
	addrs netip.Prefix
	// segments is set for a path with {name}, which parts treat as a star.
	segments *regexp.Regexp
	// telling is the part by which a table files the pattern.
	telling int
}

func glob(text string) pattern { return pattern{parts: strings.Split(text, "*")} }

func (p *pattern) fits(v *value) bool {
	last := len(p.parts) - 1
	switch last {
	case -1:
		return p.addrs.Contains(v.addr)
	case 0:
		return v.text == p.parts[0]
	}
	rest, ok := strings.CutPrefix(v.text, p.parts[0])
	// Taking each middle part at its first place leaves the most room for the
	// others, so there is never a reason to go back.
	for i := 1; ok && i < last; i++ {
		_, rest, ok = strings.Cut(rest, p.parts[i])
	}
	return ok && strings.HasSuffix(rest, p.parts[last]) && (p.segments == nil || p.segments.MatchString(v.text))
}

// few is how many patterns or matches are tried in turn, without a table.
const few = 4

// A condition holds when its attribute fits any of its patterns.
type condition struct {
	attr     int
	patterns []pattern
	// Long lists, such as thousands of addresses, are looked up.
	table   *table
	buckets [][]*pattern
}

func newCondition(attr int, patterns []pattern) condition {
	c := condition{attr: attr, patterns: patterns}
	if len(patterns) > few {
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
	}
	return c
}

func (c *condition) fits(v *value, scratch *[]int32) bool {
	if c.table == nil {
		for i := range c.patterns {
			if c.patterns[i].fits(v) {
				return true
			}
		}
		return false
	}
	*scratch = c.table.find(v, (*scratch)[:0])
	for _, b := range *scratch {
		for _, p := range c.buckets[b] {
			if p.fits(v) {
				return true
			}
		}
	}
	return false
}

// A matcher is a compiled [Match].
type matcher []condition

func (m matcher) holds(r *Request) bool {
	for i := range m {
		if v := &r.values[m[i].attr]; !v.present || !m[i].fits(v, &r.buckets) {
			return false
		}
	}
	return true
}

// on returns the condition on an attribute, or nil.
func (m matcher) on(attr int) *condition {
	for i := range m {
		if m[i].attr == attr {
			return &m[i]
		}
	}
	return nil
}
