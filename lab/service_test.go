package lab

import (
	"testing"

	"github.com/mete/mete/internal/fleet/redistest"
)

// startMete runs the real mete serve on a rule file's text, and returns its URL.
func startMete(b *testing.B, binary, rules string, flags ...string) string {
	args := []string{"serve", "--rules", writeTemp(b, "rules.yaml", rules), "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}
	return startServer(b, binary, append(args, flags...)...)
}

// BenchmarkService sets /v1/take, on 1,000 keys, beside an empty net/http handler.
func BenchmarkService(b *testing.B) {
	binary := buildProgram(b, "..", "./cmd/mete")
	empty := endpoint{name: "empty", url: startServer(b, buildProgram(b, ".", "./emptyserver"))}
	script := takeScript(b)
	for _, way := range []struct {
		name, limit string
		refuses     bool
	}{{"admitted", "100000/min", false}, {"refused", "1/h", true}} {
		b.Run(way.name, func(b *testing.B) {
			url := startMete(b, binary, perTenant(way.limit))
			duel(b, script, endpoint{"mete", url, way.refuses}, empty)
		})
	}
}

// BenchmarkServiceOnRedis is the admitted half of BenchmarkService with
// --store, under a limit that keeps every key live.
func BenchmarkServiceOnRedis(b *testing.B) {
	empty := endpoint{name: "empty", url: startServer(b, buildProgram(b, ".", "./emptyserver"))}
	url := startMete(b, buildProgram(b, "..", "./cmd/mete"), perTenant("10/min, burst: 100000"), "--store", redistest.Start(b).URL)
	duel(b, takeScript(b), endpoint{name: "mete", url: url}, empty)
}

func perTenant(limit string) string {
	return "attributes: {tenant: {from: caller}}\nrules: [{name: api, key: [tenant], limit: " + limit + "}]"
}

func takeScript(b *testing.B) string {
	return wrkScript(b, 1000, `wrk.format("POST", "/v1/take", {["Content-Type"] = "application/json"},
    '{"attributes": {"tenant": "tenant-' .. i .. '"}}')`)
}
