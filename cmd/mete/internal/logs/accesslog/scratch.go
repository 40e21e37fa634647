package accesslog

import (
	"bytes"
	"encoding/hex"
)

// scratch holds the values of one line that are not in it as they stand, so that
// they need no memory of their own.
type scratch []byte

// concat returns a copy of the parts, end to end.
func (s *scratch) concat(parts ...[]byte) []byte {
	start := len(*s)
	for _, part := range parts {
		*s = append(*s, part...)
	}
	return (*s)[start:]
}

// decodeHex replaces each mark and two hexadecimal digits by their byte.
func (s *scratch) decodeHex(b []byte, mark byte) []byte {
	if bytes.IndexByte(b, mark) < 0 {
		return b
	}
	out := s.concat(b)[:0]
	for i := 0; i < len(b); i++ {
		c := b[i]
		if c == mark && i+2 < len(b) {
			var decoded [1]byte
			if _, err := hex.Decode(decoded[:], b[i+1:i+3]); err == nil {
				c = decoded[0]
				i += 2
			}
		}
		out = append(out, c)
	}
	return out
}
