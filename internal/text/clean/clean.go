// Package clean gives the many spellings of a path, a host or an address one form.
package clean

import (
	"path"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Target returns the path attribute of a request target as it was sent.
func Target(target string) string {
	sent, _ := SplitTarget(target)
	sent, _, _ = strings.Cut(sent, "#")
	return Path(Unescape(sent))
}

// SplitTarget returns the path and the query of a request target, as they were sent.
func SplitTarget(target string) (sentPath, query string) {
	target, query, _ = strings.Cut(target, "?")
	scheme, rest, hasScheme := strings.Cut(target, "://")
	if hasScheme && !strings.Contains(scheme, "/") {
		_, target, _ = strings.Cut(rest, "/")
	}
	return rooted(target), query
}

// Path gives all spellings of a decoded path one form, so that none of
// them slips past a rule.
func Path(p string) string {
	if IsPlain(p) {
		return p
	}
	return strings.ToLower(path.Clean(rooted(p)))
}

func rooted(p string) string {
	if strings.HasPrefix(p, "/") {
		return p
	}
	return "/" + p
}

// IsPlain finds in one pass that a path, as most are, is in the form of [Path]
// already, and that all routers read it alike.
func IsPlain(p string) bool {
	if p == "" || p[0] != '/' {
		return false
	}
	var last byte
	for _, c := range []byte(p) {
		if needsCare[c] || (last == '/' && (c == '/' || c == '.')) {
			return false
		}
		last = c
	}
	return last != '/'
}

// needsCare marks the bytes that change case, or that routers treat specially.
var needsCare = func() (marks [256]bool) {
	for c := range marks {
		mayChangeCase := ('A' <= c && c <= 'Z') || c >= utf8.RuneSelf
		marks[c] = mayChangeCase || strings.ContainsRune(`%;\#`, rune(c))
	}
	return marks
}()

// Unescape decodes each valid %XX. Unlike url.PathUnescape it keeps going past
// a bad one, which would otherwise hide the rest of the path from the rules.
func Unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '%' && i+2 < len(s) {
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c = byte(n)
				i += 2
			}
		}
		out = append(out, c)
	}
	return string(out)
}

// Host drops the port and the root's dot, which a client can add without
// changing where its request goes.
func Host(host string) string {
	return strings.ToLower(strings.TrimSuffix(WithoutPort(host), "."))
}
