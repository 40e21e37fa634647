//go:build linux

package kube

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete/cmd/mete/e2e/internal/doctest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

var chart = metetest.Root("deploy/helm/mete")

// everyOption turns on each part of the chart that works with Redis.
const everyOption = `
redis: true
replicas: 3
envoy: true
secret: other
tlsSecret: certificate
clientCertificates: true
files: {accounts.csv: "key,plan\na,pro\n"}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
drain: {delaySeconds: 600, timeoutSeconds: 30}
args: [--store-timeout, 10s]
env: [{name: METE_LOG_DECISIONS, value: all}]
imagePullSecrets: [{name: pull}]
podAnnotations: {a: b}
nodeSelector: {a: b}
tolerations: [{key: a, operator: Exists}]
`

// helm runs with the required values and then these. It knows of no cluster but one that args name.
func helm(t *testing.T, values string, args ...string) *exec.Cmd {
	required := metetest.File(t, "required.yaml", "image: mete:test\nrules: |\n  "+oneAYear)
	cmd := exec.CommandContext(t.Context(), kubeProgram("helm"), args...)
	cmd.Args = append(cmd.Args, chart, "-f", required, "-f", metetest.File(t, "values.yaml", values))
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return cmd
}

// An object has the fields that the tests read, of any kind.
type object struct {
	Kind string
	Data map[string]string
	Spec struct {
		Replicas  int
		Strategy  struct{ Type string }
		Template  struct{ Spec podSpec }
		Ports     []servicePort
		Endpoints []struct {
			Port, Path    string
			Authorization struct{ Credentials secretKey }
		}
	}
}

type servicePort struct {
	Name       string
	TargetPort string `yaml:"targetPort"`
}

// render returns a release's objects, by kind.
func render(t *testing.T, values string) map[string]object {
	t.Helper()
	objects := map[string]object{}
	documents := yaml.NewDecoder(bytes.NewReader(output(t, helm(t, values, "template", "mete"))))
	for {
		var o object
		err := documents.Decode(&o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		check(t, err)
		objects[o.Kind] = o
	}
}

func TestTheChartPassesLint(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"", everyOption} {
		output(t, helm(t, values, "lint", "--strict"))
	}
}

func TestPodsRunSideBySideOnlyWithRedis(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]struct {
		replicas            int
		strategy            string
		hasClaim, hasBudget bool
	}{
		"":                           {1, "Recreate", true, false},
		"state: {persistent: false}": {1, "Recreate", false, false},
		"redis: true":                {2, "RollingUpdate", false, true},
		"{redis: true, replicas: 1}": {1, "RollingUpdate", false, false},
	} {
		objects := render(t, values)
		got := want
		got.replicas = objects["Deployment"].Spec.Replicas
		got.strategy = objects["Deployment"].Spec.Strategy.Type
		_, got.hasClaim = objects["PersistentVolumeClaim"]
		_, got.hasBudget = objects["PodDisruptionBudget"]
		if got != want {
			t.Errorf("%q: got %+v, want %+v", values, got, want)
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"replicas: 2":               "need redis=true",
		"clientCertificates: true":  "needs tlsSecret",
		"replicas: 0":               "replicas",
		`image: ""`:                 "image is required",
		`rules: ""`:                 "rules is required",
		"replica: 2":                "replica",
		"redis: redis://somewhere":  "redis",
		"files: {rules.yaml: text}": "rules.yaml",
	} {
		out, err := helm(t, values, "template", "mete").CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%q: got %v: %s", values, err, out)
		}
	}
}

func TestAPodHasTimeToDrain(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]int{"": 30, everyOption: 635} {
		if got := render(t, values)["Deployment"].Spec.Template.Spec.Grace; got != want {
			t.Errorf("got %d s, want %d", got, want)
		}
	}
}

func TestTheManualsValuesFitTheChart(t *testing.T) {
	t.Parallel()
	const page = "docs/reference/kubernetes.md"
	for _, b := range doctest.Own(t, page) {
		output(t, helm(t, b.Text, "template", "mete"))
	}
	var values map[string]any
	check(t, yaml.Unmarshal(must(os.ReadFile(chart+"/values.yaml")), &values))
	spans := doctest.Read(t, page).Spans
	for name := range values {
		if !slices.ContainsFunc(spans, func(span string) bool { return strings.Split(span, ".")[0] == name }) {
			t.Errorf("%s lacks the value %s", page, name)
		}
	}
}
