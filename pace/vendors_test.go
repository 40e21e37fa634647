package pace

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestVendorsHeadersPauseTheHost(t *testing.T) {
	const (
		ms, s = time.Millisecond, time.Second
		date  = "|Date: Tue, 01 Jan 2030 00:00:00 GMT" // 1893456000
	)
	for reply, want := range map[string]time.Duration{
		"429|Retry-After: 2.0":                       2 * s,
		"429|retry-after-ms: 2500.5|Retry-After: 30": 2500 * ms,
		"429|retry-after-ms: soon|Retry-After: 30":   30 * s,
		"529|retry-after: 7":                         7 * s,

		"403|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1893456040" + date:    40 * s,
		"429|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1893456040" + date:    40 * s,
		"200|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1893456040" + date:    40 * s,
		"200|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1893456040000" + date: 40 * s,
		"200|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1893455000" + date:    0,
		"403|X-RateLimit-Remaining: 7|X-RateLimit-Reset: 1893456040" + date:    0,
		"429|X-GitHub-Request-Id: 1|X-RateLimit-Remaining: 7":                  60 * s,
		"429|X-GitHub-Request-Id: 1|Retry-After: 5":                            5 * s,

		"200|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 12":                        12 * s,
		"200|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 12|Age: 3":                 0,
		"200|X-RateLimit-Reset: 12":                                                 0,
		`200|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 99|RateLimit: "a";r=0;t=4`: 4 * s,

		`200|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 99|RateLimit: "slots";r=0`:                     0,
		`200|x-ratelimit-remaining-tokens: 0|x-ratelimit-reset-tokens: 3s|RateLimit: "gateway";r=9;t=1`: 3 * s,

		"429|x-ratelimit-reset-requests: 3s":                                   3 * s,
		"200|x-ratelimit-remaining-requests: 0|x-ratelimit-reset-requests: 3s": 3 * s,
		"200|x-ratelimit-remaining-tokens: -1|x-ratelimit-reset-tokens: 3s":    0,
		"429|x-ratelimit-remaining-requests: 59|x-ratelimit-reset-requests: 4m0s" +
			"|x-ratelimit-remaining-tokens: 0|x-ratelimit-reset-tokens: 1m2.5s": 62500 * ms,
		"200|anthropic-ratelimit-output-tokens-remaining: 0" +
			"|anthropic-ratelimit-output-tokens-reset: 2030-01-01T00:00:20Z" + date: 20 * s,

		"200|RateLimit: limit=100, remaining=0, reset=3": 3 * s,
		"200|RateLimit: limit=100, remaining=1, reset=3": 0,
		"200|RateLimit-Remaining: 0|RateLimit-Reset: 3":  3 * s,
	} {
		synctest.Test(t, func(t *testing.T) {
			server := serve(reply)
			transport := must(NewTransport(server, WithRetries(0)))
			must(get(t.Context(), transport, api))
			must(get(t.Context(), transport, api))
			jitter := min(want, 2001*ms)
			if got := server.times[1]; got < want || got > want+jitter {
				t.Errorf("%s: the next request went after %v, want %v", reply, got, want)
			}
		})
	}
}

func TestAnOverloadedHostSlowsRequestsThatAreNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := serve("529", "529", "529", "529", "529")
		transport := must(NewTransport(server))
		for range 5 {
			must(send(transport, must(http.NewRequestWithContext(t.Context(), http.MethodPost, api, nil))))
		}
		if len(server.times) != 5 || server.times[4] < 700*time.Millisecond {
			t.Errorf("sent at %v", server.times)
		}
	})
}

func FuzzVendorQuota(f *testing.F) {
	f.Add("0", "6m0s", "limit=100, remaining=0, reset=3")
	f.Add("9223372036854775807", "1893456040.5", "remaining=1;a, reset=99999999999999999999")
	f.Add("1", "9999-01-01T00:00:20Z", "")
	f.Fuzz(func(t *testing.T, remaining, reset, dictionary string) {
		h := http.Header{"X-Ratelimit-Remaining": {remaining}, "X-Ratelimit-Reset": {reset}, "Ratelimit": {dictionary}}
		q := vendorQuota(&http.Response{StatusCode: http.StatusTooManyRequests, Header: h}, time.Unix(1e9, 0))
		if q.window < 0 || q.window > forever || q.remaining < 0 || q.remaining >= 1e15 {
			t.Fatalf("out of range: %+v", q)
		}
	})
}
