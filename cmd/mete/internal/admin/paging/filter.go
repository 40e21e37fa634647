package paging

import (
	"strings"

	"github.com/mete/mete/rules"
)

// A Filter is text to look for, in any case.
type Filter string

// NewFilter takes text as it was typed.
func NewFilter(typed string) Filter { return Filter(strings.ToLower(strings.TrimSpace(typed))) }

// Passes reports whether the text has what is looked for.
func (f Filter) Passes(text string) bool {
	return f == "" || strings.Contains(strings.ToLower(text), string(f))
}

// PassesKey looks in a rule's name, and in a key as it is shown: "team=a user=b".
// So a filter cannot spell out a secret.
func (f Filter) PassesKey(rule string, shown []rules.KeyPart) bool {
	if f.Passes(rule) {
		return true
	}
	pairs := make([]string, 0, 4)
	for _, part := range shown {
		pairs = append(pairs, part.Name+"="+part.Value)
	}
	return f.Passes(strings.Join(pairs, " "))
}
