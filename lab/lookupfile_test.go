package lab

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/mete/mete/internal/identity/table"
)

// BenchmarkLookupFile measures the time and memory that a file of accounts takes
// to load, what a collection then costs, and a hit on a random account.
func BenchmarkLookupFile(b *testing.B) {
	const csvRow = "%s,tenant-%d,pro,%d/month\n"
	const jsonRow = `{"api_key":"%s","tenant":"tenant-%d","plan":"pro","quota":"%d/month"}` + "\n"
	plain := func(i int) string { return fmt.Sprintf("sk_live_%032x", i) }
	hashed := func(i int) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(plain(i)))) }
	for _, c := range []struct {
		rows              int
		name, header, row string
		key               func(int) string
	}{
		{1e6, "plain.csv", "api_key,tenant,plan,quota\n", csvRow, plain},
		{1e6, "hashed.csv", "api_key_sha256,tenant,plan,quota\n", csvRow, hashed},
		{1e6, "plain.jsonl", "", jsonRow, plain},
		{1e7, "plain.csv", "api_key,tenant,plan,quota\n", csvRow, plain},
	} {
		b.Run(fmt.Sprintf("%d/%s", c.rows, c.name), func(b *testing.B) {
			file := must(os.Create(filepath.Join(b.TempDir(), c.name)))
			text := bufio.NewWriter(file)
			must(text.WriteString(c.header))
			for i := range c.rows {
				must(fmt.Fprintf(text, c.row, c.key(i), i, 1000*(1+i%20)))
			}
			must(0, text.Flush())
			must(0, file.Close())

			var before, after runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&before)
			start := time.Now()
			source := must(table.Open(table.Config{
				Path: file.Name(), By: "api_key", Fields: []string{"tenant", "plan", "quota"},
				Check: func(int, string) error { return nil },
			}))
			defer source.Close()
			loading := time.Since(start)
			runtime.GC()
			collecting := cpuSeconds(runtime.GC)
			runtime.ReadMemStats(&after)

			keys := make([]string, 1<<18)
			for i := range keys {
				keys[i] = plain(rand.IntN(c.rows))
			}
			room := make([]string, 3)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				_, known, err := source.Find(b.Context(), keys[i%len(keys)], netip.Addr{}, room)
				if !known {
					b.Fatal("an account is missing", err)
				}
			}
			b.ReportMetric(loading.Seconds(), "load-s")
			b.ReportMetric(float64(after.HeapAlloc-before.HeapAlloc)/1e6, "held-MB")
			b.ReportMetric(collecting*1000, "gc-cpu-ms")
		})
	}
}
