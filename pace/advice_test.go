package pace

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	const date = "Sun, 06 Nov 1994 08:49:37 GMT"
	for _, c := range []struct {
		value, date string
		want        time.Duration
	}{
		{"", "", 0}, {"-3", "", 0}, {"+3", "", 0}, {"soon", "", 0}, {"1x1", "", 0}, {"1e3", "", 0}, {"NaN", "", 0},
		{"1.5", "", 1500 * time.Millisecond},
		{strings.Repeat("9", 400), "", forever},
		{" 007 ", "", 7 * time.Second},
		{"10000000000", "", forever},
		{strings.Repeat("9", 30), "", forever},
		{strings.Repeat("9", 30) + "x9", "", 0},
		{"Sun, 06 Nov 1994 08:49:57 GMT", date, 20 * time.Second},
		{"Sunday, 06-Nov-94 08:49:57 GMT", date, 20 * time.Second},
		{"Sun Nov  6 08:49:57 1994", date, 20 * time.Second},
		{"Sun, 06 Nov 1994 08:49:00 GMT", date, 0},
		{"Tue, 01 Jan 2030 00:00:09 GMT", "junk", 9 * time.Second},
		{"Fri, 31 Dec 9999 23:59:59 GMT", date, forever},
	} {
		resp := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {c.value}, "Date": {c.date}}}
		if got := adviceOf(resp, now).pause; got != c.want {
			t.Errorf("%q: got %v, want %v", c.value, got, c.want)
		}
	}
}

func TestParseRateLimit(t *testing.T) {
	q := func(r, t int64) quota { return quota{true, r, seconds(t)} }
	for field, want := range map[string]quota{
		`"a";r=17;t=42`:                                q(17, 42),
		`"a";r=5;t=1, "b";r=2;t=9,"c";r=2;t=3`:         q(2, 9),
		"\"a\";r=5;t=1\n\"b\";r=0;t=60":                q(0, 60),
		`"a,\"b\";r=0;t=9"; t=2; r=3;pk=:YQ==:;x;y=?1`: q(3, 2),
		`token;r=1;r=4;t=2;v=1.5;d=@17;s=%"caf%c3%a9"`: q(4, 2),
		`"a";r=0;t=999999999999999`:                    {true, 0, forever},
		`"slots";r=0, "b";r=7;t=1`:                     q(7, 1),
		``:                                             {},
		`"a";t=1`:                                      {},
		`"a";r=-1;t=1`:                                 {},
		`"a";r=0;t=1.5`:                                {},
		`"a";r="0";t=1`:                                {},
		`"a";r=0;t=1000000000000000`:                   {},
		`"a";r=0;t=1,`:                                 {},
		`"a";r=0;t=1, "b`:                              {},
		`"a";r=0;t=1 x`:                                {},
		`limit=10, remaining=0, reset=5`:               {},
		strings.Repeat(`a;r=0;t=1,`, 500) + "a":        {},
	} {
		if got := parseRateLimit(strings.Split(field, "\n")); got != want {
			t.Errorf("%.60s: got %v, want %v", field, got, want)
		}
	}
}

func FuzzAdvice(f *testing.F) {
	f.Add(`"a";r=0;t=4, b;r=1;t=2;pk=:YQ==:`, "12", "")
	f.Add(`"a\"";r=999999999999999;t=999999999999999`, "Sun Nov  6 08:49:57 1994", "Sun, 06 Nov 1994 08:49:37 GMT")
	f.Fuzz(func(t *testing.T, limit, after, date string) {
		h := http.Header{"Ratelimit": {limit}, "Retry-After": {after}, "Date": {date}}
		a := adviceOf(&http.Response{StatusCode: http.StatusTooManyRequests, Header: h}, time.Unix(1e9, 0))
		if a.pause < 0 || a.pause > forever || a.quota.remaining < 0 || a.quota.remaining >= 1e15 {
			t.Fatalf("out of range: %+v", a)
		}
		q := parseRateLimit([]string{limit})
		if !q.known || len(limit) > maxField/2 {
			return
		}
		same := fmt.Sprintf(`"x";r=%d;t=%d`, q.remaining, q.window/time.Second)
		for _, lines := range [][]string{{same}, {limit, same}, {`"loose";r=999999999999999;t=0`, limit}} {
			if got := parseRateLimit(lines); got != q {
				t.Fatalf("%q: got %v, want %v", lines, got, q)
			}
		}
	})
}
