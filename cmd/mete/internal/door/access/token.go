// Package access decides who may call a port: whoever has its token or, where
// it has none, any program on this machine but a web page.
package access

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"strings"
	"unicode"
)

// A Token is a shared secret. Printing it shows only pointers, and comparing
// takes no longer for a closer guess. The zero Token is unset, and matches
// nothing.
type Token struct {
	digest   *[sha256.Size]byte
	controls bool
	text     *string
	refusals *refusals // nil unless it is Logged
}

// UnmarshalText drops the white space and byte order mark that a secret's file
// may add. What is then empty is no token. It never fails, since flag parsers
// quote the values that do.
func (t *Token) UnmarshalText(text []byte) error {
	*t = Token{}
	if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))); len(text) > 0 {
		*t = Token{
			digest:   new(sha256.Sum256(text)),
			controls: bytes.ContainsFunc(text, unicode.IsControl),
			text:     new(string(text)),
		}
	}
	return nil
}

// IsSet reports whether there is a token.
func (t Token) IsSet() bool { return t.digest != nil }

// Reveal returns the token's text, to derive a key from, or "" if it is unset.
func (t Token) Reveal() string {
	if t.text == nil {
		return ""
	}
	return *t.text
}

// IsSendable reports whether a header can carry the token.
func (t Token) IsSendable() bool { return !t.controls }

// Matches reports, in constant time, whether secret is the token.
func (t Token) Matches(secret string) bool {
	digest := sha256.Sum256([]byte(secret))
	return t.IsSet() && subtle.ConstantTimeCompare(digest[:], t.digest[:]) == 1
}

// MatchesBearer is Matches for the value of an Authorization header.
func (t Token) MatchesBearer(authorization string) bool {
	scheme, secret, _ := strings.Cut(authorization, " ")
	return strings.EqualFold(scheme, "Bearer") && t.Matches(strings.TrimLeft(secret, " "))
}
