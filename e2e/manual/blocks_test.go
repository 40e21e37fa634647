package manual

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/e2e/internal/doctest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// covered has the test of each kind of block.
var covered = map[string]string{
	"go":      "TestGoBlocksCompile",
	"sh":      "TestCommandsInTheManualParse",
	"console": "TestOutputInTheManualIsReal",
	"text":    "TestOutputInTheManualIsReal",
	"yaml":    "TestRuleFilesLoad",
	"json":    "TestJSONParses",
	"http":    "TestRequestsParse",
}

// drawings are blocks with nothing to run, by page and first words.
var drawings = map[string]string{"docs/architecture.md": "door ", "docs/reference/redis.md": "mete:1:{"}

// testFiles returns the source of the file that has each test.
func testFiles(t *testing.T) map[string]string {
	files, declaration := map[string]string{}, regexp.MustCompile(`(?m)^func (Test\w+)`)
	err := filepath.WalkDir(metetest.Root(""), func(name string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(name, "_test.go") {
			source := string(must(os.ReadFile(name)))
			for _, m := range declaration.FindAllStringSubmatch(source, -1) {
				files[m[1]] = source
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestEveryBlockHasATest(t *testing.T) {
	files := testFiles(t)
	for kind, name := range covered {
		if !strings.Contains(files[name], `"`+kind+`"`) {
			t.Errorf("no test %s reads blocks of %s", name, kind)
		}
	}
	for _, page := range doctest.Pages(t) {
		for _, b := range page.Blocks {
			start, hasDrawing := drawings[page.Path]
			switch {
			case b.Test != "":
				if !strings.Contains(files[b.Test], page.Path) {
					t.Errorf("%s: no test %s reads this page", b, b.Test)
				}
			case covered[b.Kind] == "" && (!hasDrawing || !strings.HasPrefix(b.Text, start)):
				t.Errorf("%s: no test covers a block labelled %q; see CONTRIBUTING.md", b, b.Kind)
			}
		}
	}
}

func TestRuleFilesLoad(t *testing.T) {
	for _, b := range doctest.Blocks(t, "yaml") {
		file, err := rulefile.Parse("rules.yaml", []byte(b.Text))
		if err == nil {
			_, err = rules.New(file.Set, must(mete.NewMemory()))
		}
		if err != nil {
			t.Errorf("%s: %v", b, err)
		}
	}
}

func TestJSONParses(t *testing.T) {
	for _, b := range doctest.Blocks(t, "json") {
		for values := jsontext.NewDecoder(strings.NewReader(b.Text)); values.InputOffset() < int64(len(strings.TrimSpace(b.Text))); {
			value, err := values.ReadValue()
			if err == nil {
				err = parseAsItsReader(value)
			}
			if err != nil {
				t.Errorf("%s: %v", b, err)
				break
			}
		}
	}
}

func parseAsItsReader(value []byte) (err error) {
	var has struct{ Time, Attributes, Threshold, MethodConfig any }
	switch err = json.Unmarshal(value, &has, json.MatchCaseInsensitiveNames(true)); {
	case has.Time != nil:
		_, _, err = new(wire.Parser).ParseTimed(value)
	case has.Attributes != nil && has.Threshold == nil: // an event has attributes too
		_, err = new(wire.Parser).Parse(value)
	case has.MethodConfig != nil:
		var client *grpc.ClientConn // it connects only when called
		client, err = grpc.NewClient("passthrough:unused", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultServiceConfig(string(value)))
		if err == nil {
			err = client.Close()
		}
	}
	return err
}

func TestRequestsParse(t *testing.T) {
	for _, b := range doctest.Blocks(t, "http") {
		for line := range strings.Lines(b.Text) {
			target, rest, _ := strings.Cut(line, "{")
			var p wire.Parser
			var err error
			switch body := []byte("{" + rest); strings.TrimSpace(target) {
			case "POST /v1/take":
				_, err = p.Parse(body)
			case "POST /v1/settle":
				_, _, err = p.ParseSettle(body)
			case "POST /v1/renew":
				_, _, err = p.ParseRenew(body)
			case "POST /v1/reset":
				_, _, err = p.ParseReset(body)
			case "POST /v1/usage":
				_, err = p.ParseUsage(body)
			case "POST /v1/grant":
				_, err = p.ParseGrant(body)
			default:
				err = fmt.Errorf("there is no call %q", target)
			}
			if err != nil {
				t.Errorf("%s: %v", b, err)
			}
		}
	}
}

func TestPrometheusAcceptsTheManual(t *testing.T) {
	for _, b := range doctest.Own(t, "docs/reference/metrics.md") {
		text, args := b.Text, []string{"check", "config", "--syntax-only"}
		if b.Kind == "promql" {
			text, args = fmt.Sprintf("groups: [{name: manual, rules: [{record: sample, expr: %q}]}]", b.Text), []string{"check", "rules"}
		}
		file := filepath.Join(t.TempDir(), "sample.yaml")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.CommandContext(t.Context(), "promtool", append(args, file)...).CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", b, err, out)
		}
	}
}

func TestLinksResolve(t *testing.T) {
	for _, page := range doctest.Pages(t) {
		for _, link := range page.Links {
			to := must(url.Parse(link))
			if to.IsAbs() {
				continue
			}
			target := page.Path
			if to.Path != "" {
				target = path.Join(path.Dir(page.Path), to.Path)
			}
			if _, err := os.Stat(metetest.Root(target)); err != nil {
				t.Errorf("%s: %s leads to no file", page.Path, link)
			} else if to.Fragment != "" && !slices.Contains(doctest.Read(t, target).Anchors, to.Fragment) {
				t.Errorf("%s: %s leads to no heading", page.Path, link)
			}
		}
	}
}

func TestEveryPageIsListed(t *testing.T) {
	readme := doctest.Read(t, "README.md")
	index := doctest.Read(t, "docs/reference/README.md")
	for _, page := range doctest.Pages(t) {
		folder, name := path.Split(page.Path)
		list, link := readme, page.Path
		if folder == "docs/reference/" && page.Path != index.Path {
			list, link = index, name
		}
		if folder != "" && !slices.Contains(list.Links, link) {
			t.Errorf("%s has no link to %s", list.Path, page.Path)
		}
	}
}

func TestTheContributorsGuideNamesRealFiles(t *testing.T) {
	isPath := regexp.MustCompile(`^\w[\w/.-]*(/|\.(go|lua|md|json))$`)
	for _, span := range doctest.Read(t, "CONTRIBUTING.md").Spans {
		if _, err := os.Stat(metetest.Root(span)); err != nil && isPath.MatchString(span) {
			t.Errorf("there is no %s", span)
		}
	}
}
