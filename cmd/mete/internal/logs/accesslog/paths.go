package accesslog

import (
	"slices"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/logs/jsonindex"
)

// paths are the places where a field may be, the best first.
type paths [][]string

func pathsOf(names ...string) (p paths) {
	for _, name := range names {
		if strings.Contains(name, ".") {
			p = append(p, strings.Split(name, "."))
		}
		if name != "" {
			p = append(p, []string{name})
		}
	}
	return p
}

// find returns the text of the first that is a string or number, or a list of them.
func (p paths) find(object jsonindex.Value) (text []byte, found bool) {
	for _, path := range p {
		text, found = textOf(object.Get(path...))
		if found {
			return text, true
		}
	}
	return nil, false
}

func (p paths) exists(object jsonindex.Value) bool {
	return slices.ContainsFunc(p, func(path []string) bool { return object.Exists(path...) })
}

func textOf(v jsonindex.Value) (text []byte, ok bool) {
	switch v.Kind() {
	case jsonindex.String:
		return v.Text(), true
	case jsonindex.Number:
		return v.Raw(), true
	case jsonindex.Array:
		for first := range v.Children() {
			return textOf(first)
		}
	default:
	}
	return nil, v.Kind() == jsonindex.Null
}
