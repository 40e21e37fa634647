package engine

import (
	"math"
	"net/netip"
	"slices"
	"strings"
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
func (p *pattern) anchors() []anchor {
	last := len(p.parts) - 1
	switch {
	case last < 0:
		return rangeAnchors(p.addrs)
	case last == 0:
		return []anchor{{exact, p.parts[0]}}
	case p.telling == 0:
		return []anchor{{prefix, p.parts[0]}}
	case p.telling < last:
		return []anchor{{infix, p.parts[p.telling]}}
	}
	reversed := []byte(p.parts[last])
	slices.Reverse(reversed)
	return []anchor{{suffix, string(reversed)}}
}

// chooseAnchors has each pattern filed by the part that the fewest others
// share: /v1/*/orders/* by "/orders/", if all begin with /v1/. The ends win a
// tie, as they are quicker to look up.
func chooseAnchors(lists ...[]pattern) {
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
			p.telling = 0
			for j := len(p.parts) - 1; j > 0; j-- {
				if crowd[p.parts[j]] < crowd[p.parts[p.telling]] {
					p.telling = j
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
		t.buckets, t.exact = map[anchor]int32{}, map[string]int32{}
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
func (t *table) find(v *value, found []int32) []int32 {
	if b, ok := t.exact[v.text]; ok {
		found = append(found, b)
	}
	found = t.tries[prefix].find(v.text, false, found)
	found = t.tries[suffix].find(v.text, true, found)
	if root := t.tries[infix]; root != nil {
		start := len(found)
		for i := range len(v.text) {
			n := len(found)
			if found = root.find(v.text[i:], false, found); len(found) > n {
				slices.Sort(found[start:]) // text that repeats must not repeat the work
				found = found[:start+len(slices.Compact(found[start:]))]
			}
		}
	}
	if t.tries[within] != nil && v.addr.IsValid() {
		found = t.tries[within].find(string(appendDigits(make([]byte, 0, 32), v.addr)), false, found)
	}
	return found
}

const noBucket = -1

// A trie is a radix tree of prefixes.
type trie struct {
	label    string
	edges    string // the first byte of each child's label
	children []trie
	bucket   int32
}

func (n *trie) add(s string, bucket int32) {
	for {
		common := 0
		for common < min(len(s), len(n.label)) && s[common] == n.label[common] {
			common++
		}
		if common < len(n.label) {
			tail := *n
			tail.label = n.label[common:]
			*n = trie{n.label[:common], tail.label[:1], []trie{tail}, noBucket}
		}
		if s = s[common:]; s == "" {
			n.bucket = bucket
			return
		}
		i := strings.IndexByte(n.edges, s[0])
		if i < 0 {
			n.edges, n.children = n.edges+s[:1], append(n.children, trie{label: s, bucket: bucket})
			return
		}
		n = &n.children[i]
	}
}

// find appends the buckets of all prefixes of s, or of s read backwards.
func (n *trie) find(s string, backwards bool, found []int32) []int32 {
	at, step := 0, 1
	if backwards {
		at, step = len(s)-1, -1
	}
	for left := len(s); n != nil && len(n.label) <= left; {
		for i := range len(n.label) {
			if s[at] != n.label[i] {
				return found
			}
			at += step
		}
		if n.bucket != noBucket {
			found = append(found, n.bucket)
		}
		if left -= len(n.label); left == 0 {
			break
		}
		i := strings.IndexByte(n.edges, s[at])
		if i < 0 {
			break
		}
		n = &n.children[i]
	}
	return found
}
