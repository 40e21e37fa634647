package rulefile

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete/internal/text/hint"
)

// A secret stands in an error for text that must not be quoted. Only a match's
// values are secrets, but one slip of the keyboard puts such a value elsewhere,
// and errors go to logs and dashboards. It holds no text, so it can print none.
type secret struct{}

func (secret) String() string { return `"…"` }

// fieldName returns an entry's key for an error. A name is no secret, but what
// has no value beside it may be no name: in {key: a, b} it is a stray value.
func fieldName(e entry, known []string) any {
	word := e.key.Value
	stray := isNull(e.value) && e.value.Value == "" && hint.Nearest(word, known) == ""
	if stray || strings.Contains(word, ":") {
		return secret{}
	}
	return hint.Quote(word)
}

// describe says what a node is, in a place where it does not belong.
func describe(n *yaml.Node) any {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "empty"
	}
	return secret{}
}

// runsOn reports whether a value was folded together from several lines of the
// file's text. It may then have swallowed a match's value.
func runsOn(n *yaml.Node, text []byte) bool {
	if n.Kind != yaml.ScalarNode || !strings.ContainsAny(strings.TrimSpace(n.Value), " \n") {
		return false
	}
	narrow := bytes.ReplaceAll(text, []byte{0}, nil) // ASCII in UTF-16
	return !bytes.Contains(narrow, []byte(strings.TrimSpace(n.Value)))
}
