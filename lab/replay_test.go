package lab

import (
	"bufio"
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"testing"
	"time"
)

const replayRules = `rules:
  - {name: per-client, key: [ip], limit: 100/min}
  - {name: login, match: {method: POST, path: /login}, key: [ip], algorithm: sliding-log, limit: 5/15m, count_status: [401]}`

// writeLog makes a combined log of 500 requests a second, each up to two seconds
// out of order. Clients and paths follow Zipf's law or, if distinct, never repeat.
func writeLog(b *testing.B, lines int, distinct bool) string {
	file := must(os.Create(filepath.Join(b.TempDir(), "access.log")))
	out := bufio.NewWriterSize(file, 1<<20)
	random := rand.New(rand.NewPCG(1, 2))
	clients, pages := rand.NewZipf(random, 1.1, 10, 1_000_000), rand.NewZipf(random, 1.1, 2, 50_000)
	agents := []string{
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36",
		"Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.1 Mobile/15E148 Safari/604.1",
		"Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
	}
	for i := range lines {
		client, page := clients.Uint64(), pages.Uint64()
		if distinct {
			client, page = uint64(i), uint64(i)
		}
		request, status := fmt.Sprintf("GET /shop/items/%d/reviews?page=%d", page, i%7), 200
		if i%50 == 0 {
			request, status = "POST /login", []int{200, 401}[random.IntN(2)]
		}
		stamp := time.Unix(1800000000+int64(i/500-random.IntN(3)), 0).UTC().Format("02/Jan/2006:15:04:05 -0700")
		fmt.Fprintf(out, "10.%d.%d.%d - - [%s] \"%s HTTP/1.1\" %d %d \"https://www.example.com/shop/\" \"%s\"\n",
			byte(client>>16), byte(client>>8), byte(client), stamp, request, status, random.IntN(50_000), agents[client%3])
	}
	if err := out.Flush(); err != nil {
		b.Fatal(err)
	}
	if err := file.Close(); err != nil {
		b.Fatal(err)
	}
	return file.Name()
}

// timeProgram returns a program's output, seconds and peak resident megabytes.
func timeProgram(b *testing.B, program string, args ...string) (out []byte, seconds, megabytes float64) {
	// Linux starts a child's peak at its parent's, so this process resets its own.
	debug.FreeOSMemory()
	must(0, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0o600))
	cmd, start := exec.Command(program, args...), time.Now()
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("%s: %v", program, err)
	}
	return out, time.Since(start).Seconds(), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6
}

// BenchmarkReplay times the real binary from start to exit. On the shortest log
// it sets GoAccess beside it, which only reads and writes no report.
func BenchmarkReplay(b *testing.B) {
	binary := buildProgram(b, "..", "./cmd/mete")
	for _, c := range []struct {
		name, rules    string
		lines          int
		distinct, peer bool
	}{
		{"million", replayRules, 1_000_000, false, true},
		{"ten-million", replayRules, 10_000_000, false, false},
		{"all-distinct-and-refused", "rules: [{name: none, key: [ip], limit: 0/s}]", 10_000_000, true, false},
	} {
		b.Run(c.name, func(b *testing.B) {
			log := writeLog(b, c.lines, c.distinct)
			out, seconds, megabytes := timeProgram(b, binary, "replay", "--json", "--rules", writeTemp(b, "rules.yaml", c.rules), log)
			var summary struct {
				Requests int `json:"requests"`
				Refused  int `json:"refused"`
			}
			if err := json.Unmarshal(out, &summary); err != nil || summary.Requests != c.lines || summary.Refused == 0 {
				b.Fatalf("got %s", out)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(c.lines)/seconds, "lines/s")
			b.ReportMetric(megabytes, "MB")
			b.ReportMetric(float64(must(os.Stat(log)).Size())/float64(c.lines), "B/line")
			b.ReportMetric(100*float64(summary.Refused)/float64(c.lines), "%refused")
			if c.peer {
				_, peer, _ := timeProgram(b, "goaccess", log, "--log-format=COMBINED", "--no-global-config", "--process-and-exit", "--no-progress")
				b.ReportMetric(float64(c.lines)/peer, "goaccess-lines/s")
				b.ReportMetric(peer/seconds, "x-goaccess")
			}
		})
	}
}
