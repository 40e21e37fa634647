//go:build soak

package soak

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/mete/mete/internal/fleet/redistest"
)

//go:embed rules.yaml
var baseRules string

const (
	nodes = 3

	// The kernel ends a node that maps more than memoryCap. That counts pages
	// that were never touched, so what is resident has a check of its own.
	memoryCap = 256 << 20
	maxMemory = 16 << 20
)

type node struct {
	name       string
	api, admin string // URLs
	envoy      rls.RateLimitServiceClient
	process    *exec.Cmd
}

type fleet struct {
	binary, dir string
	nodes       [nodes]node
	proxy       node
	upstream    upstream
	rules       string // the file's path
	version     string
	reloads     int
}

func startFleet(t *testing.T, store string) *fleet {
	dir := t.TempDir()
	binary := filepath.Join(dir, "mete")
	build := exec.Command("go", "-C", "../..", "build", "-trimpath", "-o", binary, "./cmd/mete")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	f := &fleet{binary: binary, dir: dir, rules: filepath.Join(dir, "rules.yaml")}
	f.reload(t, 0)
	for i := range f.nodes {
		envoy := freeAddress(t)
		f.nodes[i] = f.start(t, fmt.Sprint("node-", i), maxMemory, "serve", "--rules", f.rules, "--store", store,
			"--nodes", fmt.Sprint(nodes), "--envoy-listen", envoy, "--forward-auth", "traefik")
		conn := must(grpc.NewClient(envoy, grpc.WithTransportCredentials(insecure.NewCredentials())))
		t.Cleanup(func() { _ = conn.Close() })
		f.nodes[i].envoy = rls.NewRateLimitServiceClient(conn)
	}
	f.startProxy(t)
	for _, n := range f.nodes {
		redistest.Await(t, "a node to count the others", func() bool {
			m, _ := n.metrics()
			return m["mete_redis_nodes"] == nodes
		})
	}
	return f
}

func freeAddress(t *testing.T) string { return "127.0.0.1:" + redistest.FreePort(t) }

// start runs a process under the memory cap, and waits until it answers.
func (f *fleet) start(t *testing.T, name string, budget int, args ...string) node {
	api, admin := freeAddress(t), freeAddress(t)
	process := exec.Command("prlimit", fmt.Sprint("--data=", memoryCap), f.binary)
	process.Args = append(process.Args, args...)
	process.Args = append(process.Args, "--listen", api, "--admin-listen", admin,
		"--max-memory", fmt.Sprint(budget), "--state-file", filepath.Join(f.dir, name+".state"))
	log := must(os.Create(filepath.Join(f.dir, name+".log")))
	process.Stderr = log
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_, _, _ = process.Process.Kill(), process.Wait(), log.Close()
		if text := must(os.ReadFile(log.Name())); t.Failed() {
			t.Logf("the end of %s's log:\n%s", name, text[max(len(text)-1000, 0):])
		}
	})
	n := node{name: name, api: "http://" + api, admin: "http://" + admin, process: process}
	redistest.Await(t, name+" to answer", func() bool {
		_, err := n.metrics()
		return err == nil
	})
	return n
}

func (f *fleet) processes() []node { return append(f.nodes[:], f.proxy) }

// reload replaces the rules with ones whose last rule has a new name. Every
// other time, it sends SIGHUP too.
func (f *fleet) reload(t *testing.T, i int) {
	text := fmt.Appendf(nil, "%s  - {name: passing-%d, match: {path: /churn}, key: [ip], limit: 5/s}\n", baseRules, i)
	f.version, f.reloads = fmt.Sprintf("%x", sha256.Sum256(text))[:12], i
	err := os.WriteFile(f.rules+".new", text, 0o600)
	if err == nil {
		err = os.Rename(f.rules+".new", f.rules)
	}
	if err != nil {
		t.Error(err)
	}
	if i%2 == 1 {
		for _, n := range f.nodes {
			_ = n.process.Process.Signal(syscall.SIGHUP) // a dead node shows in its answers
		}
	}
}

// metrics returns each series by its name and labels.
func (n node) metrics() (map[string]float64, error) {
	response, err := client.Get(n.admin + "/metrics")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	series := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if f := strings.Fields(line); len(f) == 2 && response.StatusCode == http.StatusOK {
			series[f[0]], _ = strconv.ParseFloat(f[1], 64)
		}
	}
	return series, err
}

// checkWell checks that every node has come through, on the last rules.
func (f *fleet) checkWell(t *testing.T) {
	time.Sleep(2 * time.Second) // a reload may take one
	cpu := 0.0
	for i, n := range f.nodes {
		m, err := n.metrics()
		if err != nil {
			t.Errorf("node %d: %v", i, err)
			continue
		}
		for name, want := range map[string]float64{
			`mete_rules_info{version="` + f.version + `"}`: 1,
			"mete_rules_reload_failures_total":             0,
			"mete_redis_breaker_open":                      0,
			"mete_redis_nodes":                             nodes,
		} {
			if got, ok := m[name]; !ok || got != want {
				t.Errorf("node %d: %s is %v (present: %v), want %v", i, name, got, ok, want)
			}
		}
		if m[`mete_rule_shadow_refusals_total{rule="churn-shadow"}`] == 0 {
			t.Errorf("node %d: the shadow rule counted no refusal", i)
		}
		cpu += m["process_cpu_seconds_total"]
	}
	t.Logf("%d reloads; the nodes used %.2f of a core together", f.reloads, cpu/length.Seconds())
}

func (f *fleet) stop(t *testing.T) {
	for _, n := range f.processes() {
		_ = n.process.Process.Signal(syscall.SIGTERM) // Wait tells of a node that was dead
		if err := n.process.Wait(); err != nil {
			t.Errorf("%s: %v", n.name, err)
		}
	}
}
