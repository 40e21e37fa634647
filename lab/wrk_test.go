package lab

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// buildProgram compiles a main package, named as from the module in dir.
func buildProgram(b *testing.B, dir, pkg string) string {
	binary := filepath.Join(b.TempDir(), filepath.Base(pkg))
	if out, err := exec.Command("go", "-C", dir, "build", "-o", binary, pkg).CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	return binary
}

// startServer runs a program until the benchmark ends, and returns the URL of
// the address that it logs as listen=HOST:PORT.
func startServer(b *testing.B, binary string, args ...string) string {
	return loggedURL(startLogging(b, binary, args...), "listen")
}

// loggedURL returns the URL of the address that a line gives as name=HOST:PORT.
func loggedURL(line, name string) string {
	return "http://" + regexp.MustCompile(`\s` + name + `=(\S+)`).FindStringSubmatch(line)[1]
}

// startLogging is startServer, and returns the whole line of the log.
func startLogging(b *testing.B, binary string, args ...string) string {
	line, _ := startProcess(b, binary, args...)
	return line
}

// startProcess is startLogging, and returns the process's ID too.
func startProcess(b *testing.B, binary string, args ...string) (line string, pid int) {
	cmd := exec.Command(binary, args...)
	log := bufio.NewReader(must(cmd.StderrPipe()))
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	listen := regexp.MustCompile(`\s(listen|admin)=(\S+)`)
	for seen := ""; ; {
		line, err := log.ReadString('\n')
		if seen += line; err != nil {
			b.Fatalf("%s did not start:\n%s", binary, seen)
		}
		if listen.MatchString(line) {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return line, cmd.Process.Pid
		}
	}
}

func writeTemp(b *testing.B, name, text string) string {
	path := filepath.Join(b.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		b.Fatal(err)
	}
	return path
}

// wrkScript returns a script that sends one request per key in turn. request is
// a Lua expression in the key's number i. Requests are made ahead of time, so
// that wrk leaves as much of the machine as it can to the server.
func wrkScript(b *testing.B, keys int, request string) string {
	return writeTemp(b, "load.lua", fmt.Sprintf(`
local requests, last = {}, 0
function init()
  for i = 1, %d do requests[i] = %s end
end
function request()
  last = last %% #requests + 1
  return requests[last]
end`, keys, request))
}

// endpoint is one server in a duel. Nearly all of its answers must be 2xx, or
// nearly none if it refuses.
type endpoint struct {
	name, url string
	refuses   bool
}

// duel sends the same load to two servers in alternating rounds. It reports
// each one's median requests a second, and the median of the rounds' ratios.
func duel(b *testing.B, script string, subject, baseline endpoint) {
	const rounds = 7
	var subjects, baselines, ratios []float64
	subject.load(b, script) // warms it up
	for b.Loop() {
		for range rounds {
			base, own := baseline.load(b, script), subject.load(b, script)
			subjects, baselines, ratios = append(subjects, own), append(baselines, base), append(ratios, own/base)
		}
	}
	for unit, values := range map[string][]float64{subject.name + "-req/s": subjects, baseline.name + "-req/s": baselines, "ratio": ratios} {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
	b.ReportMetric(0, "ns/op")
}

// load runs wrk for a second on 64 connections, and returns requests a second.
func (e endpoint) load(b *testing.B, script string) float64 {
	out, err := exec.Command("wrk", "-t1", "-c64", "-d1s", "-s", script, e.url).CombinedOutput()
	figure := func(pattern string) float64 {
		if m := regexp.MustCompile(pattern).FindSubmatch(out); m != nil {
			return must(strconv.ParseFloat(string(m[1]), 64))
		}
		return 0
	}
	total, wrong := figure(`(\d+) requests in`), figure(`Non-2xx or 3xx responses: (\d+)`)
	if e.refuses {
		wrong = total - wrong
	}
	if err != nil || total == 0 || wrong > total/10 || strings.Contains(string(out), "Socket errors") {
		b.Fatalf("wrk on %s: %v\n%s", e.name, err, out)
	}
	return figure(`Requests/sec:\s+([\d.]+)`)
}
