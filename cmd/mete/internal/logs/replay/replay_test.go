package replay

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const onePerTen = "rules: [{name: r, key: [ip], algorithm: sliding-log, limit: 1/10s}]"

func logLine(client string, second int, target string) string {
	return fmt.Sprintf("%s - - [15/Jan/2027:08:00:%02d +0000] \"GET %s HTTP/1.1\" 200 1\n", client, second, target)
}

func takeLine(seconds, members string) string {
	return `{"time":` + seconds + `,"attributes":{"ip":"192.0.2.1"}` + members + "}\n"
}

func run(t *testing.T, yaml string, options Options, logs ...string) (*Summary, error) {
	t.Helper()
	set := parse(t, yaml)
	var sources []accesslog.Log
	for i, log := range logs {
		sources = append(sources, accesslog.Log{Name: string(rune('a' + i)), Reader: strings.NewReader(log)})
	}
	stream, err := accesslog.Open(t.Context(), sources, accesslog.Options{Headers: Headers(set, options)})
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	return Run(t.Context(), set, stream, options)
}

func parse(t *testing.T, yaml string) rules.Set {
	t.Helper()
	file, err := rulefile.Parse("rules.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	return file.Set
}

// replay returns the decisions, as in "2:allowed 1:limited", and the summary.
func replay(t *testing.T, yaml string, logs ...string) (decisions, summary string) {
	t.Helper()
	var out strings.Builder
	s, err := run(t, yaml, Options{MaxMemory: mete.DefaultMaxMemory, Decisions: &out}, logs...)
	if err != nil {
		t.Fatal(err)
	}
	var words []string
	for line := range strings.Lines(out.String()) {
		var d struct {
			File    string `json:"file"`
			Outcome string `json:"outcome"`
			Line    int    `json:"line"`
		}
		if err := json.Unmarshal([]byte(line), &d); err != nil {
			t.Fatal(err)
		}
		words = append(words, fmt.Sprintf("%s%d:%s", d.File, d.Line, d.Outcome))
	}
	return strings.Join(words, " "), s.String()
}

func TestDecisions(t *testing.T) {
	const ip = "192.0.2.1"
	for _, c := range []struct {
		name, yaml string
		logs       []string
		want       string
	}{
		{"in time order", onePerTen,
			[]string{logLine(ip, 20, "/") + logLine(ip, 5, "/") + logLine(ip, 12, "/")},
			"2:allowed 3:limited 1:allowed"},
		{"several logs are merged", onePerTen,
			[]string{logLine(ip, 9, "/") + logLine(ip, 1, "/"), logLine(ip, 1, "/")},
			"a2:allowed b1:limited a1:limited"},
		{"clients may be names", onePerTen,
			[]string{logLine("a.test", 1, "/") + logLine("b.test", 1, "/") + logLine("a.test", 1, "/")},
			"1:allowed 2:allowed 3:limited"},
		{"exact to the microsecond", onePerTen,
			[]string{takeLine("1800000000.000013", "") + takeLine("1800000010.000012", "") +
				takeLine("1800000010.000013", "")},
			"1:allowed 2:limited 3:allowed"},
		{"cost and peek", onePerTen,
			[]string{takeLine("0", `,"cost":2`) + takeLine("0", `,"peek":true`) + takeLine("0", "") +
				takeLine("0", "")},
			"1:never 2:allowed 3:allowed 4:limited"},
		{"initial counts from the first request", "rules: [{name: r, limit: 1/s, initial: 0}]",
			[]string{logLine(ip, 6, "/") + logLine(ip, 5, "/")},
			"2:limited 1:allowed"},
		{"windows are on the log's clock", "rules: [{name: r, limit: 1/10s, algorithm: fixed-window}]",
			[]string{logLine(ip, 9, "/") + logLine(ip, 10, "/") + logLine(ip, 19, "/")},
			"1:allowed 2:allowed 3:limited"},
		{"until is on the log's clock",
			"rules: [{name: r, key: [ip], limit: 0/s, overrides: [{match: {ip: 192.0.2.1}, limit: unlimited, " +
				"until: 2027-01-15T08:00:02Z}]}]",
			[]string{logLine(ip, 1, "/") + logLine(ip, 2, "/")},
			"1:allowed 2:never"},
		{"paths are cleaned", "rules: [{name: r, match: {path: /login, method: GET}, limit: 0/s}]",
			[]string{logLine(ip, 1, "/x/../%4Cogin/?a=b") + logLine(ip, 1, "http://a.test/login") +
				logLine(ip, 1, "/other")},
			"1:never 2:never 3:allowed"},
		{"queries give attributes", "attributes: {k: {query: key}}\nrules: [{name: r, key: [k], limit: 1/h}]",
			[]string{logLine(ip, 1, "/?key=a") + logLine(ip, 1, "/?key=b") + logLine("::1", 1, "/?x=1&key=%61")},
			"1:allowed 2:allowed 3:limited"},
	} {
		if got, _ := replay(t, c.yaml, c.logs...); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestTiesKeepFileOrder(t *testing.T) {
	var want []string
	for i := range 200 {
		want = append(want, fmt.Sprintf("%d:allowed", i%100*2+2-i/100))
	}
	got, _ := replay(t, "rules: [{name: r, limit: 500/s}]", strings.Repeat(takeLine("2", "")+takeLine("1", ""), 100))
	if got != strings.Join(want, " ") {
		t.Errorf("got %s", got)
	}
}

func TestSummary(t *testing.T) {
	_, got := replay(t, `
attributes: {tenant: {from: caller}, api_key: {header: X-Key}}
rules:
  - {name: per-client, key: [ip], limit: 2/min}
  - {name: paced, algorithm: leaky-bucket, limit: 10/s}
  - {name: per-tenant, key: [tenant], limit: 1/s}
  - {name: per-key, key: [api_key], limit: 100/s}`,
		strings.Repeat(logLine("192.0.2.1", 1, "/"), 4)+logLine("192.0.2.2", 9, "/")+"junk\n")
	const want = `5 requests from 2027-01-15T08:00:01Z to 2027-01-15T08:00:09Z
3 allowed (1 after a delay), 2 refused

RULE        APPLIED TO     REFUSED  SHARE  KEYS REFUSED  PEAK ADMITTED  DELAYED
per-client  5              2        40.0%  1             2/s            0
paced       5              0        0.0%   0             2/s            1 (mean 100ms, longest 100ms)
per-tenant  not evaluated  -        -      -             -              -
per-key     not evaluated  -        -      -             -              -

per-client
  REFUSED  KEY
        2  192.0.2.1
  REFUSED  PATH
        2  /

per-tenant: not evaluated, as the log lacks the attribute tenant.
per-key: not evaluated, as the log lacks the header X-Key.
The log has whole seconds, so each second's requests arrive at one instant. That exaggerates bursts: paced may refuse or delay fewer live.

1 unreadable line left out:
  a, line 6: `
	if !strings.HasPrefix(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestBadLinesAreCountedAndTheRestReplayed(t *testing.T) {
	good := logLine("192.0.2.1", 1, "/")
	log := strings.Repeat(strings.Repeat(good, 9)+strings.Replace(good, "Jan", "Jxn", 1), 12) +
		`{"time":1,"attributes":{"\u001b":"x"}}`
	_, got := replay(t, onePerTen, log)
	for _, want := range []string{
		"108 requests",
		"12 unreadable lines",
		"line 10:",
		"line 100:",
		"and 2 more",
		"1 invalid request",
		"line 121:",
		`\x1b`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

func TestAFullStoreIsReported(t *testing.T) {
	var log strings.Builder
	for i := range 20_000 {
		log.WriteString(logLine(fmt.Sprint("client", i), 1, "/"))
	}
	s, err := run(t, onePerTen, Options{MaxMemory: 256 << 10}, log.String())
	if err != nil || !strings.Contains(s.String(), "raise --max-memory") {
		t.Errorf("got %v, %v", s, err)
	}
}

func TestAStoreThatStaysFullEndsTheReplay(t *testing.T) {
	var log strings.Builder
	for i := range mostUncounted + 20_000 {
		log.WriteString(logLine(fmt.Sprint("client", i), 1, "/"))
	}
	if _, err := run(t, onePerTen, Options{MaxMemory: 256 << 10}, log.String()); !errors.Is(err, errFull) {
		t.Errorf("got %v", err)
	}
}

func TestNothingToDecideIsAnError(t *testing.T) {
	for log, want := range map[string]string{
		"\n":                                "the input is empty",
		"junk\nmore\n":                      "a has no readable line; line 1:",
		`{"time":1,"attributes":{"x":"y"}}`: "no request could be decided; a, line 1:",
	} {
		_, err := run(t, onePerTen, Options{MaxMemory: mete.DefaultMaxMemory}, log)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", log, err, want)
		}
	}
}

func TestAFailedWriteIsAnError(t *testing.T) {
	r, w := io.Pipe()
	_ = r.Close()
	_, err := run(t, onePerTen, Options{MaxMemory: mete.DefaultMaxMemory, Decisions: w}, takeLine("1", ""))
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
