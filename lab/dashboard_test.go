package lab

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkDashboard opens the real page in Chromium, on a node with 1,000 rules that all
// refuse many keys, and a million recorded keys. It reports how soon the page is usable, and
// the share of one core that the node then spends on whatever the page asks for.
func BenchmarkDashboard(b *testing.B) {
	line, pid := startProcess(b, buildProgram(b, "..", "./cmd/mete"), "serve",
		"--rules", writeTemp(b, "rules.yaml", thousandRules()), "--max-memory", "2GiB", "--log-decisions", "none",
		"--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
	api, admin := loggedURL(line, "listen"), loggedURL(line, "admin")
	sendTakes(b, endpoint{name: "records", url: api}, 1_000_000, `'"tenant": "t' .. round .. '-' .. i .. '"'`)
	for b.Loop() {
		sendTakes(b, endpoint{name: "refusals", url: api, refuses: true}, 100_000,
			`'"route": "r' .. i % 999 .. '", "user": "u' .. math.random(64) .. '"'`)
		closed := coreShare(pid, 4*time.Second)
		closedTake := cpuPerTake(b, pid, api)

		page := openPage(b, admin)
		loads := []float64{page.awaitUsable(b)} // the first, with nothing cached by the node or the browser
		for range pageLoads - 1 {
			loads = append(loads, page.awaitUsable(b))
		}
		open := coreShare(pid, 14*time.Second)
		openTake := cpuPerTake(b, pid, api)
		page.close()

		b.ReportMetric(loads[0], "first-usable-ms")
		slices.Sort(loads)
		b.ReportMetric(loads[len(loads)/2], "usable-ms")
		b.ReportMetric(100*closed, "closed-%core")
		b.ReportMetric(100*open, "open-%core")
		b.ReportMetric(openTake/closedTake, "x-cpu/take")
		b.Logf("the page asked for %v", page.calls())
	}
	b.ReportMetric(0, "ns/op")
}

func thousandRules() string {
	var text strings.Builder
	text.WriteString(`
attributes: {tenant: {from: caller}, route: {from: caller}, user: {from: caller}}
rules:
  - {name: monthly, key: [tenant], limit: 100000/month, record: true}
`)
	for i := range 999 {
		fmt.Fprintf(&text, "  - {name: route-%d, match: {route: r%[1]d}, key: [user], limit: 0/h}\n", i)
	}
	return text.String()
}

// sendTakes sends at least n, in rounds of a second. attributes is a Lua
// expression in round, and in the request's number i.
func sendTakes(b *testing.B, to endpoint, n float64, attributes string) {
	for round := 0; n > 0; round++ {
		if round == 300 {
			b.Fatalf("%s: %.0f takes are left", to.name, n)
		}
		n -= to.load(b, writeTemp(b, "load.lua", fmt.Sprintf(`
local round, i = %d, 0
function request()
  i = i + 1
  return wrk.format("POST", "/v1/take", {["Content-Type"] = "application/json"}, '{"attributes": {' .. %s .. '}}')
end`, round, attributes)))
	}
}

// processSeconds returns the time that a process has used. It does not ask /metrics,
// whose 1,000 rules would cost more than the page.
func processSeconds(pid int) float64 {
	stat := strings.Fields(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))))
	user, system := must(strconv.Atoi(stat[13])), must(strconv.Atoi(stat[14]))
	return float64(user+system) / 100
}

// coreShare returns how much of one core a process uses over the coming time.
func coreShare(pid int, span time.Duration) float64 {
	before := processSeconds(pid)
	time.Sleep(span)
	return (processSeconds(pid) - before) / span.Seconds()
}

// cpuPerTake is the median of a few rounds at full load, on recorded keys. Unlike
// the rate, it leaves out what a browser on the same machine takes.
func cpuPerTake(b *testing.B, pid int, api string) float64 {
	script := takeScript(b)
	var costs []float64
	for range 3 {
		before := processSeconds(pid)
		takes := endpoint{name: "takes", url: api}.load(b, script)
		costs = append(costs, (processSeconds(pid)-before)/takes)
	}
	slices.Sort(costs)
	return costs[1]
}
