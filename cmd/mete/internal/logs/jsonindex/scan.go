package jsonindex

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// Each scan function takes the position at which something begins, and returns
// the position after it, or invalid.
const invalid = -1

const maxDepth = 300

// add appends a node, and returns its id.
func (x *Index) add(parent int32) int32 {
	id := len(x.nodes)
	x.nodes = append(x.nodes, node{})
	x.nodes[id].parent = parent // in place, which is faster than copying a node
	return int32(id)
}

// scanValue fills in the node id.
func (x *Index) scanValue(at int, id int32, depth int) (end int) {
	var kind Kind
	var escaped bool
	switch byteAt(x.line, at) {
	case '"':
		kind = String
		end, escaped = scanString(x.line, at)
	case '{':
		kind = Object
		end = x.scanChildren(at, id, depth, '}')
	case '[':
		kind = Array
		end = x.scanChildren(at, id, depth, ']')
	default:
		end, kind = scanWord(x.line, at)
	}
	n := &x.nodes[id]
	n.value = span{int32(at), int32(end)}
	n.kind = kind
	n.escaped = escaped
	return end
}

// scanChildren reads an object or an array.
func (x *Index) scanChildren(at int, parent int32, depth int, closer byte) int {
	if depth == maxDepth {
		return invalid
	}
	line := x.line
	at = skipSpace(line, at+1)
	if byteAt(line, at) == closer {
		return at + 1
	}
	for {
		id := x.add(parent)
		if closer == '}' {
			at = x.scanName(at, id)
			if at == invalid {
				return invalid
			}
		}
		at = x.scanValue(at, id, depth+1)
		if at == invalid {
			return invalid
		}
		at = skipSpace(line, at)
		switch byteAt(line, at) {
		case ',':
			at = skipSpace(line, at+1)
		case closer:
			return at + 1
		default:
			return invalid
		}
	}
}

// scanName reads up to a member's value, and enters the node id in the hash table.
func (x *Index) scanName(at int, id int32) int {
	line := x.line
	if byteAt(line, at) != '"' {
		return invalid
	}
	end, escaped := scanString(line, at)
	if end == invalid {
		return invalid
	}
	n := &x.nodes[id]
	n.name = span{int32(at + 1), int32(end - 1)}
	if escaped {
		start := len(x.names)
		x.names = appendUnescaped(x.names, line[at+1:end-1])
		n.name = span{int32(start), int32(len(x.names))}
	}
	bucket := &x.buckets[bucketOf(n.parent, x.names[n.name.start:n.name.end])]
	n.chained = *bucket
	*bucket = id

	colon := skipSpace(line, end)
	if byteAt(line, colon) != ':' {
		return invalid
	}
	return skipSpace(line, colon+1)
}

func scanString(line []byte, at int) (end int, escaped bool) {
	at++
	for at < len(line) {
		// Most strings are too short to repay a call of bytes.IndexByte.
		if at+8 <= len(line) {
			marks := quotesAndBackslashes(binary.LittleEndian.Uint64(line[at:]))
			if marks == 0 {
				at += 8
				continue
			}
			at += bits.TrailingZeros64(marks) / 8
		}
		switch line[at] {
		case '"':
			return at + 1, escaped
		case '\\':
			escaped = true
			at++
		}
		at++
	}
	return invalid, false
}

// quotesAndBackslashes returns 0 if eight bytes have neither. Otherwise its lowest
// set bit is in the first that is one. Subtracting 1 sets the top bit of a zero byte.
func quotesAndBackslashes(eight uint64) uint64 {
	const eachByte = 0x0101010101010101
	quotes := eight ^ '"'*eachByte
	backslashes := eight ^ '\\'*eachByte
	return ((quotes - eachByte) | (backslashes - eachByte)) &^ eight & (0x80 * eachByte)
}

var inNumber = func() (set [256]bool) {
	for _, c := range "0123456789+-.eE" {
		set[c] = true
	}
	return set
}()

// scanWord reads a number, true, false or null.
func scanWord(line []byte, at int) (end int, kind Kind) {
	end = at
	for end < len(line) && inNumber[line[end]] {
		end++
	}
	digitsEnd := end
	for isLetter(byteAt(line, end)) {
		end++
	}
	if end == digitsEnd && end > at {
		return end, Number
	}
	switch string(line[at:end]) {
	case "null":
		return end, Null
	case "true", "false":
		return end, Bool
	}
	unsigned := bytes.TrimLeft(line[at:end], "+-")
	if bytes.EqualFold(unsigned, []byte("NaN")) || bytes.EqualFold(unsigned, []byte("Inf")) {
		return end, Number
	}
	return invalid, Missing
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

func skipSpace(line []byte, at int) int {
	for at < len(line) && line[at] <= ' ' && isSpace(line[at]) {
		at++
	}
	return at
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }

// byteAt returns 0 past the end.
func byteAt(line []byte, at int) byte {
	if at >= len(line) {
		return 0
	}
	return line[at]
}
