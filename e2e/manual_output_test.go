package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/doctest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

var (
	// What differs from run to run: digests, and numbers with their units of time.
	varying = regexp.MustCompile(`digest:\S+|in_force=\w+|(\d[\d,.]*(ms|m|s)?)+`)
	spacing = regexp.MustCompile(`\s+`)
)

func gist(output string) string {
	return spacing.ReplaceAllString(varying.ReplaceAllString(output, "N"), "")
}

func TestOutputInTheManualIsReal(t *testing.T) {
	t.Chdir(t.TempDir())
	printed := gist(outputOfCommands(t) + outputOfAFairReplay(t) + outputOfTheAPI(t) + outputOfANode(t))
	for _, b := range slices.Concat(doctest.Blocks(t, "text"), doctest.Blocks(t, "console")) {
		for line := range strings.Lines(b.Text) {
			if !strings.HasPrefix(line, "$ ") && !strings.Contains(printed, gist(line)) {
				t.Errorf("%s: nothing prints %q", b, line)
			}
		}
	}
}

func outputOf(t *testing.T, line string) string {
	result := metetest.Run(t, "", strings.Fields(line)...)
	t.Logf("mete %s\n%s%s", line, result.Stdout, result.Stderr)
	return result.Stdout + result.Stderr
}

func outputOfCommands(t *testing.T) string {
	metetest.Write(t, "rules.yaml", "rules: [{name: api, limit: 100/min, brust: 5}]")
	out := outputOf(t, "check rules.yaml")
	metetest.Write(t, "rules.yaml", "rules: [{name: api, limit: 100/min}]")
	out += outputOf(t, "check --nodes 5 rules.yaml")

	metetest.Write(t, "rules.yaml", `attributes: {api_key: {header: X-Key}}
rules:
  - {name: per-client, key: [ip], limit: 2/min}
  - {name: paced, key: [ip], limit: 10/s, algorithm: leaky-bucket}
  - {name: per-key, key: [api_key], limit: 1/s}`)
	metetest.Write(t, "old.yaml", "rules: [{name: login, match: {path: /login}, key: [ip], limit: 1/min}]")
	requests := func(client, n int, path string) string {
		return strings.Repeat(fmt.Sprintf("192.0.2.%d - - [15/Jan/2027:08:00:01 +0000] \"GET %s HTTP/1.1\" 200 5\n", client, path), n)
	}
	metetest.Write(t, "access.log", requests(1, 4, "/"))
	metetest.Write(t, "more.log", requests(1, 2, "/login")+requests(2, 5, "/")+requests(3, 3, "/"))
	return out + outputOf(t, "replay --rules rules.yaml access.log") + outputOf(t, "replay --rules rules.yaml --against old.yaml more.log")
}

func outputOfAFairReplay(t *testing.T) string {
	metetest.Write(t, "rules.yaml", `attributes: {tenant: {from: caller}}
rules: [{name: database, limit: 100/s, fair: {by: [tenant]}}]`)
	var log strings.Builder
	for _, tenant := range []string{"acme", "bulk", "corner"} {
		fmt.Fprintf(&log, `{"time": 1, "attributes": {"tenant": %q}}`+"\n", tenant)
	}
	metetest.Write(t, "takes.jsonl", log.String())
	return outputOf(t, "replay --rules rules.yaml takes.jsonl")
}

// outputOfTheAPI follows the example in docs/reference/api.md.
func outputOfTheAPI(t *testing.T) string {
	blocks := doctest.Read(t, "docs/reference/api.md").Blocks
	at := slices.IndexFunc(blocks, func(b doctest.Block) bool { return b.Kind == "console" })
	api := metetest.Serve(t, blocks[at-1].Text).Listen
	call, _, _ := strings.Cut(strings.TrimPrefix(blocks[at].Text, "$ "), "\n")
	curl(t, call+";"+call, api)
	return curl(t, call, api)
}

const nodeRules = `attributes: {tenant: {from: caller}, api_key: {header: X-Key}}
rules:
  - {name: api, key: [tenant], limit: 1/h}
  - {name: login, match: {path: /login}, key: [ip], limit: 1/h, ban: 1h}
  - {name: per-key, key: [api_key], limit: 1/h, shadow: true}
  - {name: trial, match: {path: /trial}, key: [ip], limit: 1/h, shadow: true}
  - {name: burst, match: {path: /both}, limit: 1/min}
  - {name: hourly, match: {path: /both}, limit: 1000/h, algorithm: sliding-log}
`

// outputOfANode returns a busy node's log and headers, and what top and reset say of it.
func outputOfANode(t *testing.T) (out string) {
	metetest.Write(t, "rules.yaml", nodeRules)
	node := metetest.Start(t, "serve", "--rules", "rules.yaml")
	take := func(times int, attributes string) (headers string) {
		for range times {
			answer := node.Post("/v1/take", `{"attributes": {`+attributes+`}}`)
			for _, name := range []string{"RateLimit-Policy", "RateLimit", "Retry-After"} {
				headers += name + ": " + answer.Header.Get(name) + "\n"
			}
		}
		return headers
	}
	out = take(2, `"path": "/both"`)
	take(2, `"path": "/login", "ip": "2001:db8::1"`)
	take(2, `"path": "/trial", "ip": "192.0.2.1"`)
	take(2, `"api_key": "k"`)
	take(500, `"tenant": "acme"`)
	out += outputOf(t, "top --admin "+node.Admin) + outputOf(t, "reset login ip=2001:db8::/64 --admin "+node.Admin)

	metetest.Write(t, "rules.yaml", "rules: [{name: api, limit: 10/minuet}]")
	node.AwaitLog("decisions left out.*\n")
	node.AwaitLog("rules not loaded.*\n")
	return out + node.Log()
}
