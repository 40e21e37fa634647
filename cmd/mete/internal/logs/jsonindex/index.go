// Package jsonindex picks a few fields from a line of JSON. One pass notes where
// each value is, and only those that are asked for are decoded.
//
// It also accepts what logs have and JSON has not: unknown escapes, which stay as
// they are, any bytes in strings, malformed numbers, NaN and Inf.
package jsonindex

import (
	"iter"
	"slices"
)

// Kind is the type of a value.
type Kind uint8

// The kinds of value.
const (
	Missing Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

// An Index holds the values of one line at a time. The zero Index is ready to use.
type Index struct {
	line    []byte
	names   []byte // the line, and then those of its names that had escapes, decoded
	decoded []byte // strings that had escapes
	nodes   []node // in the order in which they begin; the first is no value
	// buckets is a hash table of the objects' members: the last node of each chain.
	buckets [256]int32
}

type span struct{ start, end int32 }

type node struct {
	name    span // in names
	value   span // in line
	parent  int32
	chained int32 // the member before it in its bucket, or 0
	kind    Kind
	escaped bool // a string with a backslash
}

// bucketOf is a cheap hash. Collisions cost little, as few names are looked up.
func bucketOf[T string | []byte](parent int32, name T) uint8 {
	if len(name) == 0 {
		return 0
	}
	return uint8(parent) + 31*uint8(len(name)) + 7*name[0] + name[len(name)-1]
}

// Parse returns the value that line is, if it is one. That value and all that
// comes from it hold until the next call.
func (x *Index) Parse(line []byte) (root Value, ok bool) {
	x.line = line
	x.names = slices.Clip(line)
	x.decoded = x.decoded[:0]
	x.nodes = append(x.nodes[:0], node{})
	clear(x.buckets[:])
	end := x.scanValue(skipSpace(line, 0), x.add(0), 0)
	if end == invalid || skipSpace(line, end) < len(line) {
		return Value{index: x}, false
	}
	return Value{index: x, id: 1}, true
}

// A Value is a part of the line, or is [Missing].
type Value struct {
	index *Index
	id    int32
}

func (v Value) node() *node { return &v.index.nodes[v.id] }

// Kind returns the value's type.
func (v Value) Kind() Kind { return v.node().kind }

// Get follows names through objects. Of members with one name, it takes the first.
func (v Value) Get(path ...string) Value {
	for _, name := range path {
		v.id = v.index.member(v.id, name)
	}
	return v
}

func (x *Index) member(parent int32, name string) (found int32) {
	for id := x.buckets[bucketOf(parent, name)]; id != 0; id = x.nodes[id].chained {
		n := &x.nodes[id]
		if n.parent == parent && string(x.names[n.name.start:n.name.end]) == name {
			found = id
		}
	}
	return found
}

// Exists reports whether the path leads to a value.
func (v Value) Exists(path ...string) bool { return v.Get(path...).id != 0 }

// Children yields an array's elements, or the values of an object's members.
func (v Value) Children() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		nodes := v.index.nodes
		end := v.node().value.end
		for id := v.id + 1; int(id) < len(nodes) && nodes[id].value.start < end; id++ {
			if nodes[id].parent == v.id && !yield(Value{index: v.index, id: id}) {
				return
			}
		}
	}
}

// Name returns the name that the value has in its object.
func (v Value) Name() []byte {
	name := v.node().name
	return v.index.names[name.start:name.end:name.end]
}

// Raw returns the value as it is written.
func (v Value) Raw() []byte {
	value := v.node().value
	return v.index.line[value.start:value.end:value.end]
}

// Text returns the meaning of a string, and nil for any other kind.
func (v Value) Text() []byte {
	if v.Kind() != String {
		return nil
	}
	raw := v.Raw()
	text := raw[1 : len(raw)-1]
	if v.node().escaped {
		start := len(v.index.decoded)
		v.index.decoded = appendUnescaped(v.index.decoded, text)
		text = v.index.decoded[start:]
	}
	return slices.Clip(text)
}
