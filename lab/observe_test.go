package lab

import (
	"encoding/json/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/metrics"
	"github.com/mete/mete/rules"
)

// buildUnobserved compiles mete with an Engine.Observe that keeps no observer.
func buildUnobserved(b *testing.B) string {
	const keep = "e.observers.Store(&all)"
	path := must(filepath.Abs("../internal/engine/observe.go"))
	source := string(must(os.ReadFile(path)))
	if !strings.Contains(source, keep) {
		b.Fatalf("%s lacks %s", path, keep)
	}
	replace := map[string]string{path: writeTemp(b, "observe.go", strings.Replace(source, keep, "_ = all", 1))}
	overlay := writeTemp(b, "overlay.json", string(must(json.Marshal(map[string]any{"Replace": replace}))))
	binary := filepath.Join(b.TempDir(), "mete")
	if out, err := exec.Command("go", "-C", "..", "build", "-overlay", overlay, "-o", binary, "./cmd/mete").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	return binary
}

// BenchmarkObservedService sets /v1/take, with metrics, top keys and the default
// decision log, beside the same server with none.
func BenchmarkObservedService(b *testing.B) {
	observed, bare := buildProgram(b, "..", "./cmd/mete"), buildUnobserved(b)
	for _, way := range []struct {
		name, limit string
		refuses     bool
	}{{"admitted", "100000/min", false}, {"refused", "1/h", true}} {
		b.Run(way.name, func(b *testing.B) {
			script, rules := takeScript(b), perTenant(way.limit)
			duel(b, script, endpoint{"observed", startMete(b, observed, rules), way.refuses}, endpoint{"bare", startMete(b, bare, rules), way.refuses})
		})
	}
}

func tenantEngine(limit mete.Limit) *rules.Engine {
	return must(rules.New(rules.Set{
		Attributes: []rules.Attribute{{Name: "tenant"}},
		Rules:      []rules.Rule{{Name: "api", Key: []string{"tenant"}, Limit: limit}},
	}, must(mete.NewMemory())))
}

func takeAsTenant(b *testing.B, engine *rules.Engine, tenant string) bool {
	req := engine.NewRequest(rules.ViaAPI)
	defer req.Release()
	if err := req.Set("tenant", tenant); err != nil {
		b.Fatal(err)
	}
	return must(engine.Take(b.Context(), req)).Allowed()
}

// BenchmarkObservers times a decision on 1,000 keys, with and without metrics and top keys.
func BenchmarkObservers(b *testing.B) {
	var tenants [1000]string
	for i := range tenants {
		tenants[i] = "tenant-" + strconv.Itoa(i)
	}
	for way, count := range map[string]int64{"admitted": 1e9, "refused": 1} {
		b.Run(way, func(b *testing.B) {
			bare, observed := tenantEngine(mete.TokenBucket(count, time.Hour)), tenantEngine(mete.TokenBucket(count, time.Hour))
			metrics.New(observed)
			top.New(observed)
			ns := race(b, 1, 500_000, len(tenants), way == "admitted",
				contender{"bare", func(i int) bool { return takeAsTenant(b, bare, tenants[i]) }},
				contender{"observed", func(i int) bool { return takeAsTenant(b, observed, tenants[i]) }})
			b.ReportMetric(ns[1]-ns[0], "added-ns")
		})
	}
}

// BenchmarkObserversOnTenMillionKeys refuses each key, under a limit of 0 so that
// the store holds nothing, and reports what the observers have gained.
func BenchmarkObserversOnTenMillionKeys(b *testing.B) {
	engine, registry := tenantEngine(mete.TokenBucket(0, time.Hour)), prometheus.NewRegistry()
	registry.MustRegister(metrics.New(engine))
	top.New(engine)
	size := func() (series, heap float64) {
		for _, family := range must(registry.Gather()) {
			series += float64(len(family.GetMetric()))
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return series, float64(stats.HeapAlloc)
	}
	seriesBefore, heapBefore := size()
	for b.Loop() {
		for i := range 10_000_000 {
			takeAsTenant(b, engine, strconv.Itoa(i))
		}
	}
	series, heap := size()
	runtime.KeepAlive(engine)
	b.ReportMetric(series-seriesBefore, "new-series")
	b.ReportMetric(heap-heapBefore, "new-bytes")
}
