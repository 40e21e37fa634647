package envoy

import "testing"

func TestEveryReadingOfADescriptorIsJudged(t *testing.T) {
	r := start(t, newServer(frozen(), `
  - {name: v1, match: {path: /v1/*}, limit: 0/s}
  - {name: delete, match: {method: DELETE}, limit: 0/s}
  - {name: token, key: [tenant], limit: 1/h}`))
	bearer := describe("tenant=")
	for _, c := range []struct{ entries, credentials, want string }{
		{entries: "path=/v1/search/..%2f..%2fx", want: "OVER_LIMIT"},
		{entries: "path=/projects/a%2Fb", want: "OK"},
		{entries: "method=POST method=DELETE", want: "OVER_LIMIT"},
		{entries: "path=/item?_method=delete method=POST", want: "OVER_LIMIT"},
		{credentials: "Bearer k", want: "OK"},
		{credentials: "bearer  k", want: "OVER_LIMIT"},
	} {
		d := describe(c.entries)
		if c.credentials != "" {
			d, bearer.Entries[0].Value = bearer, c.credentials
		}
		if got := must(r.ShouldRateLimit(t.Context(), call(d))).OverallCode.String(); got != c.want {
			t.Errorf("%v: %s, want %s", d, got, c.want)
		}
	}
}
