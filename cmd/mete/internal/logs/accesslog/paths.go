package accesslog

import (
	"slices"
	"strings"

	"github.com/valyala/fastjson"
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
func (p paths) find(object *fastjson.Value) (text []byte, found bool) {
	for _, path := range p {
		text, found = textOf(object.Get(path...))
		if found {
			return text, true
		}
	}
	return nil, false
}

func (p paths) exists(object *fastjson.Value) bool {
	return slices.ContainsFunc(p, func(path []string) bool { return object.Exists(path...) })
}

func textOf(v *fastjson.Value) (text []byte, ok bool) {
	if v == nil {
		return nil, false
	}
	switch v.Type() {
	case fastjson.TypeString:
		return v.GetStringBytes(), true
	case fastjson.TypeNumber:
		return v.MarshalTo(nil), true
	case fastjson.TypeArray:
		return textOf(v.Get("0"))
	default:
		return nil, v.Type() == fastjson.TypeNull
	}
}
