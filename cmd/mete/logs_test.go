package main

import (
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/internal/logs/replay"
)

func TestLinesAreDecidedInTimeOrder(t *testing.T) {
	rules := tempFile(t, "rules.yaml", "rules: [{name: all, algorithm: sliding-log, limit: 1/10s}]")
	var log string
	for _, at := range []int{20, 5, 12} {
		log += fmt.Sprintf(`{"time":%d,"attributes":{}}`+"\n", at)
	}
	_, out, errs := runMete(t, log, "replay", "--rules", rules, "--decisions")
	got := strings.Join(regexp.MustCompile(`\d,"outcome":"\w+`).FindAllString(out, -1), " ")
	if want := `2,"outcome":"allowed 3,"outcome":"limited 1,"outcome":"allowed`; got != want {
		t.Errorf("got %s%s", out, errs)
	}
}

func TestUnreadableLinesAreCountedAndAnUnreadableLogFails(t *testing.T) {
	rules := tempFile(t, "rules.yaml", "rules: [{name: all, limit: 1/s}]")
	const line = `192.0.2.1 - - [15/%s/2027:08:00:07 +0000] "GET / HTTP/1.1" 200 1` + "\n"
	good, bad := fmt.Sprintf(line, "Jan"), fmt.Sprintf(line, "Foo")
	log := tempFile(t, "a,b.log", strings.Repeat(strings.Repeat(good, 9)+bad, 10))
	code, out, errs := runMete(t, "", "replay", "--rules", rules, "--json", log)
	var got replay.Summary
	if err := json.Unmarshal([]byte(out), &got); err != nil || code != 0 || got.Requests != 90 || got.Unreadable.Count != 10 {
		t.Fatalf("got %d, %s%s", code, out, errs)
	}
	for i := range 10 {
		if want := fmt.Sprintf("line %d: ", 10*i+10); !strings.Contains(got.Unreadable.First[i], want) {
			t.Errorf("%q lacks %q", got.Unreadable.First[i], want)
		}
	}
	if code, _, errs := runMete(t, bad, "replay", "--rules", rules, log, "-"); code != 1 || !strings.Contains(errs, "standard input has no readable line") {
		t.Errorf("got %d, %s", code, errs)
	}
}

func TestLogFlagsAreChecked(t *testing.T) {
	rules := tempFile(t, "rules.yaml", "rules: [{name: all, limit: 1/s}]")
	for says, args := range map[string][]string{`unknown field "ip"`: {"--field", "ip=a"}, "only once": {"-", "-"}} {
		if code, _, errs := runMete(t, "", append([]string{"replay", "--rules", rules}, args...)...); code != 2 || !strings.Contains(errs, says) {
			t.Errorf("%q: got %d, %s", args, code, errs)
		}
	}
}

func TestEveryFormatGivesTheSameDecisions(t *testing.T) {
	const clf = `@ip - - [@local] "@method @path HTTP/1.1" @status 5`
	formats := []struct {
		name, line string
		timed      bool
		args       []string
	}{
		{"Traefik CLF", clf + ` "-" "ua" 1 "r@file" "http://10.0.0.1" @msms`, true, nil},
		{"common", clf, false, nil},
		{"combined", clf + ` "-" "ua"`, false, nil},
		{"nginx main", clf + ` "-" "ua" "-"`, false, nil},
		{"vhost", "a.test:80 " + clf + ` "-" "ua"`, false, nil},
		{"nginx JSON", `{"msec":"@ended","remote_addr":"@ip","request":"@method @path HTTP/1.1","status":"@status","request_time":"@took"}`, true, nil},
		{"Caddy", `{"ts":@ended,"logger":"http.log.access","request":{"remote_ip":"@ip","method":"@method","uri":"@path"},"status":@status,"duration":@took}`, true, nil},
		{"Traefik JSON", `{"StartUTC":"@start","ClientHost":"@ip","RequestMethod":"@method","RequestPath":"@path","DownstreamStatus":@status,"Duration":@ms000000}`, true, nil},
		{"Envoy", `[@start] "@method @path HTTP/1.1" @status - 0 5 @ms 1 "@ip" "ua" "id" "a.test" "10.0.0.1:80"`, true, nil},
		{"ALB", `http @end lb @ip:99 10.0.0.1:80 0.000 @took 0.000 @status @status 1 1 "@method http://a.test:80@path HTTP/1.1" "ua" - - arn "-" "-" "-" 0 @start "forward" "-" "-"`, true, nil},
		{"mapped", `{"at":"@start","peer":{"ip":"@ip"},"method":"@method","url":"@path","status":@status,"ms":@ms}`, true,
			[]string{"--field", "start=at,client=peer.ip", "--field", "target=url", "--field", "duration_ms=ms"}},
		{"JSON Lines", `{"time":"@start","attributes":{"ip":"@ip","method":"@method","path":"@path"},"hold_ms":@ms}`, true, nil},
	}
	logs := make([]strings.Builder, len(formats))
	random := rand.New(rand.NewPCG(5, 6))
	for i := range 300 {
		start, took := time.Unix(int64(1800000000+i/4-random.IntN(5)), 0).UTC(), time.Duration(1+random.IntN(3000))*time.Millisecond
		end := start.Add(took)
		fill := strings.NewReplacer(
			"@ip", []string{"192.0.2.1", "2001:db8::1"}[random.IntN(2)], "@method", []string{"GET", "POST"}[random.IntN(2)],
			"@path", []string{"/a", "/login"}[random.IntN(2)], "@status", []string{"200", "401"}[random.IntN(2)],
			"@local", start.Format("02/Jan/2006:15:04:05 -0700"), "@start", start.Format("2006-01-02T15:04:05.000Z"),
			"@ended", fmt.Sprintf("%.3f", float64(end.UnixMilli())/1e3), "@end", end.Format(time.RFC3339Nano),
			"@took", fmt.Sprint(took.Seconds()), "@ms", fmt.Sprint(took.Milliseconds()))
		for f := range formats {
			logs[f].WriteString(fill.Replace(formats[f].line) + "\n")
		}
	}
	for _, rule := range []string{
		"match: {method: POST, path: /login}, limit: 2/5s",
		"algorithm: sliding-log, limit: 3/10s, count_status: [401]",
		"algorithm: concurrency, limit: 2",
	} {
		rules := tempFile(t, "rules.yaml", "rules: [{name: r, key: [ip], "+rule+"}]")
		var want string
		for f, format := range formats {
			if strings.Contains(rule, "concurrency") && !format.timed ||
				strings.Contains(rule, "count_status") && (!format.timed || format.name == "JSON Lines") {
				continue
			}
			_, out, errs := runMete(t, logs[f].String(), append([]string{"replay", "--rules", rules, "--decisions"}, format.args...)...)
			got := strings.Join(regexp.MustCompile(`\d+,"outcome":"\w+`).FindAllString(out, -1), "\n")
			if f == 0 {
				want = got
			}
			if got != want || strings.Count(out, "\n") != 300 || !strings.Contains(got, "limited") {
				t.Errorf("%s, %s: decisions differ\n%s", format.name, rule, errs)
			}
		}
	}
}
