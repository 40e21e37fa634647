// Package keytext writes the values of a key as one text, for a record's label.
// Stores keep that text, so its form must never change.
//
// Values are joined by the byte 0x1f. Within a value, 0x1f and 0x1e have 0x1e put
// before them. A key whose text would be empty is 0x1e alone.
package keytext

import "strings"

const (
	separator = 0x1f
	escape    = 0x1e
	empty     = "\x1e"
)

// IsOwn reports whether a key of this one value has it as its text.
func IsOwn(value string) bool { return value != "" && !needsEscapes(value) }

func needsEscapes(value string) bool {
	for i := range len(value) {
		if isSpecial(value[i]) {
			return true
		}
	}
	return false
}

func isSpecial(c byte) bool { return c == separator || c == escape }

// Append appends the text of a key, which is never empty.
func Append(b []byte, values []string) []byte {
	start := len(b)
	for i, value := range values {
		if i > 0 {
			b = append(b, separator)
		}
		b = appendValue(b, value)
	}
	if len(b) == start {
		return append(b, empty...)
	}
	return b
}

func appendValue(b []byte, value string) []byte {
	if !needsEscapes(value) {
		return append(b, value...)
	}
	for i := range len(value) {
		if isSpecial(value[i]) {
			b = append(b, escape)
		}
		b = append(b, value[i])
	}
	return b
}

// Split is the reverse of [Append]. A key of no values comes back as one that is empty.
func Split(text string) []string {
	if strings.IndexByte(text, escape) < 0 {
		return strings.Split(text, string(rune(separator)))
	}
	var values []string
	var value []byte
	escaped := false
	for _, c := range []byte(text) {
		switch {
		case escaped || !isSpecial(c):
			value = append(value, c)
			escaped = false
		case c == escape:
			escaped = true
		default:
			values = append(values, string(value))
			value = value[:0]
		}
	}
	return append(values, string(value))
}
