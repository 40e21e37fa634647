// Package safeyaml bounds the memory that a YAML text can take, and explains its syntax errors.
package safeyaml

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v4"
)

const (
	// MaxSize is the largest text, in bytes.
	MaxSize = 16 << 20
	// MaxMarks bounds the number of values, each of which takes some 300 bytes to
	// parse however short it is.
	MaxMarks = 1_000_000
)

// CountMarks counts the marks that can start a value, since the YAML library
// cannot be stopped partway through a tree.
func CountMarks(data []byte) int {
	marks := 0
	for i, c := range data {
		switch c {
		case ',', '[', '{':
			marks++
		case ':', '-', '?':
			// A space or a line's end, in any encoding.
			standsAlone := i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~'
			if standsAlone {
				marks++
			}
		}
	}
	return marks
}

// The errors of [Aliases.Resolve].
var (
	ErrCycle     = errors.New("an alias is inside the value that it names; write the value out")
	ErrExpansion = fmt.Errorf("aliases expand to more than %d MiB or a million values; use fewer of them", MaxSize>>20)
)

// Aliases measures what documents would grow by if their aliases were written
// out. It visits each node once, so a bomb costs no more than its text.
type Aliases struct {
	sizes map[*yaml.Node]int // of the anchored nodes that have ended
	added int                // by all documents so far
	last  *yaml.Node         // the latest alias
}

// Resolve replaces each alias with the node that it names. With an error, it
// returns the alias at fault.
func (a *Aliases) Resolve(root *yaml.Node) (*yaml.Node, error) {
	a.sizes = map[*yaml.Node]int{}
	if _, err := a.resolve(root); err != nil {
		return a.last, err
	}
	return nil, nil
}

func (a *Aliases) resolve(n *yaml.Node) (size int, err error) {
	const leastSize = MaxSize / MaxMarks // so that aliases add no more values than a file can have
	size = leastSize + len(n.Value)
	for i, child := range n.Content {
		if child.Kind != yaml.AliasNode {
			childSize, err := a.resolve(child)
			if err != nil {
				return 0, err
			}
			size += childSize
			continue
		}
		a.last = child
		childSize, ended := a.sizes[child.Alias]
		if !ended {
			return 0, ErrCycle
		}
		size += childSize
		a.added += childSize
		if a.added > MaxSize {
			return 0, ErrExpansion
		}
		n.Content[i] = child.Alias
	}
	if n.Anchor != "" {
		a.sizes[n] = size
	}
	return size, nil
}
