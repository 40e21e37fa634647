// Package rulefile reads rules from YAML. The format is in docs/reference/rules.md.
package rulefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete/internal/text/safeyaml"
	"github.com/mete/mete/rules"
)

// maxSize is the largest rule file, in bytes. It may hold a million fields, list
// items and brackets, and aliases may add as much again.
const maxSize = safeyaml.MaxSize

// A File is a valid rule set that remembers where it came from.
type File struct {
	Set  rules.Set
	name string
	text []byte // far smaller than its tree, which only Locate needs

	warnings []warning
}

// Read reads and validates the rules in a file of up to 16 MiB. A fault in its
// text is an [*Error].
func Read(path string) (*File, error) {
	r, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	text, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse reads and validates rules that are already in memory. Errors call the file
// name, and the files that the rules name are relative to it. Those are not read until
// [rules.New].
func Parse(name string, text []byte) (*File, error) {
	f := &File{name: name}
	err := f.decode(text)
	if fault, ok := errors.AsType[*Error](err); ok {
		fault.finish(name, text)
	}
	if err != nil {
		return nil, err
	}
	f.text = slices.Clone(text)
	return f, nil
}

func (f *File) decode(text []byte) error {
	if err := checkSize(text); err != nil {
		return err
	}
	root, err := parseYAML(text)
	if err != nil {
		return err
	}
	if err := setFields.decode(&f.Set, root, "the file"); err != nil {
		return err
	}
	anchorFiles(&f.Set, filepath.Dir(f.name))
	if len(f.Set.Rules) == 0 {
		return errorAt(find(root, "rules").key, "the file has no rules; "+
			"add one, like rules: [{name: per-client, key: [ip], limit: 100/min}]")
	}
	err = f.Set.Validate()
	if fault, ok := errors.AsType[*rules.Error](err); ok {
		return errorOn(find(root, fault.Path...), fault)
	}
	if err != nil {
		return err
	}
	for _, w := range f.Set.Warnings() {
		f.warnings = append(f.warnings, warning{line: find(root, w.Path...).key.Line, Warning: w})
	}
	return nil
}

// errorOn puts a fault on the line of an entry's name, as its value may start
// on a later one.
func errorOn(e entry, err error) *Error { return &Error{Line: e.key.Line, Err: err, value: e.value} }

// Locate adds the file and line to a [*rules.Error] about f.Set, such as one
// for a rule that cannot work in some door. It returns other errors as they are.
func (f *File) Locate(err error) error {
	fault, ok := errors.AsType[*rules.Error](err)
	if !ok {
		return err
	}
	root, parseErr := parseYAML(f.text)
	if parseErr != nil {
		return parseErr
	}
	located := errorOn(find(root, fault.Path...), err)
	located.finish(f.name, f.text)
	return located
}

// find follows field names and list indexes as far as they lead.
func find(root *yaml.Node, path ...string) entry {
	at := entry{root, root}
	for _, step := range path {
		next, found := child(at.value, step)
		if !found {
			break
		}
		at = next
	}
	return at
}

func child(n *yaml.Node, step string) (entry, bool) {
	i, err := strconv.Atoi(step)
	isIndex := err == nil && i >= 0 && i < len(n.Content)
	if n.Kind == yaml.SequenceNode && isIndex {
		return entry{n.Content[i], n.Content[i]}, true
	}
	list, _ := entries(n, "") // what is not a mapping has no fields
	for _, e := range list {
		if e.key.Value == step {
			return e, true
		}
	}
	return entry{}, false
}
