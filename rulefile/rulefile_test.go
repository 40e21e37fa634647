package rulefile_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/mete/mete"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const everyField = `client:
  trusted_proxies: [10.0.0.0/8, 192.0.2.1]
  ipv6_prefix: 56
attributes:
  api_key: {header: X-API-Key}
  page: {query: p}
  session: {cookie: sid}
  plan: {from: caller}
  tokens: {from: caller}
  quota: {from: caller}
  peak: {from: caller}
rules:
  - name: api
    match: {path: /v1/*, plan: [007, no, 1.50]}
    key: api_key
    burst: 020
    limit: 1,000/hour
    cost: tokens
    from: {limit: quota, burst: peak}
    on_failure: allow
    overrides:
      - {match: {plan: a}, limit: 5/day, until: 2027-03-01T18:00:00Z}
      - {match: {plan: b}, burst: 50}
      - {match: {plan: c}, limit: unlimited}
      - {match: {plan: d}, cost: 0}
  - &window
    name: window
    algorithm: sliding-window
    limit: 5/15m
    buckets: 3
    overrides: [{match: {plan: a}, limit: 9/s}]
  - {name: merged, <<: *window, buckets: 4, overrides: []}
  - {name: daily, limit: 10/Day, on_failure: refuse, scope: node}
  - {name: cold, limit: 10/s, initial: 0}
  - {name: paced, algorithm: leaky-bucket, limit: 10/week, queue: 0}
  - {name: open, limit: unlimited, overrides: [{match: {plan: a}, limit: 1/day}]}
`

func parse(t testing.TB, text string) *rulefile.File {
	t.Helper()
	f, err := rulefile.Parse("rules.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestEveryFieldIsRead(t *testing.T) {
	const day = 24 * time.Hour
	plan := func(name string) rules.Match { return rules.Match{"plan": {name}} }
	want := rules.Set{
		Client: rules.Client{
			TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("192.0.2.1/32")},
			IPv6Prefix:     56,
		},
		Attributes: []rules.Attribute{
			{Name: "api_key", From: rules.FromHeader, Field: "X-API-Key"},
			{Name: "page", From: rules.FromQuery, Field: "p"},
			{Name: "session", From: rules.FromCookie, Field: "sid"},
			{Name: "plan"}, {Name: "tokens"}, {Name: "quota"}, {Name: "peak"},
		},
		Rules: []rules.Rule{
			{
				Name:      "api",
				Match:     rules.Match{"path": {"/v1/*"}, "plan": {"007", "no", "1.50"}},
				Key:       []string{"api_key"},
				Limit:     mete.TokenBucket(1000, time.Hour).WithBurst(20),
				Cost:      rules.CostFrom("tokens"),
				From:      rules.From{Limit: "quota", Burst: "peak"},
				OnFailure: mete.FailAllow,
				Overrides: []rules.Override{
					{Match: plan("a"), Limit: mete.TokenBucket(5, day), Until: time.Date(2027, 3, 1, 18, 0, 0, 0, time.UTC)},
					{Match: plan("b"), Limit: mete.TokenBucket(1000, time.Hour).WithBurst(50)},
					{Match: plan("c"), Unlimited: true},
					{Match: plan("d"), Cost: rules.FixedCost(0)},
				},
			},
			{
				Name:      "window",
				Limit:     mete.SlidingWindow(5, 15*time.Minute).WithBuckets(3),
				Overrides: []rules.Override{{Match: plan("a"), Limit: mete.SlidingWindow(9, time.Second).WithBuckets(3)}},
			},
			{Name: "merged", Limit: mete.SlidingWindow(5, 15*time.Minute).WithBuckets(4)},
			{Name: "daily", Limit: mete.CalendarWindow(10, mete.Day), OnFailure: mete.FailRefuse, Scope: rules.ScopeNode},
			{Name: "cold", Limit: mete.TokenBucket(10, time.Second).WithInitial(0)},
			{Name: "paced", Limit: mete.LeakyBucket(10, 7*day).WithQueue(0)},
			{Name: "open", Unlimited: true, Overrides: []rules.Override{{Match: plan("a"), Limit: mete.CalendarWindow(1, mete.Day)}}},
		},
	}
	if got := parse(t, everyField).Set; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestFilesAreReadHoweverTheyWereSaved(t *testing.T) {
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+everyField)))
	want := parse(t, everyField).Set
	for how, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(everyField, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(everyField, "\n", "\r"),
		"byte order mark":  "\ufeff" + everyField,
		"UTF-16":           string(wide),
		"trailing blanks":  strings.ReplaceAll(everyField, "\n", " \t\n"),
		"no final newline": strings.TrimSpace(everyField),
		"document markers": "---\n" + everyField + "---\n",
	} {
		t.Run(how, func(t *testing.T) {
			if got := parse(t, text).Set; !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

// inRule puts fields in a rule, from line 3 on.
func inRule(fields ...string) string {
	return "rules:\n  - name: api\n    " + strings.Join(fields, "\n    ") + "\n"
}

var faults = []struct {
	text string
	line int
	want string
}{
	{"", 1, "no rules"},
	{"# later\nrules:\n", 2, "no rules"},
	{"- name: api\n", 1, "must be fields, not a list"},
	{"rules:\n  name: api\n", 1, "start each item with a dash"},
	{"rule: []\n", 1, `did you mean "rules"?`},
	{inRule("key: [ip]"), 2, "has no limit"},
	{inRule("limit:"), 3, "has no value"},
	{inRule("limit: 10/minuet"), 3, `did you mean "minute"?`},
	{inRule("limit: 10/min extra"), 3, `follows the period; remove it`},
	{inRule("limit: 100"), 3, "write 100/s"},
	{inRule("limit: 100/0s"), 3, "1ms to 400d"},
	{inRule("limit: 100/-1s"), 3, "positive"},
	{inRule("limit: 5/401d"), 3, "400 days"},
	{inRule("limit: 5/month", "algorithm: token-bucket"), 3, "write 30d, or set algorithm: fixed-window"},
	{inRule("limit: 5/s", "key: ip", "overrides:", "- {match: {ip: '::1'}, limit: 9/month}"), 6, "30d"},
	{inRule("limit: 200"), 3, "set algorithm: concurrency"},
	{inRule("limit: 200/s", "algorithm: concurrency"), 3, "write 200 alone"},
	{inRule("limit: 5/s", "adaptive: {min: 1}"), 4, "set algorithm: concurrency"},
	{inRule("limit: 5", "algorithm: concurrency", "adaptive: true"), 5, "{min: 10}"},
	{inRule("limit: 5", "algorithm: concurrency", "adaptive: {min: 6}"), 5, "min"},
	{inRule("limit: 5", "algorithm: concurrency", "adaptive: {mn: 2}"), 5, "min"},
	{inRule("limit: 5/s", "warmup: 30"), 4, "with its unit"},
	{inRule("limit: 5/s", "warmup: 0s"), 4, "1ms to 400d"},
	{inRule("limit: 5/day", "warmup: 1m"), 4, "set algorithm: token-bucket"},
	{inRule("limit: 5/day", "timezone: Europe/Pariss"), 4, "Europe/Paris"},
	{inRule("limit: 5/day", "timezone: Local"), 4, "Local"},
	{inRule("limit: 5/24h", "timezone: Europe/Paris"), 4, "like 100/day"},
	{inRule("limit: 5/day", "algorithm: sliding-log", "timezone: UTC"), 5, "fixed-window"},
	{inRule("limit: 5/week", "reset_day: 2"), 4, "like 100/month"},
	{inRule("limit: 5/month", "reset_day: 32"), 4, "1 to 31"},
	{inRule("limit: 5/s", "count_status: [401, 4xx]"), 4, "[401, 403]"},
	{inRule("limit: 5/s", "count_status: []"), 4, "remove it"},
	{inRule("limit: 5/s", "ban: forever"), 4, "unknown unit"},
	{inRule("limit: 5/s", "ban: 401d"), 4, "400"},
	{inRule("limit: 5/month", "from:", "  reset_day: path"), 5, "caller"},
	{inRule("limit: [1/s, 9/h]"), 3, "give one value"},
	{inRule("limit: 1/s", "brust: 5"), 4, `did you mean "burst"?`},
	{inRule("limit: 1/s", "limit: 2/s"), 4, "already given on line 3"},
	{inRule("limit: 0/s", "burst: 2"), 3, "ten years"},
	{inRule("limit: 1/s", "burst: 0"), 4, "1 or more"},
	{inRule("limit: 1/s", "burst: 1.5"), 4, "whole number"},
	{inRule("limit: 1/s", "queue: 5"), 4, "set algorithm: leaky-bucket"},
	{inRule("limit: 1/day", "burst: 5"), 4, "this rule is fixed-window; remove it, or set algorithm: token-bucket"},
	{inRule("limit: unlimited", "burst: 5"), 4, "remove it"},
	{inRule("limit: 1/s", "algorithm: token_bucket"), 4, `did you mean "token-bucket"?`},
	{inRule("limit: 1/s", "scope: local"), 4, "node, shared"},
	{inRule("limit: 1/s", "on_failure: open"), 4, "allow, local, refuse"},
	{inRule("limit: 1/s", "cost: -1"), 4, "from 0 up"},
	{inRule("limit: 1/s", "match:"), 4, "must be fields"},
	{inRule("limit: 1/s", "match: {method: GET, POST}"), 4, "[GET, POST]"},
	{inRule("limit: 1/s", "match:", "  host: *.example.com"), 5, "quote a value that starts with *"},
	{inRule("limit: 1/s", "overrides:", "- {match: {ip: '::1'}, limit: 1,000/h}"), 5, "drop the comma"},
	{inRule("limit: 1/s", "overrides:", "- {limit:2/s}"), 5, "space after the colon"},
	{inRule("limit: 1/s", "overrides:", "- {limit: 2/s, until: 2027-03-01}"), 5, "2027-03-01T18:00:00Z"},
	{inRule("limit: 1/s", "key: [ip"), 5, "close the bracket"},
	{inRule("limit: 1/s") + "\tkey: ip\n", 4, "indent with spaces"},
	{inRule("limit: 1/s", "# caf\xe9 "), 4, "UTF-8"},
	{inRule("limit: 1/s") + "---\n" + inRule("limit: 2/s"), 4, "one list"},
	{inRule("key:\u00a0ip", "limit: 1/s"), 4, "no-break spaces on line 3"},
	{"```yaml\n" + inRule("limit: 1/s") + "```\n", 1, "Markdown fence"},
	{"client: {ipv6_prefix: 0}\n", 1, "usually 64"},
	{"client:\n  trusted_proxies:\n  - ::1\n  - lb\n", 4, "10.0.0.0/8"},
	{"attributes:\n  user: {header: A, query: b}\n", 2, "one source"},
	{"rules:\n- {name: a, limit: 1/s, match: {path: !/health }}\n", 2, "no negation"},
	{"rules: &a [*a]\n", 1, "inside the value"},
	{"rules: " + strings.Repeat("[", 1<<19), 1, "nested"},
	{"rules:\n" + strings.Repeat("- ", 1<<19), 2, "nested"},

	// These are found by package rules.
	{inRule("limit: 2/min") + "  - limit: 10/24h\n    name: api\n", 5, "api"},
	{inRule("limit: 1/s", "key:", "- ip", "- tenant"), 6, "tenant"},
	{inRule("limit: 1/s", "match:", "  ip:", "  - ::1", "  - 300.0.0.1"), 7, "not an address"},
	{inRule("limit: 1/s", "key: ip", "initial: 0"), 5, "initial"},
}

func TestErrorsGiveFileLineAndFix(t *testing.T) {
	for _, c := range faults {
		_, err := rulefile.Parse("rules.yaml", []byte(c.text))
		at := fmt.Sprintf("rules.yaml:%d: ", c.line)
		if err == nil || !strings.HasPrefix(err.Error(), at) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.100q\n got %v\nwant %s... %s", c.text, err, at, c.want)
		}
	}
}

func TestAliasBombsAreRefusedUnexpanded(t *testing.T) {
	for first, next := range map[string]string{"[x, x]": "[*a%d, *a%[1]d]", "{name: x}": "{<<: [*a%d, *a%[1]d]}"} {
		bomb := "rules:\n- &a0 " + first + "\n"
		for i := range 100 {
			bomb += fmt.Sprintf("- &a%d %s\n", i+1, fmt.Sprintf(next, i))
		}
		if _, err := rulefile.Parse("rules.yaml", []byte(bomb)); err == nil || !strings.Contains(err.Error(), "aliases expand") {
			t.Errorf("got %v", err)
		}
	}
}

func TestOversizedFileIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, 1<<30)); err != nil {
		t.Fatal(err)
	}
	if _, err := rulefile.Read(path); err == nil || !strings.Contains(err.Error(), "over 16 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestTooManyValuesAreRefusedUnparsed(t *testing.T) {
	for _, value := range []string{"a,", "[],", "- a\n", "a:\r", "?\n", "-\x00 \x00"} {
		text := []byte(strings.Repeat(value, 1_000_001))
		if _, err := rulefile.Parse("rules.yaml", text); err == nil || !strings.Contains(err.Error(), "over a million") {
			t.Errorf("%q: got %v", value, err)
		}
	}
}

func TestLocateAddsTheLineToLaterErrors(t *testing.T) {
	f := parse(t, everyField)
	late := &rules.Error{Path: []string{"rules", "0", "overrides", "1", "absent"}, Problem: "wrong", Fix: "mend it"}
	if err := f.Locate(late); err.Error() != "rules.yaml:23: wrong; mend it" || !errors.Is(err, mete.ErrInvalid) {
		t.Errorf("got %v", err)
	}
	if err := f.Locate(os.ErrClosed); err.Error() != os.ErrClosed.Error() {
		t.Errorf("another error became %v", err)
	}
}

func TestTheManualsExamplesLoad(t *testing.T) {
	manual, err := os.ReadFile("../docs/reference/rules.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, example := range examples {
		parse(t, string(example[1]))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyField)
	for _, c := range faults {
		f.Add(c.text[:min(len(c.text), 200)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, err := rulefile.Parse("rules.yaml", []byte(text))
		if err == nil {
			return
		}
		fault, ok := errors.AsType[*rulefile.Error](err)
		if !ok || fault.File != "rules.yaml" || fault.Line < 1 || strings.ContainsFunc(err.Error(), unicode.IsControl) {
			t.Fatalf("%q has no place, or is not plain text", err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for _, size := range []int{640 << 10, 6400 << 10} {
		text := []byte("attributes: {tenant: {from: caller}}\n" + inRule("key: tenant", "limit: 1/s", "overrides:"))
		for i := 0; len(text) < size-100; i++ {
			text = fmt.Appendf(text, "      - {match: {tenant: customer-%d}, limit: %d/min}\n", i, i%1000)
		}
		b.Run(fmt.Sprint(size>>10, "KiB"), func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				parse(b, string(text))
			}
		})
	}
}

func TestUntilIsReadAsToolsWriteIt(t *testing.T) {
	want := time.Date(2030, 3, 1, 18, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2030-03-01T18:00:00+0000", "2030-03-01T19:30:00+0130", "2030-03-01 13:00:00-05", "2030-03-01t18:00z",
		"2030-03-01 19:00:00 +0100", "2030-03-01T19:00:00 +01:00", "2030-03-01 18:00:00 UTC", "2030-03-01T18:00:00.000Z",
	} {
		file := parse(t, inRule("limit: 1/s", "overrides:", "- limit: 2/s", "  until: "+text))
		if got := file.Set.Rules[0].Overrides[0].Until; !got.Equal(want) {
			t.Errorf("%s is read as %v", text, got)
		}
	}
	for _, text := range []string{"2030-03-01T18:00:00", "2030-03-01 18:00:00 EST", "2030-02-30T18:00:00+0000"} {
		_, err := rulefile.Parse("f", []byte(inRule("limit: 1/s", "overrides:", "- limit: 2/s", "  until: "+text)))
		if err == nil || !strings.Contains(err.Error(), "not a date, time and zone") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
