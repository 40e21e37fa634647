package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/inspect"
	"github.com/mete/mete/rules"
)

// A Key says what gets a budget each.
type Key struct {
	names    []string
	declared []rules.Attribute // those that are not built in
	lookups  []rules.Lookup
}

var builtIn = []string{rules.AttrIP, rules.AttrMethod, rules.AttrHost, rules.AttrPath, rules.AttrDomain, rules.AttrVia}

var sources = map[string]rules.Source{"header": rules.FromHeader, "query": rules.FromQuery, "cookie": rules.FromCookie}

// ParseKey reads a key's parts. Each is a built-in attribute, header:NAME,
// query:NAME, cookie:NAME, an attribute that known declares, or the name of a caller's.
func ParseKey(parts []string, known rules.Set) (Key, error) {
	var k Key
	for _, part := range parts {
		a, err := parsePart(part)
		if err != nil {
			return k, err
		}
		if slices.Contains(k.names, a.Name) {
			return k, fmt.Errorf("%q is in the key twice", part)
		}
		k.names = append(k.names, a.Name)
		switch {
		case inspect.NeedsLiveSource(known, a.Name):
			return k, fmt.Errorf("%s needs a token or a URL, and only lookups in files are read", a.Name)
		case inspect.Attribute(known, a.Name).Name != "":
			k.borrow(known, a.Name)
		case !slices.Contains(builtIn, a.Name):
			k.declared = append(k.declared, a)
		}
	}
	if len(k.names) == 0 {
		return k, fmt.Errorf("it names no attribute; try %s", rules.AttrIP)
	}
	set := k.set(nil)
	return k, set.Validate()
}

// borrow declares an attribute as another set does, with all that it depends on.
func (k *Key) borrow(from rules.Set, name string) {
	for _, a := range inspect.Chain(from, name) {
		if k.attribute(a.Name) == nil {
			k.declared = append(k.declared, a)
		}
		lookup := inspect.LookupOf(from, a)
		borrowed := slices.ContainsFunc(k.lookups, func(l rules.Lookup) bool { return l.Name == lookup.Name })
		if lookup.Name != "" && !borrowed {
			k.lookups = append(k.lookups, lookup)
		}
	}
}

func parsePart(part string) (rules.Attribute, error) {
	source, field, hasSource := strings.Cut(strings.TrimSpace(part), ":")
	if !hasSource {
		return rules.Attribute{Name: strings.TrimSpace(part)}, nil
	}
	from, known := sources[source]
	if !known {
		const format = "%q has an unknown source; use header:NAME, query:NAME or cookie:NAME"
		return rules.Attribute{}, fmt.Errorf(format, part)
	}
	field = strings.TrimSpace(field)
	name := strings.ReplaceAll(strings.ToLower(field), "-", "_")
	if slices.Contains(builtIn, name) {
		name = source + "_" + name
	}
	return rules.Attribute{Name: name, From: from, Field: field}, nil
}

// attribute returns the declaration of a name, or nil.
func (k Key) attribute(name string) *rules.Attribute {
	for i := range k.declared {
		if k.declared[i].Name == name {
			return &k.declared[i]
		}
	}
	return nil
}

// describe names one of the key's parts as a log would have it.
func (k Key) describe(name string) string {
	if a := k.attribute(name); a != nil && a.From.IsChosenByClient() {
		return fmt.Sprintf("the %s %s", a.From, a.Field)
	}
	return name
}
