package rulefile

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete/internal/text/hint"
)

// A reader turns the value of an entry into a T.
type reader[T any] func(entry) (T, error)

// into stores what a reader makes of an entry.
func into[T any](to *T, read reader[T], e entry) (err error) {
	*to, err = read(e)
	return err
}

// A table holds the fields of one kind of mapping, by name.
type table[T any] map[string]func(*T, entry) error

// cutAtComma matches what is left of 1,000/hour inside braces.
var cutAtComma = regexp.MustCompile(`^\d{3}\b`)

func (t table[T]) decode(to *T, n *yaml.Node, what string) error {
	list, err := entries(n, what)
	if err != nil {
		return err
	}
	// Names come first, as a stray one often explains a bad value beside it.
	for _, e := range list {
		if t[e.key.Value] == nil {
			return unknownField(e, what, slices.Sorted(maps.Keys(t)))
		}
	}
	for _, e := range list {
		if err := t[e.key.Value](to, e); err != nil {
			return err
		}
	}
	return nil
}

func unknownField(e entry, what string, known []string) error {
	name := fieldName(e, known)
	switch {
	case cutAtComma.MatchString(e.key.Value):
		return errorAt(e.key, "inside braces a comma ends the value, which leaves %s over; "+
			"drop the comma or quote the value", name)
	case strings.Contains(e.key.Value, ":"):
		return errorAt(e.key, "unknown field %s in %s; put a space after the colon", name, what)
	}
	return errorAt(e.key, "unknown field %s in %s; %s", name, what, hint.Choose(e.key.Value, known))
}

// read is the reader of a field whose value is the table's kind of mapping.
func (t table[T]) read(e entry) (to T, err error) {
	if !isNull(e.value) {
		err = t.decode(&to, e.value, e.key.Value)
	}
	return to, err
}

// scalar reads one value from its text, whatever type YAML would give it:
// 007 and no are strings to a match, and 010 is ten to a burst.
func scalar[T any](parse func(string) (T, error)) reader[T] {
	return func(e entry) (T, error) {
		var zero T
		switch {
		case isNull(e.value):
			return zero, errorAt(e.value, "%s has no value; "+
				"give it one or remove it (and quote a value that is null or starts with #, ! or &)",
				hint.Quote(e.key.Value))
		case e.value.Kind != yaml.ScalarNode:
			return zero, errorAt(e.value, "%s cannot be %s here; "+
				"give one value", hint.Quote(e.key.Value), describe(e.value))
		}
		value, err := parse(e.value.Value)
		if err != nil {
			return zero, errorAt(e.value, "%s %s: %w", e.key.Value, hint.Quote(e.value.Value), err)
		}
		return value, nil
	}
}

var text = scalar(func(s string) (string, error) { return s, nil })

// name reads text that cannot be empty, where empty would mean "not given".
var name = scalar(func(s string) (string, error) {
	if s == "" {
		return "", errors.New("it is empty; give a name")
	}
	return s, nil
})

// oneOf reads one of a fixed set of words.
func oneOf[T any](choices map[string]T) reader[T] {
	return scalar(func(word string) (T, error) {
		value, known := choices[strings.ToLower(word)]
		if !known {
			return value, fmt.Errorf("no such choice; %s", hint.Choose(word, slices.Sorted(maps.Keys(choices))))
		}
		return value, nil
	})
}

// oneOrMore reads a list, or a lone value as a list of one.
func oneOrMore[T any](read reader[T]) reader[[]T] {
	return func(e entry) ([]T, error) {
		items := itemsOf(e)
		list := make([]T, len(items))
		for i, item := range items {
			if err := into(&list[i], read, item); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
}

// itemsOf returns a list's items, each under the list's key, or else the lone value.
func itemsOf(e entry) []entry {
	if e.value.Kind != yaml.SequenceNode {
		return []entry{e}
	}
	items := make([]entry, len(e.value.Content))
	for i, item := range e.value.Content {
		items[i] = entry{key: e.key, value: item}
	}
	return items
}

// listOf reads a list, which is empty when all its items are commented out.
func listOf[T any](read reader[T]) reader[[]T] {
	return func(e entry) ([]T, error) {
		switch {
		case isNull(e.value):
			return nil, nil
		case e.value.Kind != yaml.SequenceNode:
			return nil, errorAt(e.key, "%s must be a list, not %s; "+
				"start each item with a dash and a space", e.key.Value, describe(e.value))
		}
		return oneOrMore(read)(e)
	}
}
