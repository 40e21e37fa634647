package envoy

import (
	"slices"
	"unsafe"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// A message is in protobuf's wire format. Its bytes are never changed once read.
//
// Requests are read here and not by the generated code, which fails on a string
// that is not UTF-8. Envoy copies header bytes into strings, and admits on an
// error, so any client could lift its limits with one such byte.
type message []byte

// codec is protobuf's, but leaves a message as it is.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if m, ok := v.(message); ok {
		return mem.BufferSlice{mem.SliceBuffer(m)}, nil
	}
	return c.CodecV2.Marshal(v)
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if m, ok := v.(*message); ok {
		*m = data.Materialize()
		return nil
	}
	return c.CodecV2.Unmarshal(data, v)
}

func (m message) text() string { return unsafe.String(unsafe.SliceData(m), len(m)) }

// A tag is a field's number and wire type.
type tag uint64

const (
	number = tag(protowire.VarintType)
	nested = tag(protowire.BytesType)
)

// A field has a number or a message, as its tag says.
type field struct {
	number  uint64
	message message
}

// A reader remembers whether any message that it read was malformed.
type reader struct{ bad bool }

// fields yields the fields of m, until this or any other message proves malformed.
func (r *reader) fields(m message) func(yield func(tag, field) bool) {
	return func(yield func(tag, field) bool) {
		for len(m) > 0 {
			id, kind, tagSize := protowire.ConsumeTag(m)
			if tagSize < 0 { // protowire gives an error as a negative size
				r.bad = true
				return
			}
			m = m[tagSize:]
			var f field
			var size int
			switch kind {
			case protowire.VarintType:
				f.number, size = protowire.ConsumeVarint(m)
			case protowire.BytesType:
				f.message, size = protowire.ConsumeBytes(m)
			default:
				size = protowire.ConsumeFieldValue(id, kind, m)
			}
			if size < 0 {
				r.bad = true
			}
			if r.bad {
				return
			}
			m = m[size:]
			if !yield(tag(protowire.EncodeTag(id, kind)), f) {
				return
			}
		}
	}
}

// The methods below append a field, whose tag is one byte.

func (m message) number(t tag, n int64) message {
	return protowire.AppendVarint(append(m, byte(t)), uint64(n))
}

func (m message) string(t tag, s string) message {
	return protowire.AppendString(append(m, byte(t)), s)
}

// nest appends a message, which fields writes in place after one byte for its
// length. A longer length is then inserted.
func (m message) nest(t tag, fields func(message) message) message {
	start := len(m) + 2
	m = fields(append(m, byte(t), 0)) // most lengths take one byte
	length := protowire.AppendVarint(make([]byte, 0, 10), uint64(len(m)-start))
	m[start-1] = length[0]
	return slices.Insert(m, start, length[1:]...)
}
