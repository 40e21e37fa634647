package accesslog

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	stamp    = `[15/Jan/2027:08:00:07 +0000]`
	micros   = 1800000007_000000
	head     = `192.0.2.1 - - ` + stamp
	combined = head + ` "GET /a?b=c HTTP/1.1" 200 512 "https://example.test/" "Mozilla/5.0 (X11; Linux x86_64; ` +
		`rv:140.0) Gecko/20100101 Firefox/140.0"`
	common = head + ` "GET /a HTTP/1.1" 200 5`
	take   = `{"time":1800000007,"attributes":{"tenant":"é"},"cost":2}`
	envoy  = `[2027-01-15T08:00:07.250Z] "GET /a HTTP/2" 200 - 0 5 12 11 "192.0.2.1" "ua" "id" "a.test" "10.0.0.1:80"`
	alb    = `h2 2027-01-15T08:00:07.500000Z app/lb/1 192.0.2.1:2817 10.0.0.1:80 0.000 0.001 0.000 200 200 34 ` +
		`366 "GET https://a.test:443/a?b HTTP/2.0" "ua" - - arn "Root=1" "-" "-" 0 2027-01-15T08:00:07.250000Z ` +
		`"forward" "-" "-"`
	caddy = `{"level":"info","ts":1800000007.5,"logger":"http.log.access.log0","msg":"handled request",` +
		`"request":{"remote_ip":"10.0.0.1","client_ip":"192.0.2.1","method":"GET","host":"a.test","uri":"/a",` +
		`"headers":{"User-Agent":["ua"],"Cookie":["REDACTED"]}},"duration":0.25,"status":200}`
	traefik = `{"ClientHost":"198.51.100.1, 192.0.2.1","DownstreamStatus":200,"Duration":250000000,` +
		`"RequestHost":"a.test","RequestMethod":"GET","RequestPath":"/a",` +
		`"StartUTC":"2027-01-15T08:00:07.250000123Z","level":"info","msg":"","request_Cookie":"REDACTED",` +
		`"request_User-Agent":"ua","time":"2027-01-15T08:00:07Z"}`
	nginx = `{"msec":"1800000007.500","remote_addr":"192.0.2.1","request":"GET /a HTTP/1.1","status":"200",` +
		`"request_time":"0.250","http_user_agent":"ua","http_cookie":""}`
)

var testHeaders = []string{"user-agent", "X-Forwarded-For", "Cookie"}

// describe puts in words all that a request's line records, its time as an offset.
func describe(r *Request) string {
	words := []string{time.UnixMicro(r.UnixMicro).Sub(time.UnixMicro(micros)).String()}
	for i, word := range []string{
		r.Client,
		r.Method + " " + r.Target,
		"host=" + r.Host,
		fmt.Sprint(r.Status),
		"took=" + r.Duration.String(),
		"whole",
	} {
		if r.Has&(1<<i) != 0 {
			words = append(words, word)
		}
	}
	for _, name := range testHeaders {
		if value, logged := r.Header(name); logged {
			words = append(words, fmt.Sprintf("%.1s=%.30s", strings.ToUpper(name), value))
		}
	}
	if r.Take != nil {
		words = append(words, fmt.Sprint(*r.Take))
	}
	return strings.Join(words, "|")
}

func edit(line string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(line) }

const (
	plain     = "0s|192.0.2.1|GET /a|200|whole"
	wantTake  = "0s|whole|{[{tenant é}] 2 false 0s}"
	wantNginx = "250ms|192.0.2.1|GET /a|200|took=250ms|U=ua|C="
)

var goodLines = [][2]string{
	{common, plain},
	{common + ` "-" "cut`, plain},
	{head + ` "GET /a" 200`, plain},
	{edit(common, " ", "\u00a0"), plain},
	{"\x00\x00" + common, plain},
	{edit(common, "GET", "\x1b[01;31m\x1b[KGET\x1b[m"), plain},
	{edit(common, "- -", "id sam"), plain},
	{edit(common, "- -", "- a [b] c"), plain},
	{edit(common, "08:00:07 +0000", "02:30:07 -0530"), plain},
	{edit(common, "+0000", "+00:00"), plain},
	{edit(common, "/a", "http://b.test/a"), plain},
	{edit(common, "192.0.2.1", "::1", "- -", "id sam"), "0s|::1|GET /a|200|whole"},
	{edit(common, "/a", "/a b"), "0s|192.0.2.1|GET /a b|200|whole"},
	{head + ` "GET /\"\xc3\xA9\t\xZ\\" 200 0`, "0s|192.0.2.1|GET /\"é\t\\xZ\\|200|whole"},
	{head + ` "-" 408 -`, "0s|192.0.2.1| |408|whole"},
	{head + ` "" 400 0`, "0s|192.0.2.1| |400|whole"},
	{head + ` "\x16\x03\x01 \xfc" 400 0`, "0s|192.0.2.1| |400|whole"},
	{common + ` "-" "a \"b\x22"`, plain + `|U=a "b"`},
	{common + ` "-" "-" "198.51.100.1, 10.0.0.1"`, plain + "|U=|X=198.51.100.1, 10.0.0.1"},
	{"a.test:80 " + common, "0s|192.0.2.1|GET /a|host=a.test:80|200|whole"},
	{"a.test " + edit(common, "- -", "- sam b"), "0s|192.0.2.1|GET /a|host=a.test|200|whole"},
	{"::2, ::3, " + common + ` "-" "ua" 7 "r@file" "http://10.0.0.1" 12ms`,
		"0s|192.0.2.1|GET /a|200|took=12ms|whole|U=ua|X=::2, ::3"},
	{head + ` "GET /\t?c="200" HTTP/1.1" 404 19 "-" "u "é" \" 1 "-" "-" 0ms`,
		`0s|192.0.2.1|GET /\t?c="200"|404|took=0s|whole|U=u "é" \`},
	{common + ` "-" "u \"é\"" 1 "-" "-" 3ms`, `0s|192.0.2.1|GET /a|200|took=3ms|whole|U=u "é"`},

	{envoy, "250ms|192.0.2.1|GET /a|host=a.test|200|took=12ms|U=ua"},
	{edit(envoy, `"ua"`, `"u" "a"`, "192.0.2.1", "::2,::3"),
		`250ms|::3|GET /a|host=a.test|200|took=12ms|U=u" "a|X=::2`},
	{edit(envoy, "200 -", "0 DC", "192.0.2.1", "-"), "250ms|GET /a|host=a.test|0|took=12ms|U=ua"},
	{envoy[:strings.Index(envoy, " - ")], "250ms|GET /a|200"},

	{alb, "250ms|192.0.2.1|GET /a?b|host=a.test:443|200|took=250ms|U=ua"},
	{edit(alb, "192.0.2.1", "2001:db8::1", "/a?b", "", "0.001 0.000 200 200", "-1 -1 460 -"),
		"250ms|2001:db8::1|GET /|host=a.test:443|460|took=250ms|U=ua"},
	{edit(alb, "GET https://a.test:443/a?b HTTP/2.0", "- http://a.test:80- -"),
		"250ms|192.0.2.1| |host=|200|took=250ms|U=ua"},
	{alb[:strings.Index(alb, ` "ua`)], "500ms|192.0.2.1|GET /a?b|host=a.test:443|200"},

	{caddy, "250ms|192.0.2.1|GET /a|host=a.test|200|took=250ms|U=ua|X="},
	{edit(caddy, "1800000007.5", "1800000007500", "0.25", `"250ms"`, `"Cookie":["REDACTED"]`,
		`"X-Forwarded-For":["::2","::3"]`),
		"250ms|192.0.2.1|GET /a|host=a.test|200|took=250ms|U=ua|X=::2, ::3|C="},
	{traefik, "250ms|192.0.2.1|GET /a|host=a.test|200|took=250ms|U=ua|X=198.51.100.1"},
	{nginx, wantNginx},
	{edit(nginx, `"200"`, "200.0"), wantNginx},
	{edit(nginx, `"200"`, "200", `"0.250"`, "0.25") + ",", wantNginx},
	{edit(nginx, `"request":"GET /a HTTP/1.1"`, `"request_method":"GET","request_uri":"/\x61"`, "}", ", }"), wantNginx},
	{edit(nginx, `"msec":"1800000007.500"`, `"time_iso8601":"2027-01-15T09:00:07+01:00"`),
		"-250ms|192.0.2.1|GET /a|200|took=250ms|whole|U=ua|C="},
	{`{"time":"15/Jan/2027:08:00:07 +0000","remote_ip":"192.0.2.1","request":"GET /a HTTP/1.1","response":200}`, plain},

	{take, wantTake},
	{take + ",", wantTake},
	{edit(take, "}", ",}"), wantTake},
	{edit(take, "1800000007", `"1800000007"`, "2}", `"2"}`), wantTake},
	{edit(take, "1800000007", `"2027-01-15 09:00:07+0100"`), wantTake},
	{edit(take, "1800000007", "1800000007.000001", `"cost":2`, `"hold_ms":5`),
		"1µs|took=5ms|{[{tenant é}] 1 false 5ms}"},
}

func TestReadsEachFormat(t *testing.T) {
	for _, c := range goodLines {
		if got, s := readText(t, c[0]); len(got) != 1 || got[0] != c[1] {
			t.Errorf("%s:\ngot  %q, %v\nwant %q", c[0], got, s.Err(), c[1])
		}
	}
}

var badLines = [][2]string{
	{`hello`, "not in a known"},
	{head + ` "GET /a`, "cut off inside the request"},
	{head + ` "GET /" 20`, "status"},
	{head + ` "GET /" 2000 1`, "status"},
	{"nginx: " + common, "three fields"},
	{"web-1 > " + common, "three fields"},
	{"access.log:" + common, "unknown prefix"},
	{"ns web app " + envoy, "unknown prefix"},
	{common + "\r" + common, "carriage return"},
	{edit(common, "192", "\x01"), "control character"},
	{edit(common, "15/Jan", "31/Feb"), "31/Feb/2027"},
	{edit(common, ":07 ", ":61 "), "08:00:61"},
	{edit(common, "2027", "9027"), "between 1970 and 2200"},
	{"::1 - - [\x1b[2J] \"GET /\" 200 1", "not of the form"},
	{edit(envoy, "200 -", `200 - via_upstream - "-"`), "neither Envoy's default"},
	{edit(envoy, "12 11", "12 11 10"), "not Envoy's default"},
	{alb[:100], "cut off"},
	{caddy[:100], "invalid JSON"},
	{edit(nginx, "msec", "when"), "--field time=NAME"},
	{edit(nginx, "remote_addr", "peer"), "--field client=NAME"},
	{edit(nginx, `"200"`, `"OK"`), "status"},
	{edit(nginx, "1800000007.500", "NaN"), "between 1970"},
	{edit(nginx, "1800000007.500", "2027-01-15 08:00:07"), "not of the form"},
	{`{"time":1800000007000,"attributes":{}}`, "counts seconds"},
	{`{"attributes":{}}`, `"time" is missing`},
	{edit(take, "2}", `"two"}`), `"cost" must be`},
}

func TestAnUnreadableLineIsNamedAndPassed(t *testing.T) {
	for _, c := range append(badLines, [2]string{combined + strings.Repeat("x", 3*MaxLine), "longer than 512 KiB"}) {
		got, s := readText(t, common+"\n\n"+c[0]+"\n"+take)
		bad := s.Unreadable()
		if len(got) != 2 || bad.Count != 1 || !strings.HasPrefix(bad.First[0], "log, line 3: ") ||
			!strings.Contains(bad.First[0], c[1]) {
			t.Errorf("%.100s: got %q and %v, want 2 requests and %q on line 3", c[0], got, bad, c[1])
		}
	}
}

func TestAServersOtherMessagesAreNoFaults(t *testing.T) {
	others := `{"level":"info","ts":1800000007.1,"msg":"serving initial configuration"}
{"level":"info","ts":1800000007.1,"logger":"admin.api","msg":"received request","method":"GET","uri":"/config","remote_ip":"::1"}
{"level":"info","time":"2027-01-15T08:00:07Z","message":"Starting provider"}
` + edit(caddy, "log.access", "log.error") + "\n"
	if got, s := readText(t, others+caddy); len(got) != 1 || s.Unreadable().Count != 0 {
		t.Errorf("got %q and %v", got, s.Unreadable())
	}
	if _, s := readText(t, others); s.Err() == nil {
		t.Error("a log of only other messages is no error")
	}
}

func TestFieldsMapOtherNames(t *testing.T) {
	const line = `{"level":"info","msg":"done","logger":"web","ts":1800000007250,"peer":{"ip":"::1"},` +
		`"http.verb":"PUT","url":"/a","code":201,"ms":5,"agent":"ua"}`
	fields := map[string]string{"client": "peer.ip", "method": "http.verb", "target": "url", "status": "code",
		"duration_ms": "ms", "header.User-Agent": "agent"}
	for field, want := range map[string]string{"time": "245ms", "start": "250ms"} {
		fields[field] = "ts"
		got, s := read(t, Options{Fields: fields}, textLog(line))
		want += "|::1|PUT /a|201|took=5ms|U=ua"
		if len(got) != 1 || got[0] != want {
			t.Errorf("got %q, %v; want %q", got, s.Err(), want)
		}
		delete(fields, field)
	}
	for field, name := range map[string]string{"ip": "a", "header.": "a", "client": ""} {
		if CheckFields(map[string]string{field: name}) == nil {
			t.Errorf("%s=%s is accepted", field, name)
		}
	}
}

// fuzzLines checks that a line changes neither of its neighbours, and that what
// is said of it is printable. Its seeds are the lines that fit.
func fuzzLines(f *testing.F, fits func(line string) bool) {
	for _, c := range append(goodLines, badLines...) {
		if fits(c[0]) {
			f.Add(c[0])
		}
	}
	p, _ := newParser(Options{Headers: testHeaders})
	f.Fuzz(func(t *testing.T, line string) {
		var pack packer
		for i, text := range []string{common, line, nginx} {
			p.memory = memory{}
			if err := p.parse([]byte(text)); err == nil {
				pack.add(i, &p.entry)
			} else if i != 1 || strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' }) {
				t.Fatalf("line %d: %q", i, err)
			}
		}
		b, r := pack.finish(0), &Request{headerNames: testHeaders, headers: make([]string, len(testHeaders))}
		for _, turn := range b.turns {
			b.get(turn, r)
			if got := describe(r); r.Line == 0 && got != plain || r.Line == 2 && got != wantNginx ||
				r.Duration < 0 || r.UnixMicro >= endOfTime || r.Status < 0 || r.Status > 999 {
				t.Errorf("line %d became %s", r.Line, got)
			}
		}
	})
}

func containing(text string) func(string) bool {
	return func(line string) bool { return strings.Contains(line, text) }
}

func FuzzCommon(f *testing.F) { fuzzLines(f, containing("/2027:")) }
func FuzzEnvoy(f *testing.F)  { fuzzLines(f, containing("[2027-")) }
func FuzzALB(f *testing.F)    { fuzzLines(f, containing("app/lb")) }
func FuzzJSON(f *testing.F)   { fuzzLines(f, containing(`{"`)) }

func FuzzStampsAgreeWithTimeParse(f *testing.F) {
	f.Add("15/Jan/2027:08:00:07 +0000", "15/Jan/2027:08:00:59 +0000")
	f.Add("15/Jan/2027:08:00:07 +0000", "15/Jan/2027:08:00:07 +0100")
	f.Fuzz(func(t *testing.T, a, b string) {
		var p stampParser
		for _, text := range []string{a, b} {
			got, err := p.parse([]byte(text))
			if want, wantErr := parseDate([]byte(text)); (err == nil) != (wantErr == nil) || got != want {
				t.Errorf("%q: got %v, %v; want %v, %v", text, got, err, want, wantErr)
			}
		}
	})
}
