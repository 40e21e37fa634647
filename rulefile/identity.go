package rulefile

import (
	"path/filepath"
	"strings"

	"github.com/mete/mete/internal/identity/token"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/rules"
)

var jwtFields = table[rules.JWT]{
	"jwks":       func(j *rules.JWT, e entry) error { return into(&j.JWKS, name, e) },
	"issuer":     func(j *rules.JWT, e entry) error { return into(&j.Issuer, name, e) },
	"audience":   func(j *rules.JWT, e entry) error { return into(&j.Audience, name, e) },
	"secret_env": func(j *rules.JWT, e entry) error { return into(&j.SecretEnv, name, e) },
	"token":      func(j *rules.JWT, e entry) error { return into(&j.Token, name, e) },
}

var lookupFields = table[rules.Lookup]{
	"by":        func(l *rules.Lookup, e entry) error { return into(&l.By, name, e) },
	"file":      func(l *rules.Lookup, e entry) error { return into(&l.File, name, e) },
	"url":       func(l *rules.Lookup, e entry) error { return into(&l.URL, name, e) },
	"ttl":       func(l *rules.Lookup, e entry) error { return into(&l.TTL, duration, e) },
	"token_env": func(l *rules.Lookup, e entry) error { return into(&l.TokenEnv, name, e) },
}

func jwt(e entry) (*rules.JWT, error) {
	if isNull(e.value) {
		return nil, nil
	}
	j, err := jwtFields.read(e)
	j.Verifier = token.Open
	return &j, err
}

func lookups(e entry) ([]rules.Lookup, error) {
	if isNull(e.value) {
		return nil, nil
	}
	declared, err := entries(e.value, "lookups")
	if err != nil {
		return nil, err
	}
	list := make([]rules.Lookup, len(declared))
	for i, d := range declared {
		list[i].Name = d.key.Value
		if err := lookupFields.decode(&list[i], d.value, "lookup "+hint.Quote(d.key.Value)); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// headers reads the name of a header, or a list of which the first present counts.
func headers(a *rules.Attribute, e entry) error {
	names, err := oneOrMore(name)(e)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return errorAt(e.key, "the list of headers is empty; name one or more, like [Authorization, X-Api-Key]")
	}
	a.From = rules.FromHeader
	a.Field = names[0]
	a.OrHeaders = append(a.OrHeaders, names[1:]...)
	return nil
}

// anchorFiles makes the paths in a set relative to the folder of its rule file.
func anchorFiles(s *rules.Set, folder string) {
	anchor := func(path *string) {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(folder, *path)
		}
	}
	for i := range s.Lookups {
		anchor(&s.Lookups[i].File)
	}
	if s.JWT != nil && !strings.Contains(s.JWT.JWKS, "://") {
		anchor(&s.JWT.JWKS)
	}
}
