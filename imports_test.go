package mete_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/mete/mete"

var (
	redis = []string{
		"github.com/redis/go-redis/v9", "github.com/cespare/xxhash/v2", "go.uber.org/atomic", "golang.org/x/sys",
	}
	prometheus = []string{
		"github.com/beorn7/perks", "github.com/cespare/xxhash/v2", "github.com/munnerz/goautoneg",
		"github.com/prometheus/client_golang", "github.com/prometheus/client_model", "github.com/pandatix/go-abnf",
		"github.com/prometheus/common", "github.com/prometheus/procfs", "golang.org/x/sys", "google.golang.org/protobuf",
	}
	grpc = []string{
		"google.golang.org/grpc", "google.golang.org/protobuf", "google.golang.org/genproto/googleapis/rpc",
		"golang.org/x/net", "golang.org/x/sys", "golang.org/x/text",
	}
	jwt  = []string{"github.com/golang-jwt/jwt/v5", "github.com/MicahParks/jwkset", "golang.org/x/time"}
	yaml = []string{"go.yaml.in/yaml/v4", "github.com/fsnotify/fsnotify", "golang.org/x/sys"}
)

// thirdParty lists the modules that each package may bring into a user's
// build, directly or not. Only the binary and its internal packages go unlisted.
var thirdParty = map[string][]string{
	"":                      nil,
	"/grpclimit":            grpc,
	"/httplimit":            nil,
	"/internal/count/algo":  nil,
	"/internal/count/table": nil,
	"/jwtverify":            jwt,
	"/metrics":              prometheus,
	"/metrics/redismetrics": slices.Concat(prometheus, redis),
	"/pace":                 nil,
	"/redisstore":           redis,
	"/rulefile":             slices.Concat(yaml, jwt),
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

// layers run from the bottom up. A package may import those in its own folder,
// and those in a lower layer. It belongs to the longest folder that holds it.
var layers = [][]string{
	{"/internal/count", "/internal/observe/warn"},
	{""},
	{"/internal/text", "/internal/observe"},
	{"/internal/fleet", "/internal/identity"},
	{"/internal/engine"},
	{"/rules"},
	{"/internal/text/header", "/internal/text/grpcstatus", "/internal/observe/tally"}, // they report a rules.Result
	{"/grpclimit", "/httplimit", "/jwtverify", "/pace", "/redisstore", "/rulefile", "/storetest"},
	{"/metrics"},
	{"/cmd/mete", "/examples", "/scripts"},
}

func within(pkg, folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

// placeOf returns the folder that a package belongs to, and its layer.
func placeOf(t *testing.T, pkg string) (folder string, layer int) {
	t.Helper()
	for i, folders := range layers {
		for _, f := range folders {
			if within(pkg, f) && len(f) >= len(folder) {
				folder = f
				layer = i
			}
		}
	}
	if folder == "" && pkg != "" {
		t.Errorf("%s is in no layer", pkg)
	}
	return folder, layer
}

// An edge is one import, with the module's path left off.
type edge struct{ from, to string }

// edges returns the imports within the module. Those of tests are not among them.
func edges(t *testing.T) (all []edge) {
	t.Helper()
	for _, pair := range goList(t, "-f", "{{range .Imports}}{{$.ImportPath}},{{.}} {{end}}", "./...") {
		from, to, _ := strings.Cut(pair, ",")
		if within(to, module) {
			all = append(all, edge{strings.TrimPrefix(from, module), strings.TrimPrefix(to, module)})
		}
	}
	if len(all) == 0 {
		t.Fatal("no import was found")
	}
	return all
}

func TestPackagesImportOnlyWhatLiesBeneath(t *testing.T) {
	for _, e := range edges(t) {
		fromFolder, fromLayer := placeOf(t, e.from)
		toFolder, toLayer := placeOf(t, e.to)
		if fromFolder != toFolder && toLayer >= fromLayer {
			t.Errorf("%s imports %s, which is not beneath it", module+e.from, module+e.to)
		}
	}
}

// doorOf returns the door that a package is part of, or "". What doors share, such
// as access and listen, and the API's wire format, is part of none.
func doorOf(pkg string) string {
	const folder = "/cmd/mete/internal/door/"
	rest, inFolder := strings.CutPrefix(pkg, folder)
	if !inFolder || slices.Contains([]string{"access", "listen", "llm", "api/wire"}, rest) {
		return ""
	}
	door, _, _ := strings.Cut(rest, "/")
	return door
}

func TestDoorsDoNotImportEachOther(t *testing.T) {
	for _, e := range edges(t) {
		door := doorOf(e.to)
		if door != "" && within(e.from, "/cmd/mete/internal/door") && doorOf(e.from) != door {
			t.Errorf("%s imports the door %s", module+e.from, door)
		}
	}
}

// The zone database is large, so it is for a program to choose. Only tests link storetest.
func TestOnlyProgramsEmbedTimeZones(t *testing.T) {
	const importsOfLibraries = `{{if ne .Name "main"}}{{range .Imports}}{{$.ImportPath}},{{.}} {{end}}{{end}}`
	for _, pair := range goList(t, "-f", importsOfLibraries, "./...") {
		from, to, _ := strings.Cut(pair, ",")
		if to == "time/tzdata" && from != module+"/storetest" {
			t.Errorf("%s imports time/tzdata", from)
		}
	}
	if !slices.Contains(goList(t, "-deps", "./cmd/mete"), "time/tzdata") {
		t.Error("the binary has no time zones")
	}
}

func TestLibrariesForTestsStayInTheirOwnModules(t *testing.T) {
	required, err := os.ReadFile("go.mod")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"chromedp", "goldmark", "mvdan.cc/sh", "kin-openapi", "jsonschema"} {
		if strings.Contains(string(required), name) {
			t.Errorf("go.mod requires %s; its tests belong in e2e/", name)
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
