package lab

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/internal/fleet/refusal"
	"github.com/mete/mete/redisstore"
)

// BenchmarkWide times every interface on each store, under every algorithm, awkward
// inputs and features, and prints Markdown tables. A cell's name is
// Wide/STORE/INPUT/INTERFACE, so Wide/memory//envoy is a row and Wide/redis/skewed a column.
//
// The doors' handlers are called in process, so that the network hides nothing.
// Only the proxy, which has no work without one, is called over loopback.
func BenchmarkWide(b *testing.B) {
	var tables strings.Builder
	for _, store := range wideStores {
		b.Run(store.name, func(b *testing.B) {
			empty := store.start(b)
			for _, inputs := range [][]input{algorithmInputs(), awkwardInputs(store.crowd), featureInputs()} {
				figures := map[[2]string]float64{}
				for _, in := range inputs {
					b.Run(in.name, func(b *testing.B) {
						var kept mete.Store // a crowd takes seconds to fill, so the column shares one
						for _, w := range ways {
							if w.local && store.callers > 1 || w.lacks != nil && w.lacks(in) {
								continue
							}
							b.Run(w.name, func(b *testing.B) {
								c := cell{input: in, store: kept, callers: max(store.callers, w.callers)}
								if kept == nil && !w.local {
									if c.store = empty(); in.crowd {
										kept = c.store
										c.drive(b, viaShared(b, &c), 0, in.keys, new(atomic.Bool))
									}
								}
								figures[[2]string{w.name, in.name}] = c.measure(b, w)
							})
						}
					})
				}
				tables.WriteString(markdown(store.title, inputs, figures))
			}
		})
	}
	fmt.Println(tables.String())
}

const wideBudget = 2 << 30

var wideStores = []struct {
	name, title    string
	callers, crowd int
	start          func(*testing.B) (empty func() mete.Store)
}{
	{"memory", "in memory, ns", 1, 10_000_000, func(*testing.B) func() mete.Store {
		return func() mete.Store { return must(mete.NewMemory(mete.WithMaxMemory(wideBudget))) }
	}},
	{"redis", "on Redis, ns", 64, 1_000_000, func(b *testing.B) func() mete.Store {
		server := redistest.Start(b)
		store := must(redisstore.Open(server.URL, redisstore.WithTimeout(5*time.Second)))
		b.Cleanup(func() { _ = store.Close() })
		return func() mete.Store {
			server.Do("FLUSHALL")
			time.Sleep(refusal.Horizon) // until the store repeats no refusal of the last cell
			return store
		}
	}},
}

// A cell is one input on one store.
type cell struct {
	input
	store   mete.Store
	callers int
}

// measure returns the median round's length over its calls.
func (c *cell) measure(b *testing.B, w way) float64 {
	const rounds, length = 5, 50 * time.Millisecond
	caller, warm := w.open(b, c), c.keys
	if c.crowd && !w.local {
		warm = usualKeys
	}
	next := c.drive(b, caller, 0, warm, new(atomic.Bool))
	runtime.GC()
	var times []float64
	for range rounds * b.N {
		first, start, stop := next, time.Now(), new(atomic.Bool)
		time.AfterFunc(length, func() { stop.Store(true) })
		next = c.drive(b, caller, first, first+tapeLength/rounds/2, stop)
		times = append(times, float64(time.Since(start))/float64(next-first))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2], "ns/op")
	return times[len(times)/2]
}

// drive makes the calls numbered from first up to end, or until it is stopped,
// and returns the next number. Every verdict must be the intended one. All
// limits refuse on failure, so a degraded one would be unavailable.
func (c *cell) drive(b *testing.B, newCaller func() caller, first, end int, stop *atomic.Bool) int {
	var next atomic.Int64
	next.Store(int64(first))
	inParallel(b, b.Name(), c.callers, func(int) error {
		call := newCaller()
		for !stop.Load() {
			i := int(next.Add(1)) - 1
			if i >= end {
				break
			}
			want := mete.Allowed
			if c.refuses != nil && c.refuses(i) {
				want = mete.Limited
			}
			if got := call(c.key(i)); got != want {
				return fmt.Errorf("call %d was %v, not %v", i, got, want)
			}
		}
		return nil
	})
	return min(int(next.Load()), end)
}

// markdown leaves out the rows and columns that were not run.
func markdown(title string, inputs []input, figures map[[2]string]float64) string {
	inputs = slices.DeleteFunc(slices.Clone(inputs), func(in input) bool {
		return !slices.ContainsFunc(ways, func(w way) bool { return figures[[2]string{w.name, in.name}] > 0 })
	})
	if len(inputs) == 0 {
		return ""
	}
	text := "\n| " + title
	for _, in := range inputs {
		text += " | " + cmp.Or(in.title, in.name)
	}
	text += " |\n|---|" + strings.Repeat("--:|", len(inputs)) + "\n"
	for _, w := range ways {
		row, run := "| "+w.title+" |", false
		for _, in := range inputs {
			if ns := figures[[2]string{w.name, in.name}]; ns > 0 {
				row, run = row+" "+humanize.Comma(int64(ns)), true
			}
			row += " |"
		}
		if run {
			text += row + "\n"
		}
	}
	return text
}
