package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/clean"
)

const fixRange = "write an address or a range, such as 192.0.2.7 or 10.0.0.0/8"

var doors = []Via{ViaHTTP, ViaGRPC, ViaAPI, ViaEnvoy, ViaForwardAuth}

func (c compiler) matcher(src Match, at site) (match.Matcher, error) {
	var m match.Matcher
	for _, name := range slices.Sorted(maps.Keys(src)) {
		condition, err := c.condition(name, src[name], at.Field(name))
		if err != nil {
			return nil, err
		}
		m = append(m, condition)
	}
	return m, nil
}

func (c compiler) condition(name string, alternatives []string, at site) (match.Condition, error) {
	attr, err := c.use(name, at)
	if err != nil {
		return match.Condition{}, err
	}
	if len(alternatives) == 0 {
		problem := fmt.Sprintf("%.64q is matched against an empty list", name)
		return match.Condition{}, at.Fault(problem, `give a value, or "*" for any`)
	}
	c.Attributes[attr].Matched = true
	var patterns []match.Pattern
	for i, text := range alternatives {
		if attr >= policy.BuiltIns {
			text = c.Canonical(attr, text)
		}
		more, problem, fix := patternsOf(attr, text)
		if problem != "" {
			problem = fmt.Sprintf("value %d of %s %s", i+1, name, problem) // its text may be a secret
			return match.Condition{}, at.Item(i).Fault(problem, fix)
		}
		patterns = append(patterns, more...)
	}
	return match.NewCondition(attr, patterns), nil
}

// patternsOf gives an alternative the form of the values that it is to fit,
// or says why it could fit none.
func patternsOf(attr int, text string) (patterns []match.Pattern, problem, fix string) {
	switch attr {
	case policy.AttrIP:
		if text == "*" {
			break
		}
		addrs, err := clean.ParseRange(text)
		if err != nil {
			return nil, "is not an address or a range", fixRange
		}
		return []match.Pattern{match.Range(addrs)}, "", ""
	case policy.AttrMethod:
		if text == "" || !isToken(text) || strings.Contains(text, "|") {
			return nil, "is not a method", "write one method, or a list such as [GET, POST]"
		}
		text = strings.ToUpper(text)
		if text == "GET" {
			return []match.Pattern{match.Glob("GET"), match.Glob("HEAD")}, "", ""
		}
	case policy.AttrHost:
		hasPort := clean.WithoutPort(text) != strings.Trim(text, "[]")
		if hasPort || strings.ContainsAny(text, "/, ") {
			return nil, "is not a host name", "write the name alone, without scheme, port or path"
		}
		text = clean.Host(text)
	case policy.AttrPath:
		if !strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "*") {
			return nil, "cannot match a path", "start it with / or *"
		}
		if strings.ContainsAny(text, "?#") {
			return nil, "cannot match, since a path has no query",
				"declare the parameter as an attribute with query, and match that"
		}
		return match.Paths(text), "", ""
	case policy.AttrVia:
		glob := match.Glob(text)
		fits := func(via Via) bool { return glob.Fits(&match.Value{Text: string(via)}) }
		if !slices.ContainsFunc(doors, fits) {
			return nil, "is not a door", "use http, grpc, api, envoy or forward-auth"
		}
	}
	return []match.Pattern{match.Glob(text)}, "", ""
}
