package e2e

import (
	"encoding/json/v2"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/mete/mete/cmd/mete/e2e/internal/doctest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

// buildParser builds a mete that parses its command line and runs nothing. The
// grammar is in package main, which no test outside it can import.
func buildParser(t *testing.T) string {
	t.Helper()
	added := map[string]string{metetest.Root("cmd/mete/parse_only.go"): metetest.Root("e2e/testdata/parse_only.go")}
	overlay := metetest.File(t, "overlay.json", string(must(json.Marshal(map[string]any{"Replace": added}))))
	parser := filepath.Join(t.TempDir(), "mete")
	build := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, "-o", parser, "./cmd/mete")
	build.Dir = metetest.Root("")
	out, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return parser
}

// helps returns each command's help, by its name.
func helps(t *testing.T) map[string]string {
	t.Helper()
	listed := regexp.MustCompile(`(?m)^  ([a-z]+(?: [a-z]+)?)(?: |$)`)
	all := map[string]string{}
	for _, m := range listed.FindAllStringSubmatch(metetest.Run(t, "", "--help").Stdout, -1) {
		all[m[1]] = metetest.Run(t, "", append(strings.Fields(m[1]), "--help")...).Stdout
	}
	if all["serve"] == "" || all["rules push"] == "" {
		t.Fatalf("the commands were not found: %v", all)
	}
	return all
}

var (
	flagName     = regexp.MustCompile(`--[a-z][a-z-]*`)
	variableName = regexp.MustCompile(`METE_\w+`)
)

// meteCalls returns the arguments of each call of mete in a script, and sets
// the variables that the script assigns. Nothing is run.
func meteCalls(t *testing.T, b doctest.Block) (calls [][]string) {
	t.Helper()
	script := b.Text
	if b.Kind == "console" {
		script = strings.Join(regexp.MustCompile(`(?m)^\$ .*`).FindAllString(script, -1), "\n")
		script = regexp.MustCompile(`(?m)^\$ `).ReplaceAllString(script, "")
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), b.String())
	if err != nil {
		t.Fatal(err)
	}
	words := &expand.Config{
		CmdSubst:  func(w io.Writer, _ *syntax.CmdSubst) error { _, err := io.WriteString(w, "output"); return err },
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return "pipe", nil },
	}
	for node := range syntax.Preorder(file) {
		switch n := node.(type) {
		case *syntax.Assign:
			if n.Name != nil && strings.HasPrefix(n.Name.Value, "METE_") {
				t.Setenv(n.Name.Value, must(expand.Literal(words, n.Value)))
			}
		case *syntax.CallExpr:
			args := must(expand.Fields(words, n.Args...))
			if len(args) > 0 && (args[0] == "mete" || strings.HasSuffix(args[0], "/mete")) {
				calls = append(calls, args[1:])
			} else if len(args) > 2 && slices.Equal(args[:3], []string{"go", "run", "./cmd/mete"}) {
				calls = append(calls, args[3:])
			}
		}
	}
	return calls
}

func TestCommandsInTheManualParse(t *testing.T) {
	parser := buildParser(t)
	parsed := 0
	for _, page := range doctest.Pages(t) {
		t.Run(page.Path, func(t *testing.T) { // a page's variables last to its end
			for _, b := range page.Blocks {
				if b.Kind != "sh" && b.Kind != "console" {
					continue
				}
				for _, args := range meteCalls(t, b) {
					parsed++
					out, err := exec.CommandContext(t.Context(), parser, args...).CombinedOutput()
					if err != nil {
						t.Errorf("%s: %v: %v\n%s", b, args, err, out)
					}
				}
			}
		})
	}
	if parsed == 0 {
		t.Error("no command was found")
	}
}

// Commands in running text have placeholders, so only their names and flags are checked.
func TestCommandsInRunningTextExist(t *testing.T) {
	call := regexp.MustCompile(`^mete ((?:rules )?[a-z]+)([^|&$]*)`)
	for _, page := range doctest.Pages(t) {
		for _, span := range page.Spans {
			m := call.FindStringSubmatch(span)
			if m == nil {
				continue
			}
			help := metetest.Run(t, "", append(strings.Fields(m[1]), "--help")...)
			if help.Code != 0 {
				t.Errorf("%s: there is no %q", page.Path, span)
			}
			known := flagName.FindAllString(help.Stdout, -1)
			for _, flag := range flagName.FindAllString(m[2], -1) {
				if !slices.Contains(known, flag) {
					t.Errorf("%s: %q has no %s", page.Path, span, flag)
				}
			}
		}
	}
}

func TestTheManualHasEveryCommandAndFlag(t *testing.T) {
	var manual strings.Builder
	for _, page := range doctest.Pages(t) {
		manual.WriteString(page.Source)
	}
	for command, help := range helps(t) {
		if !strings.Contains(manual.String(), "mete "+command) {
			t.Errorf("the manual lacks mete %s", command)
		}
		for _, flag := range flagName.FindAllString(help, -1) {
			if flag != "--help" && !strings.Contains(manual.String(), flag) {
				t.Errorf("the manual lacks %s, of mete %s", flag, command)
			}
		}
	}
}

func TestVariablesInTheManualExist(t *testing.T) {
	var known []string
	for _, help := range helps(t) {
		known = append(known, variableName.FindAllString(help, -1)...)
	}
	for _, b := range doctest.Blocks(t, "sh") {
		for _, name := range variableName.FindAllString(b.Text, -1) {
			if !slices.Contains(known, name) {
				t.Errorf("%s: no flag has the variable %s", b, name)
			}
		}
	}
}

// curl runs a script from the manual against the service at api.
func curl(t *testing.T, script, api string) string {
	t.Helper()
	if !strings.Contains(script, "localhost:8420") {
		t.Fatalf("%q does not call the default address", script)
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", strings.ReplaceAll(script, "localhost:8420", api))
	cmd.Env = append(os.Environ(), "no_proxy=*")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return string(out)
}

func TestTheReadmesFirstScreenWorks(t *testing.T) {
	blocks := doctest.Read(t, "README.md").Blocks
	t.Chdir(metetest.Root(""))
	node := metetest.Start(t, meteCalls(t, blocks[0])[0]...)
	out := curl(t, blocks[1].Text, node.Listen)
	got := strings.Join(regexp.MustCompile(`HTTP/1.1 \d+|Retry-After`).FindAllString(out, -1), ", ")
	if want := strings.Repeat("HTTP/1.1 200, ", 5) + "HTTP/1.1 429, Retry-After"; got != want {
		t.Errorf("got %s", out)
	}
}
