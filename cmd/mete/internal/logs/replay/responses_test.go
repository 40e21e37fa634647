package replay

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// caddyLine is a request from start to end, in seconds. headers are JSON members.
func caddyLine(start, end float64, status int, headers string) string {
	return fmt.Sprintf(`{"level":"info","ts":%f,"logger":"http.log.access","msg":"handled request",`+
		`"request":{"remote_ip":"192.0.2.1",`+
		`"client_ip":"192.0.2.1","method":"GET","host":"a.test","uri":"/","headers":{%s}},"duration":%f,"status":%d}`+
		"\n",
		1800000000+end, headers, end-start, status)
}

type replayCase struct{ name, yaml, log, decisions, summary string }

func runCases(t *testing.T, cases []replayCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			decisions, summary := replay(t, c.yaml, c.log)
			if decisions != c.decisions || !regexp.MustCompile(c.summary).MatchString(summary) {
				t.Errorf("got %s\n%s", decisions, summary)
			}
		})
	}
}

func TestRulesThatDependOnHowARequestEnded(t *testing.T) {
	const (
		ip    = "192.0.2.1"
		login = "rules: [{name: r, key: ip, algorithm: sliding-log, limit: 2/10s, count_status: 401, ban: 30s}]"
		slots = "rules: [{name: r, algorithm: concurrency, limit: 1}]"
		held  = `,"hold_ms":2000`
	)
	ok := func(second int) string { return logLine(ip, second, "/") }
	failed := func(second int) string { return strings.Replace(ok(second), " 200 ", " 401 ", 1) }
	timed := func(start, end float64) string { return caddyLine(start, end, 200, "") }
	runCases(t, []replayCase{
		{"only listed statuses count, and the last starts the ban", login,
			ok(0) + ok(0) + ok(0) + failed(1) + failed(2) + ok(31) + ok(32),
			"1:allowed 2:allowed 3:allowed 4:allowed 5:allowed 6:limited 7:allowed", `r +7 +1 +14.3% +1 `},
		{"the refund comes at the request's end", login, timed(0, 3) + timed(1, 4) + timed(2, 2.5) + timed(3, 5),
			"1:allowed 2:allowed 3:limited 4:allowed", "1 refused"},
		{"and so does the ban", login, caddyLine(0, 1, 401, "") + caddyLine(2, 5, 401, "") + timed(34.5, 36) +
			timed(35, 36),
			"1:allowed 2:allowed 3:limited 4:allowed", "1 refused"},
		{"takes have no status", login, strings.Repeat(takeLine("1", ""), 3),
			"1:allowed 2:allowed 3:allowed", "r: not evaluated, as the log lacks statuses"},
		{"a slot is held for hold_ms", slots, takeLine("1", held) + takeLine("2.999999", held) + takeLine("3", held),
			"1:allowed 2:limited 3:allowed", `r +3 +1 +33.3% +1 `},
		{"or for the logged duration, however long", slots, timed(0, 500) + timed(499, 501) + timed(500, 500) +
			timed(500, 502),
			"1:allowed 2:limited 3:allowed 4:allowed", `r +4 +1 `},
		{"a delay keeps the slot too", "rules: [{name: r, algorithm: concurrency, limit: 1}, {name: q, algorithm: " +
			"leaky-bucket, limit: 1/4s, queue: 5}]",
			timed(0, 1) + timed(1, 2) + timed(4.5, 6) + timed(5, 6), "1:allowed 2:allowed 3:limited 4:allowed",
			`2 \(mean 3s, longest 3s\)`},
		{"a common log has no durations", slots, ok(0) + ok(0),
			"1:allowed 2:allowed", `r +not evaluated[ -]+\n\nr: not evaluated, as the log lacks durations`},
		{"nor has a plain take", slots, takeLine("1", "") + takeLine("1", ""), "1:allowed 2:allowed",
			"r: not evaluated, as"},
		{"some have durations", slots, takeLine("1", "") + takeLine("1", held) + takeLine("2", held),
			"1:allowed 2:allowed 3:limited", "r: not evaluated for 1 request, where the log lacks durations"},
		{"adaptive stays at its highest",
			"rules: [{name: r, algorithm: concurrency, limit: 2, adaptive: {min: 1}, scope: node}]",
			strings.Repeat(takeLine("1", held), 3), "1:allowed 2:allowed 3:limited", "without adapting"},
		{"a day ends at the zone's midnight", "rules: [{name: r, limit: 1/day, timezone: Asia/Tokyo}]",
			takeLine("1", "") + takeLine("53999", "") + takeLine("54000", ""), "1:allowed 2:limited 3:allowed",
			"1 refused"},
	})
}

func TestRulesThatNeedWhatALogMayLack(t *testing.T) {
	const attributes = "attributes: {k: {header: X-Key}, s: {cookie: sid}, n: {from: caller}}\n"
	rule := func(fields string) string { return attributes + "rules: [{name: r, limit: 1/h, " + fields + "}]" }
	common := strings.Repeat(logLine("192.0.2.1", 30, "/"), 2)
	with := func(headers string) string { return caddyLine(1, 1, 200, headers) }
	const spared = "1:allowed 2:allowed"
	runCases(t, []replayCase{
		{"a header", rule("key: k"), common, spared, "not evaluated, as the log lacks the header X-Key"},
		{"a cookie", rule("key: s"), common, spared, "not evaluated, as the log lacks the cookie sid"},
		{"the host", rule("match: {host: a.test}"), common, spared,
			"not evaluated, as the log lacks the attribute host"},
		{"a cost", rule("cost: n"), common, spared, "not evaluated, as the log lacks the attribute n"},
		{"the door", rule("match: {via: http}"), common, spared, "not evaluated, as the log lacks the attribute via"},
		{"the domain", rule("match: {domain: d}"), common, spared,
			"not evaluated, as the log lacks the attribute domain"},
		{"no take has the key", rule("key: n"), takeLine("1", ""), "1:allowed",
			"not evaluated, as the log lacks its key"},
		{"a logged host", rule("match: {host: a.test}"), with("") + with(""), "1:allowed 2:limited", "1 refused"},
		{"an absent header is counted under the client", rule("key: k"), with("") + with(`"X-Key":["a"]`) + with(""),
			"1:allowed 2:allowed 3:limited", `1  \(absent\) 192.0.2.1`},
		{"cookies are told apart", rule("key: s"), with(`"Cookie":["x=1; sid=a"]`) + with(`"Cookie":["sid=b"]`) +
			with(`"Cookie":["sid=a"]`),
			"1:allowed 2:allowed 3:limited", "1  digest:"},
		{"mixed logs", rule("key: k"), with("") + with("") + common,
			"1:allowed 2:limited 3:allowed 4:allowed",
			"r: not evaluated for 2 requests, where the log lacks the header X-Key"},
		{"trusted proxies are walked", "client: {trusted_proxies: [192.0.2.1]}\n" + rule("key: ip"),
			with(`"X-Forwarded-For":["198.51.100.1"]`) + with(`"X-Forwarded-For":["198.51.100.2"]`) + common,
			"1:allowed 2:allowed 3:allowed 4:limited", "trusted proxy, without X-Forwarded-For, for 2 requests"},
	})
}
