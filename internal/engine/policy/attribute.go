package policy

import (
	"slices"
	"strings"

	"github.com/mete/mete/internal/text/clean"
)

// The numbers of the built-in attributes. Declared ones start at BuiltIns.
const (
	AttrIP = iota
	AttrMethod
	AttrHost
	AttrPath
	AttrDomain
	AttrVia
	BuiltIns

	NoAttr = -1
)

// An Attribute is a fact about a request that rules may use.
type Attribute struct {
	Name string
	From Source
	// Field names the query parameter, the cookie, or in canonical form the header.
	// For a verified attribute it names the claim or the lookup.
	Field string
	// OrHeaders are tried in turn if Field's header is absent.
	OrHeaders []string
	// OrClient is whether the client's address stands in for an absent value.
	OrClient bool
	Secret   bool
	// Used is whether any rule reads it, and Matched whether any match tests it.
	Used, Matched bool
	// GivenBy is the verifier that gives the value, if one does.
	GivenBy Verifiers
	// CheckedBy are those that are asked about a value that the client chooses. If
	// none knows it, it is absent.
	CheckedBy Verifiers
	// IsAskedAbout is whether it is the By of any verifier.
	IsAskedAbout bool
	// IsLLM is whether it is one of [LLMNames].
	IsLLM bool
}

// Bearer starts the canonical form of a bearer token.
const Bearer = "Bearer "

// ReadsAuthorization reports whether a value may start with a scheme, such as Bearer.
func (a *Attribute) ReadsAuthorization() bool {
	return a.From == FromHeader && (hasScheme(a.Field) || slices.ContainsFunc(a.OrHeaders, hasScheme))
}

func hasScheme(header string) bool {
	return header == "Authorization" || header == "Proxy-Authorization"
}

// A Source says where the value of an attribute comes from.
type Source uint8

// The sources.
const (
	FromCaller Source = iota
	FromHeader
	FromQuery
	FromCookie
	FromJWT
	FromLookup
)

// IsChosenByClient reports whether the client can send any value that it likes.
func (s Source) IsChosenByClient() bool { return s == FromHeader || s == FromQuery || s == FromCookie }

// String returns "caller", "header", "query", "cookie", "jwt" or "lookup".
func (s Source) String() string {
	switch s {
	case FromCaller:
		return "caller"
	case FromHeader:
		return "header"
	case FromQuery:
		return "query"
	case FromCookie:
		return "cookie"
	case FromJWT:
		return "jwt"
	case FromLookup:
		return "lookup"
	}
	return "unknown"
}

// IsCallers reports whether only the caller can give the attribute.
func (p *Policy) IsCallers(attr int) bool {
	return attr >= BuiltIns && p.Attributes[attr].From == FromCaller
}

// IsTrusted reports whether the attribute is the caller's, or verified.
func (p *Policy) IsTrusted(attr int) bool {
	return attr >= BuiltIns && !p.Attributes[attr].From.IsChosenByClient()
}

// Settable returns the number of an attribute that a caller may give.
func (p *Policy) Settable(name string) (int, error) {
	attr, declared := p.Numbers[name]
	switch {
	case !declared:
		return NoAttr, Invalidf("the attribute %.64q is not declared in the rules", name)
	case attr == AttrVia:
		return NoAttr, Invalid("the attribute via names the door, and cannot be given")
	}
	return attr, nil
}

// Canonical gives one form to the spellings that applications take for one value.
func (p *Policy) Canonical(attr int, text string) string {
	switch attr {
	case AttrMethod:
		return strings.ToUpper(text)
	case AttrHost:
		return clean.Host(text)
	case AttrPath:
		return clean.Target(text)
	}
	a := &p.Attributes[attr]
	switch {
	case a.From == FromCaller: // Envoy passes a header on as it was sent
		return clean.Bearer(text)
	case a.From == FromCookie:
		return clean.Unescape(text)
	case len(a.OrHeaders) > 0 && a.ReadsAuthorization(): // one key has one value, whichever header has it
		return strings.TrimPrefix(clean.Credentials(text), Bearer)
	case a.ReadsAuthorization():
		return clean.Credentials(text)
	}
	return text
}
