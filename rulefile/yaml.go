package rulefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/mete/mete/internal/text/safeyaml"
)

// maxDepth is well above the deepest value, a list in an override's match.
const maxDepth = 20

var errTooDeep = fmt.Errorf("it has more than %d levels", maxDepth)

func checkSize(data []byte) error {
	const fix = "give limits per customer with from, in place of overrides"
	if len(data) > maxSize {
		return &Error{Line: 1, Err: fmt.Errorf("the file is over %d MiB; %s", maxSize>>20, fix)}
	}
	if safeyaml.CountMarks(data) > safeyaml.MaxMarks {
		err := fmt.Errorf("the file has over a million fields, list items and brackets; %s", fix)
		return &Error{Line: 1, Err: err}
	}
	return nil
}

// parseYAML returns the root of the file's one document, with each alias
// replaced by the node that it names.
func parseYAML(data []byte) (*yaml.Node, error) {
	tooDeep := false // the library keeps only the text of the check's error
	checkDepth := loaderlimits.DepthFunc(func(depth int, _ *loaderlimits.DepthContext) error {
		if depth > maxDepth {
			tooDeep = true
			return errTooDeep
		}
		return nil
	})
	loader, err := yaml.NewLoader(bytes.NewReader(data), yaml.WithPlugin(loaderlimits.New(checkDepth)))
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
			if err := refuseTags(root); err != nil {
				return nil, err
			}
			return root, resolveAliases(root)
		case err != nil:
			return nil, syntaxError(data, err, tooDeep)
		case isNull(doc.Content[0]): // a stray ---
		case root != nil:
			return nil, errorAt(&doc, "a second YAML document starts here; "+
				"remove the --- and keep all rules in one list")
		default:
			root = doc.Content[0]
		}
	}
}

func refuseTags(n *yaml.Node) error {
	if strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!") { // it would vanish from the value
		return errorAt(n, "YAML reads a leading ! as a tag, and rules have no negation; "+
			"quote the value if the ! is part of it")
	}
	for _, child := range n.Content {
		if err := refuseTags(child); err != nil {
			return err
		}
	}
	return nil
}

func resolveAliases(root *yaml.Node) error {
	alias, err := new(safeyaml.Aliases).Resolve(root)
	switch {
	case errors.Is(err, safeyaml.ErrCycle):
		return errorAt(alias, "alias %s is inside the value that it names; write the value out", secret{})
	case err != nil:
		return errorAt(alias, "%v", err)
	}
	return nil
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
		n = pending[last]
		pending = pending[:last]
		if n.Kind != yaml.MappingNode {
			return nil, errorAt(n, "%s must be fields, not %s; "+
				"write name: value, with a space after the colon", what, describe(n))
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
				return nil, errorAt(key, "%s is already given on line %d; "+
					"remove one, or start a new list item with a dash",
					fieldName(entry{key, value}, nil), first.key.Line)
			}
		}
	}
	return list, nil
}
