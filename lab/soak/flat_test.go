//go:build soak

package soak

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete/internal/fleet/redistest"
)

const mib = 1 << 20

// residentCap is what docs/reference/operations.md tells users to give a process.
const residentCap = 2*maxMemory + 100*mib

// gauges may rise by their slack from the run's second third to its last.
var gauges = []struct {
	name, series string
	unit, slack  float64
}{
	{"resident MiB", "process_resident_memory_bytes", mib, 4},
	{"heap goal MiB", "go_memstats_next_gc_bytes", mib, 2}, // twice what the last collection left
	{"table KiB", "mete_memory_bytes", 1 << 10, 128},
	{"outage table KiB", "mete_redis_local_memory_bytes", 1 << 10, 128},
	{"goroutines", "go_goroutines", 1, 4},
	{"open files", "process_open_fds", 1, 4},
}

type sample struct {
	nodes     map[string]map[string]float64 // by name, the proxy included
	redisKeys float64                       // 0 while it is away
}

func measure(t *testing.T, f *fleet, redis *redistest.Server) (s sample) {
	s.nodes = map[string]map[string]float64{}
	for _, n := range f.processes() {
		series, err := n.metrics()
		if err != nil {
			t.Errorf("%s: %v", n.name, err)
		}
		s.nodes[n.name] = series
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	s.redisKeys = float64(redis.Client().DBSize(ctx).Val())
	return s
}

func checkFlat(t *testing.T, f *fleet, samples []sample) {
	t.Logf("%-26s %8s %8s %8s %8s", "median of each third", "first", "second", "last", "peak")
	check := func(name string, slack float64, read func(sample) float64) (peak float64) {
		var medians [3]float64
		for i := range medians {
			var values []float64
			for _, s := range samples[i*len(samples)/3 : (i+1)*len(samples)/3] {
				values = append(values, read(s))
			}
			slices.Sort(values)
			medians[i], peak = values[len(values)/2], max(peak, slices.Max(values))
		}
		t.Logf("%-26s %8.1f %8.1f %8.1f %8.1f", name, medians[0], medians[1], medians[2], peak)
		if peak == 0 {
			t.Errorf("%s was never measured", name)
		}
		if medians[2] > medians[1]+slack {
			t.Errorf("%s rose by more than %v", name, slack)
		}
		return peak
	}
	for _, g := range gauges {
		for _, n := range f.processes() {
			if n.name == f.proxy.name && strings.HasPrefix(g.series, "mete_redis_") {
				continue
			}
			peak := check(g.name+", "+n.name, g.slack, func(s sample) float64 { return s.nodes[n.name][g.series] / g.unit })
			if g.series == "process_resident_memory_bytes" && peak*g.unit > residentCap {
				t.Errorf("%s took more than %d MiB", n.name, residentCap/mib)
			}
		}
	}
	check("keys in Redis", 1000, func(s sample) float64 { return s.redisKeys })
}
