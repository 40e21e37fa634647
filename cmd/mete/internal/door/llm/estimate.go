package llm

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	bytesPerToken    = 4
	attachmentTokens = 1000
)

func tokensIn(textBytes int64) int64 { return (textBytes + bytesPerToken - 1) / bytesPerToken }

// unquotedLen returns the length of the text in a valid JSON string, without making a copy of it.
func unquotedLen(quoted []byte) int64 {
	rest := quoted[1 : len(quoted)-1]
	var n int64
	for {
		i := bytes.IndexByte(rest, '\\')
		if i < 0 {
			return n + int64(len(rest))
		}
		size := escapeSize(rest[i+1])
		n += int64(i) + unescapedLen(rest[i:i+size])
		rest = rest[i+size:]
	}
}

// escapeSize returns the length of the escape that has this letter after its backslash.
func escapeSize(letter byte) int {
	if letter == 'u' {
		return len(`\u0000`)
	}
	return len(`\n`)
}

// unescapedLen returns how many bytes of UTF-8 an escape stands for.
func unescapedLen(escape []byte) int64 {
	if escape[1] != 'u' {
		return 1
	}
	code, err := strconv.ParseUint(string(escape[2:]), 16, 16)
	if err != nil {
		return int64(len(escape))
	}
	if utf16.IsSurrogate(rune(code)) {
		return utf8.UTFMax / 2
	}
	return int64(utf8.RuneLen(rune(code)))
}
