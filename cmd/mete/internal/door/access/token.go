// Package access decides who may call a port: whoever has its token or a
// certificate that it asks for or, where it has neither, any program on this
// machine but a web page.
package access

import (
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
	text     *string
	refusals *refusals // nil unless it is Logged
}

// NewToken drops the white space and byte order mark that a secret's file may
// add. What is then empty is no token.
func NewToken(text string) Token {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	if text == "" {
		return Token{}
	}
	return Token{digest: new(sha256.Sum256([]byte(text))), text: &text}
}

// UnmarshalText is [NewToken] for a flag. It never fails, since flag parsers
// quote the values that do.
func (t *Token) UnmarshalText(text []byte) error {
	*t = NewToken(string(text))
	return nil
}

// IsSet reports whether there is a token.
func (t Token) IsSet() bool { return t.digest != nil }

// Reveal returns the token's text, to send it or derive a key, or "" if it is unset.
func (t Token) Reveal() string {
	if t.text == nil {
		return ""
	}
	return *t.text
}

// IsSendable reports whether a header can carry the token.
func (t Token) IsSendable() bool { return !strings.ContainsFunc(t.Reveal(), unicode.IsControl) }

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
