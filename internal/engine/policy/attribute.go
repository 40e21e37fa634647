package policy

import (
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
	Field string
	// OrClient is whether the client's address stands in for an absent value.
	OrClient bool
	Secret   bool
	// Used is whether any rule reads it, and Matched whether any match tests it.
	Used, Matched bool
}

// A Source says where the value of an attribute comes from.
type Source uint8

// The sources.
const (
	FromCaller Source = iota
	FromHeader
	FromQuery
	FromCookie
)

// String returns "caller", "header", "query" or "cookie".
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
	}
	return "unknown"
}

// IsCallers reports whether only the caller can give the attribute.
func (p *Policy) IsCallers(attr int) bool {
	return attr >= BuiltIns && p.Attributes[attr].From == FromCaller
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
	case a.From == FromHeader && (a.Field == "Authorization" || a.Field == "Proxy-Authorization"):
		return clean.Credentials(text)
	}
	return text
}
