package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mete/mete/internal/fleet/redistest"
)

const observedRules = `
attributes: {user: {from: caller}, api_key: {header: X-API-Key}}
rules:
  - {name: "per \"user\"", key: [user], limit: 1/h}
  - {name: per-key, key: [api_key], limit: 1/h}
  - {name: leased, limit: 100000/s, lease: true}
  - {name: spare, match: {user: batch}, limit: 100/s, headroom: 50%}
`

func startObserved(t *testing.T, flags ...string) running {
	t.Helper()
	return startNode(t, inProcess, "serve", observedRules, append(flags, "--admin-token", "0perator-0perator")...)
}

func (n running) send(method, url, token, body string) (int, string) {
	request := ok(http.NewRequestWithContext(n.Context(), method, "http://"+url, strings.NewReader(body)))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		n.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(ok(io.ReadAll(response.Body)))
}

func (n running) takes(times int, attributes string) {
	for range times {
		n.send(http.MethodPost, n.api+"/v1/take", "", `{"attributes": {`+attributes+`}}`)
	}
}

func (n running) status(path string) int {
	status, _ := n.send(http.MethodGet, n.admin+path, "", "")
	return status
}

// awaitMetrics returns the first scrape in which each pattern matches a line.
func (n running) awaitMetrics(patterns ...string) (scrape string) {
	n.Helper()
	for _, pattern := range patterns {
		redistest.Await(n, pattern, func() bool {
			_, scrape = n.send(http.MethodGet, n.admin+"/metrics", "0perator-0perator", "")
			return regexp.MustCompile("(?m)^" + pattern + "$").MatchString(scrape)
		})
	}
	return scrape
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, "", "check", "rules", "../../examples/alerts.yaml")
	promtool(t, "", "test", "rules", "testdata/alerts_test.yaml")
}

func TestAlertsAndDocsNameTheMetricsOfARealScrape(t *testing.T) {
	accounts := filepath.Join(t.TempDir(), "accounts.csv")
	if err := os.WriteFile(accounts, []byte("user,plan\nann,pro\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("METE_SECRET_JWT", strings.Repeat("s", 32))
	t.Setenv("METE_WEBHOOK_SECRET", "whsec_"+strings.Repeat("s", 32))
	receiver := httptest.NewServer(http.NotFoundHandler())
	defer receiver.Close()
	sources := "jwt: {secret_env: METE_SECRET_JWT}\nlookups: {accounts: {by: user, file: '" + accounts + "'}}\n" +
		"attributes: {plan: {lookup: accounts}, sub: {jwt: sub}, "
	const spend = `
  - {name: spend, match: {llm.model: "*"}, limit: $1/day, cost: llm.dollars}
  - {name: tokens, match: {llm.model: "*"}, limit: 9/day, cost: llm.tokens}
llm: {prices: [{model: small, input: 1, output: 1}]}`
	n := startNode(t, inProcess, "serve", strings.Replace(observedRules, "attributes: {", sources, 1)+spend,
		"--store", redistest.Start(t).URL, "--store-timeout", "5s", "--admin-token", "0perator-0perator",
		"--webhook", receiver.URL)
	n.takes(50, `"user": "ann"`)
	scrape := n.awaitMetrics(`mete_rule_decisions_total{outcome="limited",rule="per \\"user\\""} 49`, `mete_rule_skipped_total{rule="per-key"} 50`,
		`mete_redis_nodes 1`, `mete_redis_breaker_open 0`, `mete_redis_batch_size_count [1-9]\d*`, `mete_redis_batch_failures_total 0`,
		`mete_redis_lease_requests_total [1-9]\d*`, `mete_rules_info{version="\w+"} 1`, `go_goroutines \d+`, `process_start_time_seconds .+`)
	promtool(t, scrape, "check", "metrics")

	alerts, manual := string(ok(os.ReadFile("../../examples/alerts.yaml"))), string(ok(os.ReadFile("../../docs/reference/metrics.md")))
	for _, name := range regexp.MustCompile(`mete_\w+`).FindAllString(alerts+manual, -1) {
		if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(scrape) {
			t.Errorf("there is no metric %s", name)
		}
	}
	for _, m := range regexp.MustCompile(`(?:# TYPE|alert:) ([Mm]ete\w+)`).FindAllStringSubmatch(scrape+alerts, -1) {
		if !strings.Contains(manual, "`"+m[1]+"`") {
			t.Errorf("the manual lacks %s", m[1])
		}
	}
	if status := n.status("/metrics"); status != http.StatusUnauthorized {
		t.Errorf("/metrics without the token: got %d", status)
	}
}

func TestAnOutageShowsInTheMetricsAndLeavesTheNodeReady(t *testing.T) {
	redis := redistest.Start(t)
	n := startObserved(t, "--store", redis.URL)
	redis.Kill()
	n.takes(5, `"user": "ann"`)
	n.awaitMetrics(`mete_redis_breaker_open 1`, `mete_degraded_requests_total 5`, `mete_rule_local_total{rule="per \\"user\\""} 5`,
		`mete_redis_batch_failures_total [1-9]\d*`, `mete_redis_local_memory_bytes [1-9].*`)
	if status := n.status("/readyz"); status != http.StatusOK {
		t.Errorf("/readyz: got %d", status)
	}
	redis.Restart()
	n.awaitMetrics(`mete_redis_breaker_open 0`)
}

func TestReloadsShowInTheMetrics(t *testing.T) {
	n := startObserved(t)
	n.takes(3, "")
	save := func(text string) {
		if err := os.WriteFile(n.rules, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("rules: [")
	n.awaitMetrics(`mete_rules_reload_failed 1`, `mete_rules_reload_failures_total [1-9]`)
	const next = "rules: [{name: new, limit: 1/s}, {name: leased, limit: 5/s}]"
	save(next)
	digest := sha256.Sum256([]byte(next))
	scrape := n.awaitMetrics(`mete_rules_reload_failed 0`, fmt.Sprintf(`mete_rules_info{version="%x"} 1`, digest[:6]),
		`mete_rule_decisions_total{outcome="allowed",rule="leased"} 3`)
	if strings.Count(scrape, `rule="new"`) != 18 || strings.Contains(scrape, "per-key") {
		t.Errorf("got %s", scrape)
	}
}

func TestFailingSavesShowInTheMetricsAndTheDashboard(t *testing.T) {
	path := t.TempDir() + "/state"
	n := startObserved(t, "--state-file", path)
	n.awaitMetrics(`mete_state_save_failed 0`)
	if err := os.MkdirAll(path+".tmp/in-the-way", 0o700); err != nil {
		t.Fatal(err)
	}
	n.takes(1, `"user": "ann"`)
	n.awaitMetrics(`mete_state_save_failed 1`)
	_, state := n.send(http.MethodGet, n.admin+"/dashboard/state", "0perator-0perator", "")
	if !strings.Contains(state, `"save_error"`) {
		t.Errorf("the dashboard has %s", state)
	}
	if err := os.RemoveAll(path + ".tmp"); err != nil {
		t.Fatal(err)
	}
	n.awaitMetrics(`mete_state_save_failed 0`)
}

func TestANodeIsNotReadyWhileItDrains(t *testing.T) {
	n := startObserved(t)
	unfinished := ok(net.Dial("tcp", n.api))
	defer unfinished.Close()
	fmt.Fprint(unfinished, "POST /v1/take HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\nExpect: 100-continue\r\n\r\n")
	ok(unfinished.Read(make([]byte, 64))) // the handler is reading the body
	if status := n.status("/readyz"); status != http.StatusOK {
		t.Errorf("before the signal: got %d", status)
	}
	n.signal(os.Interrupt)
	redistest.Await(t, "503", func() bool { return n.status("/readyz") == http.StatusServiceUnavailable })
	if status := n.status("/healthz"); status != http.StatusOK {
		t.Errorf("/healthz: got %d", status)
	}
}

func TestLogDecisions(t *testing.T) {
	for flag, want := range map[string]int{"--nodes=1": 2, "--log-decisions=refused": 2, "--log-decisions=all": 4, "--log-decisions=none": 0} {
		n := startObserved(t, flag)
		n.takes(2, `"api_key": "s3cret"`)
		n.takes(2, `"user": "x\nmsg=forged\u001b[2J`+strings.Repeat("y", 5000)+`"`)
		log := n.stop()
		if strings.Count(log, "msg=decision ") != want || len(log) > 2000 || regexp.MustCompile("s3cret|\nmsg=forged|\x1b").MatchString(log) {
			t.Errorf("%s: want %d decisions in\n%s", flag, want, log)
		}
	}
	if code, _, said := runMete(t, "", "serve", "--rules", "r.yaml", "--log-decisions", "some"); code != 2 || !strings.Contains(said, "refused") {
		t.Errorf("got %d %q", code, said)
	}
}

// The breaker logs on a request's goroutine, behind the decisions' lines.
func TestABlockedLogStallsNoRequest(t *testing.T) {
	redis := redistest.Start(t)
	n := startObserved(t, "--store", redis.URL)
	n.log.Lock()
	defer n.log.Unlock()
	n.takes(200, `"user": "ann"`)
	redis.Kill()
	n.takes(10, `"user": "ann"`)
	n.awaitMetrics(`mete_redis_breaker_open 1`, `mete_decision_duration_seconds_count 210`)
}
