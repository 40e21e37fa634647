package rulefile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/mete/mete/internal/hint"
)

// maxDepth is well above the deepest value, a list in an override's match.
const maxDepth = 20

// maxMarks bounds the number of values, each of which takes some 300 bytes to
// parse however short it is.
const maxMarks = 1_000_000

// checkSize counts the marks that can start a value, since the YAML library
// cannot be stopped partway through a tree.
func checkSize(data []byte) error {
	const fix = "give limits per customer with from, in place of overrides"
	if len(data) > MaxSize {
		return &Error{Line: 1, Err: fmt.Errorf("the file is over %d MiB; %s", MaxSize>>20, fix)}
	}
	marks := 0
	for i, c := range data {
		switch c {
		case ',', '[', '{':
			marks++
		case ':', '-', '?':
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~' { // a space or a line's end, in any encoding
				marks++
			}
		}
	}
	if marks > maxMarks {
		return &Error{Line: 1, Err: fmt.Errorf("the file has over a million fields, list items and brackets; %s", fix)}
	}
	return nil
}

// parseYAML returns the root of the file's one document, with each alias
// replaced by the node that it names.
func parseYAML(data []byte) (*yaml.Node, error) {
	loader, err := yaml.NewLoader(bytes.NewReader(data), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	for {
		var doc yaml.Node
		err := loader.Load(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return &yaml.Node{Kind: yaml.MappingNode, Line: 1}, nil
		case errors.Is(err, io.EOF):
			a := aliases{sizes: map[*yaml.Node]int{}}
			_, err := a.resolve(root)
			return root, err
		case err != nil:
			return nil, syntaxError(data, err)
		case isNull(doc.Content[0]): // a stray ---
		case root != nil:
			return nil, errorAt(&doc, "a second YAML document starts here; remove the --- and keep all rules in one list")
		default:
			root = doc.Content[0]
		}
	}
}

// aliases measures what a document would grow by if its aliases were written
// out. It visits each node once, so a bomb costs no more than its text.
type aliases struct {
	sizes map[*yaml.Node]int // of the anchored nodes that have ended
	added int
}

func (a *aliases) resolve(n *yaml.Node) (size int, err error) {
	if strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!") { // it would vanish from the value
		return 0, errorAt(n, "YAML reads a leading ! as a tag, and rules have no negation; quote the value if the ! is part of it")
	}
	size = len(n.Value) + MaxSize/maxMarks // so that aliases add no more values than a file can have
	for i, child := range n.Content {
		if child.Kind != yaml.AliasNode {
			childSize, err := a.resolve(child)
			if err != nil {
				return 0, err
			}
			size += childSize
			continue
		}
		childSize, ended := a.sizes[child.Alias]
		if !ended {
			return 0, errorAt(child, "alias %s is inside the value that it names; write the value out", hint.Quote(child.Value))
		}
		size += childSize
		if a.added += childSize; a.added > MaxSize {
			return 0, errorAt(child, "aliases expand to more than %d MiB or a million values; use fewer of them", MaxSize>>20)
		}
		n.Content[i] = child.Alias
	}
	if n.Anchor != "" {
		a.sizes[n] = size
	}
	return size, nil
}

// syntaxFixes pairs words of the YAML library's messages with their usual cure.
var syntaxFixes = []struct{ words, fix string }{
	{"max depth", "rules are never nested this deep, so look for unclosed brackets"},
	{"UTF-", "save the file as UTF-8"},
	{"control characters", "remove them, and save the file as UTF-8"},
	{"tab character", "indent with spaces"},
	{"cannot start any token", "indent with spaces, not tabs, and quote a value that starts with @, % or `"},
	{"alias", `quote a value that starts with *, like "*.example.com"`},
	{"anchor", `define an anchor before its alias, and quote a value that starts with * or &`},
	{"quoted scalar", `close the quote, and put a value with \ in single quotes`},
	{"flow", "close the bracket, put commas between entries, and quote a value that holds any of {}[],"},
}

func syntaxError(data []byte, err error) error {
	cause, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &Error{Line: 1, Err: err}
	}
	line, text := cause.Mark.Line, cause.Message
	if line == 0 { // bad bytes are reported by offset
		line = 1 + bytes.Count(data[:min(cause.Mark.Index, len(data))], []byte("\n"))
	}
	if len(text) > 120 {
		text = hint.Quote(text)
	}
	if from := cause.ContextMark.Line; cause.ContextMsg != "" {
		text += fmt.Sprintf(" (%s from line %d)", cause.ContextMsg, cmp.Or(from, line))
	}
	return &Error{Line: line, Err: fmt.Errorf("invalid YAML: %s; %s", text, syntaxFix(data, line, text))}
}

func syntaxFix(data []byte, line int, message string) string {
	// What pasting leaves behind may only trip the parser on the next line.
	n := 0
	for text := range bytes.Lines(data) {
		switch n++; {
		case n < line-1 || n > line:
		case bytes.ContainsRune(text, '\u00a0'):
			return fmt.Sprintf("replace the no-break spaces on line %d with ordinary ones", n)
		case bytes.HasPrefix(text, []byte("```")):
			return "remove the Markdown fence"
		}
	}
	for _, f := range syntaxFixes {
		if strings.Contains(message, f.words) {
			return f.fix
		}
	}
	return "line up the indentation, put a space after each colon and dash, and quote a value that holds a colon"
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// An entry is one key of a mapping, with its value.
type entry struct{ key, value *yaml.Node }

// entries lists a mapping in file order, followed by what it merges in with <<.
func entries(n *yaml.Node, what string) ([]entry, error) {
	list := make([]entry, 0, len(n.Content)/2)
	type origin struct{ mapping, key *yaml.Node }
	seen := map[string]origin{}
	for pending := []*yaml.Node{n}; len(pending) > 0; {
		last := len(pending) - 1
		n, pending = pending[last], pending[:last]
		if n.Kind != yaml.MappingNode {
			return nil, errorAt(n, "%s must be fields, not %s; write name: value, with a space after the colon", what, describe(n))
		}
		for i := 0; i < len(n.Content); i += 2 {
			key, value := n.Content[i], n.Content[i+1]
			first, taken := seen[key.Value]
			switch {
			case key.Kind != yaml.ScalarNode:
				return nil, errorAt(key, "%s cannot name a field; write name: value", describe(key))
			case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
				for _, v := range slices.Backward(value.Content) {
					pending = append(pending, v)
				}
			case key.ShortTag() == "!!merge":
				pending = append(pending, value)
			case !taken:
				seen[key.Value] = origin{n, key}
				list = append(list, entry{key, value})
			case first.mapping == n && first.key != key:
				return nil, errorAt(key, "%s is already given on line %d; remove one, or start a new list item with a dash", hint.Quote(key.Value), first.key.Line)
			}
		}
	}
	return list, nil
}

func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "empty"
	}
	return hint.Quote(n.Value)
}
