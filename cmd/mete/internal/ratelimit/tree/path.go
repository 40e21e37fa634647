package tree

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// MaxPath is the most bytes in a Leaf's Path. It leaves 16 of a rule name's 128 for a suffix.
const MaxPath = 112

// DomainPath gives the start of every Path in a domain.
func DomainPath(domain string) string { return shorten(escape(domain, ":")) + ":" }

// childPath adds one node to the path above it.
func childPath(above string, depth int, n *Node) string {
	step := escape(n.Key, "=,")
	if n.Value != "" {
		step += "=" + escape(n.Value, ",")
	}
	if depth > 0 {
		step = "," + step
	}
	return shorten(above + step)
}

// escape writes as %XX the separators, the marks of escape and shorten, and all that is not visible ASCII.
func escape(text, separators string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		visible := c > ' ' && c <= '~'
		reserved := c == '%' || c == '~' || strings.IndexByte(separators, c) >= 0
		if visible && !reserved {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String()
}

// shorten replaces the middle of a long path with a digest of the whole.
// The end gets more room, since siblings differ there.
func shorten(path string) string {
	if len(path) <= MaxPath {
		return path
	}
	const kept = 32
	sum := sha256.Sum256([]byte(path))
	head := fmt.Sprintf("%s~%x~", path[:kept], sum[:8])
	return head + path[len(path)-(MaxPath-len(head)):]
}
