package match

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func anyOf(attr int, globs ...string) Condition {
	var patterns []Pattern
	for _, text := range globs {
		patterns = append(patterns, Glob(text))
	}
	return NewCondition(attr, patterns)
}

func TestIndexLeavesFewCandidates(t *testing.T) {
	for _, pattern := range []string{"%s", "%s-*", "*-%s", "/v1/*/%s/*", "*/%s/*/long-common-ending"} {
		var matchers []Matcher
		for i := range 2500 {
			glob := fmt.Sprintf(pattern, fmt.Sprint("n", i%50))
			matchers = append(matchers, Matcher{anyOf(0, fmt.Sprint(i/50)), anyOf(1, glob), anyOf(2, "*")})
		}
		var values []Value
		for _, text := range []string{"7", strings.ReplaceAll(fmt.Sprintf(pattern, "n31"), "*", "x"), "x"} {
			values = append(values, Value{Text: text, Present: true})
		}
		index := NewIndex(matchers)
		got := index.Candidates(values, new(Scratch), new([]int32))
		if len(got) > few || !slices.Contains(got, 7*50+31) {
			t.Errorf("%s: %d candidates", pattern, len(got))
		}
	}
}

func (x *Index) size() int {
	n := len(x.unfiled)
	for _, col := range x.columns {
		for i := range col.buckets {
			n += col.buckets[i].size()
		}
	}
	return n
}

func TestIndexOfManyCombinationsStaysSmall(t *testing.T) {
	var list []string
	for i := range 300 {
		list = append(list, fmt.Sprint(i))
	}
	index := NewIndex(slices.Repeat([]Matcher{{anyOf(0, list...), anyOf(1, list...), anyOf(2, list...)}}, 6))
	if got := index.size(); got > 50*6*3*len(list) {
		t.Errorf("%d entries", got)
	}
}

func FuzzGlob(f *testing.F) {
	f.Add("a*b*a", "abba")
	f.Add("**x", "x")
	f.Fuzz(func(t *testing.T, glob, s string) {
		if !utf8.ValidString(glob) || !utf8.ValidString(s) || len(glob) > 100 {
			return
		}
		reference := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*") + `$`)
		c := anyOf(0, slices.Repeat([]string{glob}, few+1)...)
		if got := c.Fits(&Value{Text: s}, new(Scratch)); got != reference.MatchString(s) {
			t.Errorf("%q fits %q: %v", s, glob, got)
		}
	})
}
