package lab

import "testing"

// startProxy runs the real mete proxy on a rule file's text, and returns its URL.
func startProxy(b *testing.B, binary, upstream, rules string) string {
	return startServer(b, binary, "proxy", "--upstream", upstream, "--rules", writeTemp(b, "rules.yaml", rules),
		"--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
}

// BenchmarkProxy sets mete proxy, with a limit on each of 1,000 API keys, beside
// the same proxy with no limit. Both stand before an empty net/http handler.
func BenchmarkProxy(b *testing.B) {
	binary := buildProgram(b, "..", "./cmd/mete")
	upstream := startServer(b, buildProgram(b, ".", "./emptyserver"))
	limited := startProxy(b, binary, upstream, "attributes: {key: {header: X-API-Key}}\nrules: [{name: api, key: [key], limit: 100000/min}]")
	open := startProxy(b, binary, upstream, "rules: [{name: none, limit: unlimited}]")
	script := wrkScript(b, 1000, `wrk.format("GET", "/v1/items", {["X-API-Key"] = "key-" .. i})`)
	duel(b, script, endpoint{name: "mete", url: limited}, endpoint{name: "no-rules", url: open})
}
