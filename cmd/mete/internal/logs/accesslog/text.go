package accesslog

import (
	"bytes"
	"encoding/hex"
	"strings"
)

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func onlyDigits(b []byte) bool { return len(bytes.Trim(b, "0123456789")) == 0 }

// orNothing drops the dash that stands for an absent value.
func orNothing(b []byte) []byte {
	if string(b) == "-" {
		return nil
	}
	return b
}

// word cuts b at its first space.
func word(b []byte) (first, rest []byte) {
	first, rest, _ = bytes.Cut(b, []byte(" "))
	return first, rest
}

// quoted cuts a field in quotes from the start of b.
func quoted(b []byte) (value, rest []byte, ok bool) {
	b, ok = bytes.CutPrefix(b, []byte(`"`))
	end := closingQuote(b)
	if !ok || end < 0 {
		return nil, nil, false
	}
	return b[:end], bytes.TrimPrefix(b[end+1:], []byte(" ")), true
}

// closingQuote returns the index of the first quote that is not escaped, or -1.
func closingQuote(b []byte) int {
	for i := 0; ; i++ {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return -1
		}
		i += n
		if backslashes := i - len(bytes.TrimRight(b[:i], `\`)); backslashes%2 == 0 {
			return i
		}
	}
}

// unescape undoes Apache's and nginx's escapes: \xHH, \", \\, \n and the like.
func unescape(b []byte) []byte {
	if bytes.IndexByte(b, '\\') < 0 {
		return b
	}
	out := make([]byte, 0, len(b))
	for len(b) > 0 {
		c, length := firstByte(b)
		out = append(out, c)
		b = b[length:]
	}
	return out
}

// firstByte decodes the escape at the start of b, or else returns its first byte.
func firstByte(b []byte) (c byte, length int) {
	if b[0] != '\\' || len(b) < 2 {
		return b[0], 1
	}
	const letters = `"\bnrtv`
	const meanings = "\"\\\b\n\r\t\v"
	if i := strings.IndexByte(letters, b[1]); i >= 0 {
		return meanings[i], 2
	}
	if b[1] == 'x' && len(b) >= 4 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], b[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	return b[0], 1
}
