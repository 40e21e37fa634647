package lab

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete/internal/fleet/redistest"
)

// No limit is reached, and the buckets refill slowly enough to keep every key live.
const (
	meteredRules = `
attributes: {key: {header: X-API-Key}}
llm:
  prices: [{model: "small-*", input: 0.25, cached_input: 0.025, output: 2}]
rules:
  - {name: tokens, key: [key], limit: 1000/min, burst: 1000000000, cost: llm.tokens}
  - {name: spend, key: [key], limit: $500/month, cost: llm.dollars}
  - {name: small, match: {llm.model: "small-*"}, key: [key], algorithm: concurrency, limit: 100}`
	plainRule = `
attributes: {key: {header: X-API-Key}}
rules: [{name: api, key: [key], limit: 10/min, burst: 100000}]`
)

// A gateway is a running mete proxy before llmserver.
type gateway struct {
	name, url, admin string
	client           *http.Client
}

// startGateways returns one under three llm rules, and one under a plain rule.
// Each has an upstream of its own, so that no process needs more files than a proxy.
func startGateways(b *testing.B, flags ...string) (metered, plain gateway) {
	binary := buildProgram(b, "..", "./cmd/mete")
	upstream := buildProgram(b, ".", "./llmserver")
	start := func(name, rules string) gateway {
		args := []string{"proxy", "--upstream", startServer(b, upstream), "--rules", writeTemp(b, "rules.yaml", rules),
			"--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}
		line := startLogging(b, binary, append(args, flags...)...)
		client := &http.Client{Transport: new(http.Transport), Timeout: 5 * time.Minute}
		return gateway{name: name, url: loggedURL(line, "listen"), admin: loggedURL(line, "admin"), client: client}
	}
	return start("llm", meteredRules), start("plain", plainRule)
}

// chat returns a request of about so many bytes. Its text has escapes, as prose does.
func chat(size int, stream bool) string {
	const line = `A line of a prompt, which has a \"quotation\" in it and then goes on for a while.\n`
	const format = `{"model":"small-1","max_tokens":256,"stream":%t,"messages":[` +
		`{"role":"system","content":"Be brief."},{"role":"user","content":"%s"}]}`
	return fmt.Sprintf(format, stream, strings.Repeat(line, (size-len(format))/len(line)))
}

// post returns once the response's first byte has come, with the time that took.
func (g gateway) post(b *testing.B, key int, body, accept string) (io.ReadCloser, time.Duration) {
	// The context ends open streams at once, where Close would first wait to drain each.
	url := g.url + "/v1/chat/completions"
	request := must(http.NewRequestWithContext(b.Context(), http.MethodPost, url, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", accept)
	request.Header.Set("X-Api-Key", "key-"+strconv.Itoa(key))
	start := time.Now()
	response, err := g.client.Do(request)
	if err != nil {
		b.Fatal(err)
	}
	_, err = response.Body.Read(make([]byte, 1))
	took := time.Since(start)
	if err != nil || response.StatusCode != http.StatusOK {
		b.Fatalf("%s answered %s: %v", g.name, response.Status, err)
	}
	return response.Body, took
}

// metric returns the value of one series.
func (g gateway) metric(b *testing.B, series string) float64 {
	response, err := http.Get(g.admin + "/metrics")
	if err != nil {
		b.Fatal(err)
	}
	defer response.Body.Close()
	wanted := regexp.MustCompile(`^` + regexp.QuoteMeta(series) + ` (\S+)$`)
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if m := wanted.FindStringSubmatch(lines.Text()); m != nil {
			return must(strconv.ParseFloat(m[1], 64))
		}
	}
	b.Fatalf("%s has no %s", g.name, series)
	return 0
}

// mustHaveMetered guards against timing a proxy that only passed the calls on.
func (g gateway) mustHaveMetered(b *testing.B) {
	if g.metric(b, `mete_llm_rule_dollars_total{rule="spend"}`) == 0 {
		b.Fatal("no call was settled")
	}
}

func medianMicros(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2]) / float64(time.Microsecond)
}

// BenchmarkLLMChat sends 2 KB chat requests for 1,000 API keys.
func BenchmarkLLMChat(b *testing.B) {
	run := func(b *testing.B, flags ...string) {
		metered, plain := startGateways(b, flags...)
		script := wrkScript(b, 1000, `wrk.format("POST", "/v1/chat/completions",
    {["Content-Type"] = "application/json", ["X-API-Key"] = "key-" .. i}, [==[`+chat(2048, false)+`]==])`)
		duel(b, script, endpoint{name: metered.name, url: metered.url}, endpoint{name: plain.name, url: plain.url})
		metered.mustHaveMetered(b)
	}
	b.Run("memory", func(b *testing.B) { run(b) })
	b.Run("redis", func(b *testing.B) { run(b, "--store", redistest.Start(b).URL) })
}

// BenchmarkLLMLargePrompt sends a 1 MB prompt to each proxy in turn, one call at a
// time. It reports the median time, and the bytes that the proxy allocates for a call.
func BenchmarkLLMLargePrompt(b *testing.B) {
	const calls = 200
	const allocated = "go_memstats_alloc_bytes_total"
	body := chat(1_000_000, false)
	metered, plain := startGateways(b)
	gateways := []gateway{metered, plain}
	for b.Loop() {
		before := []float64{metered.metric(b, allocated), plain.metric(b, allocated)}
		times := make([][]time.Duration, len(gateways))
		for key := range calls {
			for i, g := range gateways {
				answer, took := g.post(b, key, body, "application/json")
				must(io.Copy(io.Discard, answer))
				answer.Close()
				times[i] = append(times[i], took)
			}
		}
		for i, g := range gateways {
			b.ReportMetric(medianMicros(times[i]), g.name+"-µs")
			b.ReportMetric((g.metric(b, allocated)-before[i])/calls/1000, g.name+"-KB")
		}
	}
	metered.mustHaveMetered(b)
	b.ReportMetric(0, "ns/op")
}

// BenchmarkLLMStreams opens 5,000 streams through each proxy in turn, and leaves them
// open. It reports the median time to the first byte over the last 1,000, and the
// proxy's growth in resident memory for each stream.
func BenchmarkLLMStreams(b *testing.B) {
	const streams, timed, keys = 5000, 1000, 1000
	const resident = "process_resident_memory_bytes"
	body := chat(2048, true)
	for b.Loop() {
		metered, plain := startGateways(b)
		gateways := []gateway{metered, plain}
		before := []float64{metered.metric(b, resident), plain.metric(b, resident)}
		times := make([][]time.Duration, len(gateways))
		for n := range streams {
			for i, g := range gateways {
				stream, took := g.post(b, n%keys, body, "text/event-stream")
				b.Cleanup(func() { stream.Close() })
				times[i] = append(times[i], took)
			}
		}
		for i, g := range gateways {
			b.ReportMetric(medianMicros(times[i][streams-timed:]), g.name+"-µs")
			b.ReportMetric((g.metric(b, resident)-before[i])/streams/1000, g.name+"-KB")
		}
	}
	b.ReportMetric(0, "ns/op")
}
