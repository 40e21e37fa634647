package report

import (
	"fmt"
	"html"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/logs/report/reporttest"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const midday = 1772539200 // 3 March 2026

func client(n int) string { return fmt.Sprintf("192.0.2.%d", n) }

// lines logs n requests, so many seconds after midday.
func lines(n int, ip string, second int64, path string, status int) string {
	at := time.Unix(midday+second, 0).UTC().Format("02/Jan/2006:15:04:05 -0700")
	return strings.Repeat(fmt.Sprintf("%s - - [%s] \"GET %s HTTP/1.1\" %d 5\n", ip, at, path, status), n)
}

func parse(t *testing.T, yaml string) *rules.Set {
	t.Helper()
	file, err := rulefile.Parse("rules.yaml", []byte(yaml))
	check(t, err)
	return &file.Set
}

// A replayed log has its page, what of that can be read without a mouse, and the text summary.
type replayed struct{ markup, page, summary string }

var (
	unseen = regexp.MustCompile(`(?s)<style>.*?</style>|<title>.*?</title>|<[^>]*>`)
	marks  = regexp.MustCompile(`<rect class="([^"]*)"`)
)

// run compares with a rule that refuses nothing.
func run(t *testing.T, yaml, log string) replayed {
	t.Helper()
	set := parse(t, yaml)
	old := parse(t, "rules: [{name: was, limit: unlimited}]")
	options := replay.Options{MaxMemory: mete.DefaultMaxMemory, Charts: true, Against: old}
	logs := []accesslog.Log{{Name: "log", Reader: strings.NewReader(log)}}
	stream, err := accesslog.Open(t.Context(), logs, accesslog.Options{Headers: replay.Headers(*set, options)})
	check(t, err)
	defer stream.Close()
	s, err := replay.Run(t.Context(), *set, stream, options)
	check(t, err)
	markup := reporttest.Render(t, Write, s, Sources{})
	page := strings.Join(strings.Fields(html.UnescapeString(unseen.ReplaceAllString(markup, " "))), " ")
	return replayed{markup, page, strings.Join(strings.Fields(s.String()), " ")}
}

func want(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in: %s", phrase, text)
		}
	}
}

func TestAKeyThatTwoRulesRefuseIsCountedOnce(t *testing.T) {
	var log string
	for n := range 15 {
		log += lines(2, client(n), 0, fmt.Sprint("/a?k=", n), 200)
	}
	for n := range 3 {
		log += lines(5-n, client(n), 0, fmt.Sprint("/b?k=", n), 200)
	}
	for keys, first := range map[[2]string]string{
		{"ip", "ip"}:           "a, b: 192.0.2.0 5",
		{"k", "k"}:             "a, b: digest:",
		{"[ip, k]", "[k, ip]"}: "a, b: ip=192.0.2.0 k=digest:",
	} {
		got := run(t, fmt.Sprintf(`{attributes: {k: {query: k}}, rules: [
			{name: a, key: %s, match: {path: /a}, limit: 1/h},
			{name: b, key: %s, match: {path: /b}, limit: 1/h}]}`, keys[0], keys[1]), log)
		want(t, got.page, "Newly refused 24 from 15 keys", "requests "+first)
		want(t, got.summary, "24 requests of 15 keys")
	}
}

func TestAComparisonAccountsForRequestsWithoutAKey(t *testing.T) {
	got := run(t, "{attributes: {k: {query: k}}, rules: [{name: a, key: k, require: true, limit: 1/h}]}",
		lines(2, client(1), 0, "/?k=1", 200)+lines(3, client(2), 0, "/", 200))
	want(t, got.page, "Newly refused 4 from 1 key (3 lacked a required key)")
}

func TestPeaksHaveOnlyWhatTheRuleCounts(t *testing.T) {
	got := run(t, "rules: [{name: login, key: ip, limit: 5/min, count_status: [401]}]",
		lines(50, client(1), 0, "/", 200)+lines(2, client(1), 1, "/", 401)+
			lines(7, client(2), 2, "/", 401)+lines(9, client(3), 3, "/", 200))
	want(t, got.page, "1 of 2 keys (50.0%) asked for more than 5 in any minute. Only requests with status 401 count")
}

func TestTheCaptionOfPeaksIsTrue(t *testing.T) {
	at := func(n int, second int64) string { return lines(n, client(1), second, "/", 200) }
	for _, c := range []struct{ limit, log, caption string }{
		{"60/min, algorithm: fixed-window", at(50, 59) + at(50, 60),
			"0 of 1 key (0.0%) asked for more than 60 in one fixed window of 1 minute."},
		{"60/min", at(50, 59) + at(50, 60), "1 of 1 key (100.0%) asked for more than 60 in any minute."},
		{"60/month", at(50, 28*day) + at(50, 29*day), "0 of 1 key (0.0%) asked for more than 60 in one calendar month."},
		{"2/h", at(1, 0) + at(1, 3) + at(1, 3601) + at(1, 3602), "1 of 1 key (100.0%) asked for more than 2 in any hour."},
	} {
		want(t, run(t, "rules: [{name: r, key: ip, limit: "+c.limit+"}]", c.log).page, c.caption)
	}
}

func TestARuleIsDescribedWithAllItsTerms(t *testing.T) {
	for terms, words := range map[string]string{
		"limit: 60/min":                                             "60 per minute (token-bucket) · one",
		"limit: 60/min, burst: 5":                                   "60 per minute (token-bucket, burst 5)",
		"limit: 60/min, initial: 0":                                 "initial 0",
		"limit: 60/min, warmup: 10s":                                "warm-up 10s",
		"limit: 60/min, algorithm: leaky-bucket, queue: 9":          "queue 9",
		"limit: 60/min, algorithm: sliding-window, buckets: 6":      "6 buckets",
		"limit: 9/month, timezone: Asia/Tokyo, reset_day: 5":        "Asia/Tokyo, resets on day 5",
		"limit: 60/min, cost: 3, ban: 1h, count_status: [401]":      "cost 3 · counts only status 401 · bans for 1 hour",
		"limit: 60/min, headroom: 20%, fair: {by: ip}":              "headroom 20% · fair by ip",
		"limit: 60/min, postpaid: true, on_failure: allow":          "postpaid · allows on failure",
		"limit: 60/min, from: {limit: plan}":                        "limit from plan",
		"limit: 60/min, match: {k: hunter2}":                        "only requests where k is (hidden)",
		"limit: 1/s, overrides: [{match: {plan: pro}, limit: 9/s}]": "for requests where plan is pro: 9 per second",
	} {
		yaml := "{attributes: {k: {query: k}, plan: {from: caller}}, rules: [{name: r, " + terms + "}]}"
		want(t, run(t, yaml, lines(1, client(1), 0, "/", 200)).page, words)
	}
}

func TestRefusalsAndPeaksCanBeReadWithoutAMouse(t *testing.T) {
	got := run(t, "rules: [{name: r, key: ip, limit: 2/min}]",
		lines(5, client(1), 0, "/", 200)+lines(4, client(1), 1, "/", 200)+lines(3, client(2), 30, "/", 200))
	want(t, got.page, "in 2 stretches. The worst has 7, from 3 Mar 12:00:00 to 12:00:02",
		"has 4, in the second from 3 Mar 12:00:01",
		"3 Mar 12:00:30 to 12:00:31 1", "192.0.2.1 3 Mar 12:00:01 9 192.0.2.2 3 Mar 12:00:30 3")
}

func TestTheColoursOfVerdictsMeanNothingElse(t *testing.T) {
	// One key is over both limits, and nothing is refused.
	got := run(t, "rules: [{name: a, key: ip, limit: 2/min, burst: 9}, {name: b, key: ip, limit: 2/min, shadow: true}]",
		lines(5, client(1), 0, "/", 200)+lines(1, client(2), 0, "/", 200))
	var classes []string
	for _, mark := range marks.FindAllStringSubmatch(got.markup, -1) {
		classes = append(classes, mark[1])
	}
	if all := strings.Join(classes, ","); strings.Contains(all, "refused") || strings.Contains(all, "bin allowed") {
		t.Errorf("the marks are %s", all)
	}
	want(t, got.page, "Would refuse 3")
}

func TestACutListSaysSo(t *testing.T) {
	var log string
	for n := range 14 {
		log += lines(3, client(n), 0, fmt.Sprint("/", n%12), 200)
	}
	got := run(t, "rules: [{name: r, key: ip, limit: 1/h}]", log)
	want(t, got.page, "and 4 more Freed", "and 4 more Most refused paths", "and 2 more Highest peaks")
	want(t, got.summary, "and 9 more REFUSED PATH", "and 7 more The old rules", "and 9 more Freed")
}

func TestLongTextIsCutBetweenCharacters(t *testing.T) {
	got := run(t, "rules: [{name: r, limit: 0/s}]", lines(1, client(1), 0, "/"+strings.Repeat("%E6%97%A5", 60), 200))
	want(t, got.page, "日…")
	want(t, got.summary, "日…")
}

func TestAWildDateDoesNotFlattenTheTimeline(t *testing.T) {
	log := lines(1, client(1), -midday, "/", 200)
	for second := range int64(3000) {
		log += lines(1, client(1), second, "/", 200)
	}
	got := run(t, "rules: [{name: r, limit: 9/s}]", log+lines(10, client(1), 36500*day, "/", 200))
	want(t, got.page, "Offered 3,011", "requests per 30 seconds",
		"1 request dated long before the rest (0 refused)", "10 requests dated long after the rest (1 refused)")
	want(t, got.page, between(time.Unix(midday, 0), time.Unix(midday+2999, 0)))
}

func TestAFairRuleHasItsTenants(t *testing.T) {
	var log string
	for n := range 22 {
		log += lines(23-n, client(n), 0, "/", 200)
	}
	got := run(t, "rules: [{name: r, limit: 10000/s, fair: {by: ip}}]", log)
	for _, text := range []string{got.page, got.summary} {
		want(t, text, "192.0.2.0 1 23 23 100.0% 8.4% 0", "(2 more) - 5 5 100.0% 1.8% 0", "--json lists every tenant.")
	}
}

// A fixed window can be counted with no limiter.
func TestFiguresAgreeWithAnIndependentCount(t *testing.T) {
	const limit = 8
	random := rand.New(rand.NewPCG(3, 4))
	var log strings.Builder
	inWindow, inSecond := map[[2]int64]int{}, map[int64]int{}
	byKey, byPath := map[int64]int{}, map[int]int{}
	var second int64
	var refused, peak, peakRate int
	for range 900 {
		second += random.Int64N(4) / 3
		key, path := random.Int64N(1+random.Int64N(30)), random.IntN(3)
		log.WriteString(lines(1, client(int(key)), second, fmt.Sprint("/", path), 200))
		window := [2]int64{key, second / 60}
		inWindow[window]++
		peak = max(peak, inWindow[window])
		if inWindow[window] > limit {
			refused++
			byKey[key]++
			byPath[path]++
			continue
		}
		inSecond[second]++
		peakRate = max(peakRate, inSecond[second])
	}
	got := run(t, "rules: [{name: r, key: ip, algorithm: fixed-window, limit: 8/min}]", log.String())
	want(t, got.page,
		fmt.Sprintf("Offered 900 Admitted %d Refused %d %.1f%% Peak admitted %d per second",
			900-refused, refused, float64(refused)/9, peakRate),
		fmt.Sprintf("900 %d %.1f%% %d Against", refused, float64(refused)/9, len(byKey)),
		fmt.Sprintf("Newly refused %d from %d keys", refused, len(byKey)),
		fmt.Sprintf(" %d of ", len(byKey)),
		fmt.Sprintf("192.0.2.0 %d ", byKey[0]),
		fmt.Sprintf("/1 %d ", byPath[1]))
	if !regexp.MustCompile(fmt.Sprintf(`Highest peaks \D+1 minute \S+ 3 Mar \S+ %d `, peak)).MatchString(got.page) {
		t.Errorf("the highest peak is not %d: %s", peak, got.page)
	}
}
