package clean

import (
	"encoding/base64"
	"strings"
)

// schemes has the usual spelling of those that are not a capitalised word, and
// of the commonest.
var schemes = []string{"Bearer", "Basic", "ApiKey", "Api-Key", "AWS4-HMAC-SHA256", "DPoP", "JWT", "OAuth", "SSWS"}

// Credentials gives an Authorization value one form. Servers ignore the case of
// its scheme, and how much space follows that.
func Credentials(value string) string {
	scheme, secret, ok := cutScheme(value)
	if !ok {
		return value
	}
	usual := usualSpelling(scheme)
	if usual == "Basic" {
		secret = padded(secret)
	}
	unchanged := usual == scheme && value[len(scheme)] == ' ' && value[len(scheme)+1:] == secret
	if unchanged {
		return value
	}
	return usual + " " + secret
}

// Bearer is [Credentials] for a value that is known to be such only by its scheme.
func Bearer(value string) string {
	const scheme = "bearer"
	if len(value) > len(scheme) && value[len(scheme)] <= ' ' && strings.EqualFold(value[:len(scheme)], scheme) {
		return Credentials(value)
	}
	return value
}

func cutScheme(value string) (scheme, secret string, ok bool) {
	for i, c := range []byte(value) {
		if c == ' ' || c == '\t' {
			return value[:i], strings.TrimSpace(value[i:]), i > 0
		}
	}
	return "", "", false
}

func usualSpelling(scheme string) string {
	for _, usual := range schemes {
		if strings.EqualFold(scheme, usual) {
			return usual
		}
	}
	return strings.ToUpper(scheme[:1]) + strings.ToLower(scheme[1:])
}

// padded writes base64 strictly. Decoders forgive its padding and its spare bits.
func padded(encoded string) string {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return encoded
	}
	return base64.StdEncoding.EncodeToString(decoded)
}

// AppendParameter appends each value that a server may find for a parameter in
// a query. Some servers split at semicolons too, and most forgive a bad escape.
func AppendParameter(values []string, query, name string) []string {
	for pair := range strings.SplitSeq(query, "&") {
		values = appendPair(values, pair, name)
		if !strings.Contains(pair, ";") {
			continue
		}
		for part := range strings.SplitSeq(pair, ";") {
			values = appendPair(values, part, name)
		}
	}
	return values
}

func appendPair(values []string, pair, name string) []string {
	key, value, _ := strings.Cut(pair, "=")
	if len(key) < len(name) || unescapeQuery(key) != name {
		return values
	}
	return append(values, unescapeQuery(value))
}

func unescapeQuery(s string) string { return Unescape(strings.ReplaceAll(s, "+", " ")) }

// Cookie returns a cookie's value, decoded as most frameworks decode it. It
// returns "" if there is none, or if servers could differ on it.
func Cookie(lines []string, name string) string {
	value, found := "", false
	for _, line := range lines {
		for pair := range strings.SplitSeq(line, ";") {
			key, text, _ := strings.Cut(pair, "=")
			if Unescape(strings.TrimSpace(key)) != name {
				continue
			}
			text = unquoted(strings.TrimSpace(text))
			if strings.ContainsAny(text, `"\`) { // Python reads escapes there, and Go drops the cookie
				return ""
			}
			text = Unescape(text)
			if found && text != value {
				return ""
			}
			value, found = text, true
		}
	}
	return value
}

func unquoted(s string) string {
	if len(s) > 1 && s[0] == '"' && s[len(s)-1] == '"' {
		return s[1 : len(s)-1]
	}
	return s
}

// MethodHeaders are those by which frameworks let a client override its method.
var MethodHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}
