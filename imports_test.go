package mete_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/mete/mete"

var (
	redis      = []string{"github.com/redis/go-redis/v9", "github.com/cespare/xxhash/v2", "go.uber.org/atomic", "golang.org/x/sys"}
	prometheus = []string{
		"github.com/beorn7/perks", "github.com/cespare/xxhash/v2", "github.com/munnerz/goautoneg", "github.com/prometheus/client_golang", "github.com/prometheus/client_model",
		"github.com/pandatix/go-abnf", "github.com/prometheus/common", "github.com/prometheus/procfs", "golang.org/x/sys", "google.golang.org/protobuf",
	}
)

// thirdParty lists the modules that each package may bring into a user's
// build, directly or not. Only the binary and its internal packages go unlisted.
var thirdParty = map[string][]string{
	"":                      nil,
	"/grpclimit":            {"google.golang.org/grpc", "google.golang.org/protobuf", "google.golang.org/genproto/googleapis/rpc", "golang.org/x/net", "golang.org/x/sys", "golang.org/x/text"},
	"/httplimit":            nil,
	"/internal/count/algo":  nil,
	"/internal/count/table": nil,
	"/metrics":              prometheus,
	"/metrics/redismetrics": slices.Concat(prometheus, redis),
	"/pace":                 nil,
	"/redisstore":           redis,
	"/rulefile":             {"go.yaml.in/yaml/v4", "github.com/fsnotify/fsnotify", "golang.org/x/sys"},
	"/rules":                nil,
	"/storetest":            nil,
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list %v: %v\n%s", args, err, &stderr)
	}
	return slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
}

func TestPackagesImportOnlyTheirOwnDependencies(t *testing.T) {
	for pkg, allowed := range thirdParty {
		for _, dep := range goList(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", module+pkg) {
			if dep != module && !slices.Contains(allowed, dep) {
				t.Errorf("%s depends on %s", module+pkg, dep)
			}
		}
	}
}

func TestEveryPublicPackageDeclaresItsDependencies(t *testing.T) {
	for _, path := range goList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...") {
		pkg := strings.TrimPrefix(path, module)
		if _, listed := thirdParty[pkg]; !listed && !strings.Contains(pkg, "/internal/") {
			t.Errorf("%s has no row in thirdParty", path)
		}
	}
}

func TestArithmeticAndTableStandAlone(t *testing.T) {
	for pkg, banned := range map[string][]string{
		"/internal/count/algo":  {module + "/internal/count/table", "sync", "os", "io"},
		"/internal/count/table": {module + "/internal/count/algo"},
	} {
		for _, dep := range goList(t, "-f", `{{join .Imports " "}}`, module+pkg) {
			if slices.Contains(banned, dep) {
				t.Errorf("%s imports %s", module+pkg, dep)
			}
		}
	}
}

// go install refuses a module that has a replace directive.
func TestModuleReplacesNothing(t *testing.T) {
	if replaced := goList(t, "-deps", "-f", "{{with .Module}}{{if .Replace}}{{.Path}}{{end}}{{end}}", "./..."); len(replaced) > 0 {
		t.Errorf("go.mod replaces %v", replaced)
	}
}
