package match

import (
	"math"
	"net/netip"
	"slices"
)

// An anchor is something that every value that fits a pattern has, and that a
// table can look up.
type anchor struct {
	kind anchorKind
	text string
}

type anchorKind uint8

const (
	exact anchorKind = iota
	prefix
	suffix // text is reversed
	infix
	within // text is the leading digits of an address
)

// anchors returns anchors of which a value that fits has at least one.
func (p *Pattern) anchors() []anchor {
	last := len(p.parts) - 1
	switch {
	case last < 0:
		return rangeAnchors(p.addrs)
	case last == 0:
		return []anchor{{exact, p.parts[0]}}
	case p.anchorPart == 0:
		return []anchor{{prefix, p.parts[0]}}
	case p.anchorPart < last:
		return []anchor{{infix, p.parts[p.anchorPart]}}
	}
	reversed := []byte(p.parts[last])
	slices.Reverse(reversed)
	return []anchor{{suffix, string(reversed)}}
}

// chooseAnchors has each pattern filed by the part that the fewest others
// share: /v1/*/orders/* by "/orders/", if all begin with /v1/. The ends win a
// tie, as they are quicker to look up.
func chooseAnchors(lists ...[]Pattern) {
	crowd := map[string]int{}
	for _, patterns := range lists {
		for _, p := range patterns {
			for _, part := range p.parts {
				crowd[part]++
			}
		}
	}
	crowd[""] = math.MaxInt
	for _, patterns := range lists {
		for i := range patterns {
			p := &patterns[i]
			p.anchorPart = 0
			for j := len(p.parts) - 1; j > 0; j-- {
				if crowd[p.parts[j]] < crowd[p.parts[p.anchorPart]] {
					p.anchorPart = j
				}
			}
		}
	}
}

// rangeAnchors spells a range as digit prefixes. One that ends inside a digit
// takes a prefix for each value of that digit.
func rangeAnchors(p netip.Prefix) []anchor {
	n := max((p.Bits()+3)/4, 1)
	digits := appendDigits(nil, p.Addr())[:n]
	anchors := make([]anchor, 1<<(4*n-p.Bits()))
	for i := range anchors {
		anchors[i] = anchor{within, string(digits)}
		digits[n-1]++
	}
	return anchors
}

// appendDigits appends a byte for each four bits. IPv4 has digits of its own,
// so that the families stay apart.
func appendDigits(b []byte, addr netip.Addr) []byte {
	all := addr.As16()
	octets, family := all[:], byte(0)
	if addr.Is4() {
		octets, family = all[12:], 16
	}
	for _, o := range octets {
		b = append(b, family|o>>4, family|o&15)
	}
	return b
}

// A table numbers anchors from 0, and finds those of a value in a time that
// does not depend on how many there are.
type table struct {
	buckets map[anchor]int32
	exact   map[string]int32
	tries   [within + 1]*trie
}

// bucket returns the anchor's number, adding it if it is new.
func (t *table) bucket(a anchor) int32 {
	b, ok := t.buckets[a]
	if ok {
		return b
	}
	if t.buckets == nil {
		t.buckets = map[anchor]int32{}
		t.exact = map[string]int32{}
	}
	b = int32(len(t.buckets))
	t.buckets[a] = b
	if a.kind == exact {
		t.exact[a.text] = b
		return b
	}
	if t.tries[a.kind] == nil {
		t.tries[a.kind] = &trie{bucket: noBucket}
	}
	t.tries[a.kind].add(a.text, b)
	return b
}

// find appends the numbers of the anchors that v has.
func (t *table) find(v *Value, found []int32) []int32 {
	if b, ok := t.exact[v.Text]; ok {
		found = append(found, b)
	}
	found = t.tries[prefix].find(v.Text, forwards, found)
	found = t.tries[suffix].find(v.Text, backwards, found)
	if t.tries[infix] != nil {
		found = t.findInfixes(v.Text, found)
	}
	if t.tries[within] != nil && v.Addr.IsValid() {
		digits := appendDigits(make([]byte, 0, 32), v.Addr)
		found = t.tries[within].find(string(digits), forwards, found)
	}
	return found
}

func (t *table) findInfixes(text string, found []int32) []int32 {
	start := len(found)
	for i := range len(text) {
		before := len(found)
		found = t.tries[infix].find(text[i:], forwards, found)
		if len(found) > before { // text that repeats must not repeat the work
			slices.Sort(found[start:])
			distinct := slices.Compact(found[start:])
			found = found[:start+len(distinct)]
		}
	}
	return found
}
