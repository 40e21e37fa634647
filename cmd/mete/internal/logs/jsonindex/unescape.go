package jsonindex

import (
	"encoding/hex"
	"unicode/utf16"
	"unicode/utf8"
)

// meanings holds what each letter stands for after a backslash.
var meanings = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// appendUnescaped decodes the inside of a string. An escape that means nothing stays.
func appendUnescaped(out, text []byte) []byte {
	for at := 0; at < len(text); at++ {
		c := text[at]
		if c != '\\' {
			out = append(out, c)
			continue
		}
		if meaning := meanings[byteAt(text, at+1)]; meaning != 0 {
			out = append(out, meaning)
			at++
			continue
		}
		r, length := firstRune(text[at:])
		out = utf8.AppendRune(out, r)
		at += length - 1
	}
	return out
}

const unitLength = len(`\u0000`)

// firstRune decodes \uXXXX, or a surrogate pair of them, or else returns the backslash.
func firstRune(text []byte) (r rune, length int) {
	first, ok := firstUnit(text)
	if !ok {
		return '\\', 1
	}
	if !utf16.IsSurrogate(first) {
		return first, unitLength
	}
	second, _ := firstUnit(text[unitLength:])
	r = utf16.DecodeRune(first, second)
	if r == utf8.RuneError {
		return '\\', 1
	}
	return r, 2 * unitLength
}

func firstUnit(text []byte) (unit rune, ok bool) {
	if len(text) < unitLength || string(text[:2]) != `\u` {
		return 0, false
	}
	var pair [2]byte
	_, err := hex.Decode(pair[:], text[2:unitLength])
	if err != nil {
		return 0, false
	}
	return rune(pair[0])<<8 | rune(pair[1]), true
}
