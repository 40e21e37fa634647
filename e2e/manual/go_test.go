// Package manual holds the manual's Go to the compiler, and the guides for
// moving from other limiters to those limiters.
package manual

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/doctest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"

	// go mod tidy does not read testdata, so these keep what the preamble needs in go.mod.
	_ "github.com/prometheus/client_golang/prometheus/promhttp"
	_ "github.com/mete/mete/grpclimit"
	_ "github.com/mete/mete/metrics/redismetrics"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Each block becomes the body of a function, after the preamble.
func TestGoBlocksCompile(t *testing.T) {
	source := must(os.ReadFile("testdata/preamble.go"))
	for _, b := range doctest.Blocks(t, "go") {
		source = fmt.Appendf(source, "func _() error {\n//line %s:%d\n%sreturn nil\n}\n", metetest.Root(b.Page), b.Line, b.Text)
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "testdata/preamble.go", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	config := types.Config{
		Importer: importer.ForCompiler(positions, "gc", compileImports(t, file)),
		Error: func(err error) {
			if !strings.Contains(err.Error(), "declared and not used") { // a fragment leaves that to its reader
				t.Error(err)
			}
		},
	}
	_, _ = config.Check("manual", positions, []*ast.File{file}, nil) // Error has heard of each
}

// compileImports builds all that the file imports, at one go.
func compileImports(t *testing.T, file *ast.File) importer.Lookup {
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}")
	for _, spec := range file.Imports {
		list.Args = append(list.Args, must(strconv.Unquote(spec.Path.Value)))
	}
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	compiled := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = export
	}
	return func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) }
}
