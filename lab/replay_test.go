package lab

import (
	"encoding/json/v2"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"
)

const replayRules = `rules:
  - {name: per-client, key: [ip], limit: 100/min}
  - {name: login, match: {method: POST, path: /login}, key: [ip], algorithm: sliding-log, limit: 5/15m, count_status: [401]}`

// A programRun is a program's output, and what it cost.
type programRun struct {
	out                            []byte
	seconds, cpuSeconds, megabytes float64
}

func timeProgram(b *testing.B, program string, args ...string) programRun {
	// Linux starts a child's peak at its parent's, so this process resets its own.
	debug.FreeOSMemory()
	must(0, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0o600))
	cmd, start := exec.Command(program, args...), time.Now()
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("%s: %v", program, err)
	}
	return programRun{
		out:        out,
		seconds:    time.Since(start).Seconds(),
		cpuSeconds: (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(),
		megabytes:  float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6,
	}
}

// timeReplay reports on the real binary from start to exit, and returns its seconds.
func timeReplay(b *testing.B, binary, rules, log string, lines int) float64 {
	run := timeProgram(b, binary, "replay", "--json", "--rules", writeTemp(b, "rules.yaml", rules), log)
	var summary struct {
		Requests int `json:"requests"`
		Refused  int `json:"refused"`
	}
	if err := json.Unmarshal(run.out, &summary); err != nil || summary.Requests != lines || summary.Refused == 0 {
		b.Fatalf("got %s", run.out)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(lines)/run.seconds, "lines/s")
	b.ReportMetric(float64(lines)/run.cpuSeconds, "lines/cpu-s")
	b.ReportMetric(run.megabytes, "MB")
	b.ReportMetric(float64(must(os.Stat(log)).Size())/float64(lines), "B/line")
	b.ReportMetric(100*float64(summary.Refused)/float64(lines), "%refused")
	return run.seconds
}

// BenchmarkReplay reads combined logs. On the shortest it sets GoAccess beside
// mete, which only reads and writes no report.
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
			log := writeLog(b, readFormat("combined"), c.lines, c.distinct)
			seconds := timeReplay(b, binary, c.rules, log, c.lines)
			if c.peer {
				peer := timeProgram(b, "goaccess", log,
					"--log-format=COMBINED", "--no-global-config", "--process-and-exit", "--no-progress")
				b.ReportMetric(float64(c.lines)/peer.seconds, "goaccess-lines/s")
				b.ReportMetric(peer.seconds/seconds, "x-goaccess")
			}
		})
	}
}

// BenchmarkLogFormats replays the same requests in each format, and behind each prefix.
func BenchmarkLogFormats(b *testing.B) {
	const lines = 250_000
	binary := buildProgram(b, "..", "./cmd/mete")
	run := func(name string, format logFormat) {
		b.Run(name, func(b *testing.B) {
			timeReplay(b, binary, replayRules, writeLog(b, format, lines, false), lines)
		})
	}
	for _, file := range must(os.ReadDir("testdata/logs")) {
		name := strings.TrimSuffix(file.Name(), ".txt")
		run(name, readFormat(name))
	}
	for _, name := range []string{"envoy", "caddy"} {
		format := readFormat(name)
		run(name+"-compose", format.behind("web-1  | "))
		run(name+"-kubelet", format.behind("${date}T${clock}.${milli}421733Z stdout F "))
		run(name+"-kubectl", format.behind("[pod/web-7c5ddbdf54-x8k2p/web] "))
		run(name+"-docker", format.inDocker())
	}
}
