package match

import "strings"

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
			*n = trie{label: n.label[:common], edges: tail.label[:1], children: []trie{tail}, bucket: noBucket}
		}
		s = s[common:]
		if s == "" {
			n.bucket = bucket
			return
		}
		i := strings.IndexByte(n.edges, s[0])
		if i < 0 {
			n.edges += s[:1]
			n.children = append(n.children, trie{label: s, bucket: bucket})
			return
		}
		n = &n.children[i]
	}
}

type direction uint8

const (
	forwards direction = iota
	backwards
)

// find appends the buckets of all prefixes of s, or of s read backwards.
func (n *trie) find(s string, way direction, found []int32) []int32 {
	at, step := 0, 1
	if way == backwards {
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
		left -= len(n.label)
		if left == 0 {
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
