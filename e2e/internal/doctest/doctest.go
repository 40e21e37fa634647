// Package doctest reads the project's Markdown, for the tests that hold it to
// the product. CONTRIBUTING.md says what is done with each kind of block.
package doctest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

// Page is one Markdown file.
type Page struct {
	Path    string // from the root, with slashes
	Source  string
	Blocks  []Block
	Spans   []string // inline code
	Links   []string // of images too
	Anchors []string
}

// Block is a block of code.
type Block struct {
	Page string
	Line int    // of its first line of text
	Kind string // the fence's label
	Test string // from a comment <!-- test: NAME --> just before it
	Text string
}

// String says where the block is.
func (b Block) String() string { return fmt.Sprintf("%s:%d", b.Page, b.Line) }

// Pages reads the Markdown at the root, in docs/ and in docs/reference/.
func Pages(t testing.TB) (pages []Page) {
	t.Helper()
	for _, folder := range []string{"", "docs/", "docs/reference/"} {
		entries, err := os.ReadDir(metetest.Root(folder))
		if err != nil {
			t.Fatal(err)
		}
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".md" {
				pages = append(pages, Read(t, folder+entry.Name()))
			}
		}
	}
	return pages
}

// Blocks returns every page's blocks of one kind, but for those that name a
// test of their own. It fails the test if there are none.
func Blocks(t testing.TB, kind string) (blocks []Block) {
	t.Helper()
	for _, page := range Pages(t) {
		for _, b := range page.Blocks {
			if b.Kind == kind && b.Test == "" {
				blocks = append(blocks, b)
			}
		}
	}
	if len(blocks) == 0 {
		t.Fatalf("no page has a block of %s", kind)
	}
	return blocks
}

// Own returns the page's blocks that name this test. It fails the test if
// there are none.
func Own(t testing.TB, path string) (blocks []Block) {
	t.Helper()
	for _, b := range Read(t, path).Blocks {
		if b.Test == t.Name() {
			blocks = append(blocks, b)
		}
	}
	if len(blocks) == 0 {
		t.Fatalf("no block of %s names this test", path)
	}
	return blocks
}

var testComment = regexp.MustCompile(`^<!-- test: (\w+) -->`)

// Read reads one page.
func Read(t testing.TB, path string) Page {
	t.Helper()
	source, err := os.ReadFile(metetest.Root(path))
	if err != nil {
		t.Fatal(err)
	}
	page := Page{Path: path, Source: string(source)}
	tree := parser.New(parser.WithExtensions(extension.NewTableParser())).Parse(source)
	_ = ast.Walk(tree, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // the visitor never fails
		if entering {
			page.add(node, source)
		}
		return ast.WalkContinue, nil
	})
	return page
}

func (p *Page) add(node ast.Node, source []byte) {
	switch n := node.(type) {
	case *ast.CodeBlock:
		p.addBlock(n, source)
	case *ast.CodeSpan:
		p.Spans = append(p.Spans, n.Value.Value(source))
	case *ast.Link:
		p.Links = append(p.Links, n.Destination.Value(source))
	case *ast.Image:
		p.Links = append(p.Links, n.Destination.Value(source))
	case *ast.Heading:
		var heading []byte
		for _, line := range n.Source() {
			heading = append(heading, source[line.Start:line.Stop]...)
		}
		p.Anchors = append(p.Anchors, anchor(string(heading)))
	}
}

func (p *Page) addBlock(n *ast.CodeBlock, source []byte) {
	kind, _ := n.Language(source)
	b := Block{Page: p.Path, Kind: kind, Text: n.Value.Str(source)}
	if lines := n.Value.Segments(); len(lines) > 0 {
		b.Line = 1 + bytes.Count(source[:lines[0].Start], []byte("\n"))
	}
	if comment, ok := n.PreviousSibling().(*ast.HTMLBlock); ok {
		if m := testComment.FindSubmatch(comment.Value.Bytes(source)); m != nil {
			b.Test = string(m[1])
		}
	}
	p.Blocks = append(p.Blocks, b)
}

// anchor returns the name that GitHub gives to a heading.
func anchor(heading string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == ' ':
			return '-'
		case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}
