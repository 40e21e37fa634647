// Package wire reads and writes the messages of Envoy's rate limit service, as bytes.
package wire

import (
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Message is in protobuf's wire format. Its bytes are never changed once read.
//
// Requests are read here and not by the generated code, which fails on a string
// that is not UTF-8. Envoy copies header bytes into strings, and admits on an
// error, so any client could lift its limits with one such byte.
type Message []byte

// Text returns the bytes as a string, without a copy.
func (m Message) Text() string { return unsafe.String(unsafe.SliceData(m), len(m)) }

// A Tag is a field's number and wire type.
type Tag uint64

const (
	number = Tag(protowire.VarintType)
	nested = Tag(protowire.BytesType)
)

// A Field has a number or a message, as its tag says.
type Field struct {
	Number  uint64
	Message Message
}

// A Reader remembers whether any message that it read was malformed.
type Reader struct{ Bad bool }

// Fields yields the fields of m, until this or any other message proves malformed.
func (r *Reader) Fields(m Message) func(yield func(Tag, Field) bool) {
	return func(yield func(Tag, Field) bool) {
		for len(m) > 0 {
			id, kind, tagSize := protowire.ConsumeTag(m)
			if tagSize < 0 { // protowire gives an error as a negative size
				r.Bad = true
				return
			}
			m = m[tagSize:]
			var f Field
			var size int
			switch kind {
			case protowire.VarintType:
				f.Number, size = protowire.ConsumeVarint(m)
			case protowire.BytesType:
				f.Message, size = protowire.ConsumeBytes(m)
			default:
				size = protowire.ConsumeFieldValue(id, kind, m)
			}
			if size < 0 {
				r.Bad = true
			}
			if r.Bad {
				return
			}
			m = m[size:]
			if !yield(Tag(protowire.EncodeTag(id, kind)), f) {
				return
			}
		}
	}
}

// Number appends a number. Like the methods below, it is for a tag of one byte.
func (m Message) Number(t Tag, n int64) Message {
	return protowire.AppendVarint(append(m, byte(t)), uint64(n))
}

// String appends a string.
func (m Message) String(t Tag, s string) Message {
	return protowire.AppendString(append(m, byte(t)), s)
}

// Nest appends a message, which fields writes in place after one byte for its
// length. A longer length is then inserted.
func (m Message) Nest(t Tag, fields func(Message) Message) Message {
	start := len(m) + 2
	m = fields(append(m, byte(t), 0)) // most lengths take one byte
	length := protowire.AppendVarint(make([]byte, 0, 10), uint64(len(m)-start))
	m[start-1] = length[0]
	return slices.Insert(m, start, length[1:]...)
}
