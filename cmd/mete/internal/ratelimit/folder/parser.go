package folder

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/internal/text/safeyaml"
)

// maxDepth has room for a list and a map at each level of the tree, and for metadata.
const maxDepth = 2*tree.MaxDepth + 36

// A parser reads the files of one load, which share the limits on size.
type parser struct {
	source   string // the file being read
	marks    int
	aliases  safeyaml.Aliases
	warnings []tree.Problem
	warned   map[tree.Problem]bool // an anchored value is read once for each alias
}

func (p *parser) problem(line int, format string, args ...any) *tree.Problem {
	return &tree.Problem{Source: p.source, Line: line, Text: fmt.Sprintf(format, args...)}
}

func (p *parser) warn(line int, format string, args ...any) {
	warning := *p.problem(line, format, args...)
	if !p.warned[warning] {
		p.warned[warning] = true
		p.warnings = append(p.warnings, warning)
	}
}

func (p *parser) parse(f file) (tree.Config, error) {
	p.source = f.path
	p.warned = map[tree.Problem]bool{}
	config := tree.Config{Source: f.path}
	root, err := p.firstDocument([]byte(f.text))
	if err != nil {
		return config, err
	}
	if alias, err := p.aliases.Resolve(root); err != nil {
		return config, p.problem(alias.Line, "%v", err)
	}
	err = p.config(root, &config)
	return config, err
}

func (p *parser) firstDocument(text []byte) (*yaml.Node, error) {
	p.marks += safeyaml.CountMarks(text)
	if p.marks > safeyaml.MaxMarks {
		return nil, p.problem(0, "the files have over a million fields, list items and brackets")
	}
	limits := loaderlimits.New(loaderlimits.DepthFunc(checkDepth))
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(limits))
	if err != nil {
		return nil, err
	}
	var first yaml.Node
	err = loader.Load(&first)
	if errors.Is(err, io.EOF) {
		return nil, p.problem(0, "the file is empty; give it a domain, or remove it")
	}
	if cause, ok := errors.AsType[*yaml.LoadError](err); ok {
		return nil, p.problem(safeyaml.FaultLine(text, cause), "invalid YAML: %s; %s", cause.Message, safeyaml.Fix(text, cause))
	}
	if err != nil {
		return nil, p.problem(0, "invalid YAML: %v", err)
	}
	var second yaml.Node
	err = loader.Load(&second)
	nothingFollows := errors.Is(err, io.EOF) || err == nil && isNull(second.Content[0])
	if !nothingFollows {
		p.warn(second.Line, "only a file's first YAML document is read; give each domain a file of its own")
	}
	return first.Content[0], nil
}

func checkDepth(depth int, _ *loaderlimits.DepthContext) error {
	if depth > maxDepth {
		return fmt.Errorf("it has more than %d levels", maxDepth)
	}
	return nil
}
