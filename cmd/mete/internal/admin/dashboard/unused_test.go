package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// expectWhy tries a request, and looks for the reason why the rule r did not apply.
func (f *fixture) expectWhy(via, attributes, want string) {
	f.t.Helper()
	got := f.call("/dashboard/try", fmt.Sprintf(`{"via": %q, "attributes": {%s}}`, via, attributes)).Body.String()
	if !strings.Contains(got, fmt.Sprintf(`{"rule":"r","why":%q}`, want)) {
		f.t.Errorf("%s: got %s\nwant %s", attributes, got, want)
	}
}

func TestATrialGivesTheOneTrueReason(t *testing.T) {
	const head = `
attributes: {tenant: {from: caller}, quota: {from: caller}, n: {from: caller}, key: {header: K}}
rules:
  - {name: r, `
	const login = "match: {path: /login, method: POST}, key: [tenant], limit: 1/h"
	for _, c := range []struct{ rule, attributes, want string }{
		{login, `"path": "/", "method": "POST"`, "It is only for requests where path is /login."},
		{login, `"path": "/", "method": "POST", "tenant": "a"`, "It is only for requests where path is /login."},
		{login, `"path": "/"`, "It is only for requests where path is /login."},
		{login, `"path": "/a/../login", "method": "get"`, "It is only for requests where method is POST."},
		{login, `"path": "/login"`, "It matches on method, which is not given."},
		{login, `"path": "/login", "method": "post"`, "Its key needs tenant, which is not given."},
		{login, `"path": "/login?_method=POST", "method": "PUT"`, "Its key needs tenant, which is not given."},
		{"match: {via: envoy}, limit: 1/h", ``, "It is only for requests where via is envoy."},
		{"match: {key: sk-one}, limit: 1/h", `"key": "x"`, "It is only for requests where key is (hidden)."},
		{"match: {path: /a}, key: [tenant], limit: unlimited", `"path": "/a"`, "It is unlimited."},
		{
			"limit: 1/h, overrides: [{match: {tenant: a}, limit: 2/h}, {match: {tenant: b}, limit: unlimited}]",
			`"tenant": "b"`, "Override 2 makes it unlimited for this request.",
		},
		{"limit: 1/h, from: {limit: quota}", `"quota": "unlimited"`, "It takes its limit from quota, which is unlimited."},
		{"limit: 1/month, key: [tenant], record: true, from: {limit: quota}", `"tenant": "a", "quota": "unlimited"`,
			"It takes its limit from quota, which is unlimited."},
		{
			"limit: 1/h, shadow: true, key: [tenant], require: true", ``,
			`If it were enforced, this would be a bad request: rule "r" requires tenant, ` +
				"which is missing or could not be verified.",
		},
	} {
		newFixture(t, head+c.rule+"}", nil).expectWhy("api", c.attributes, c.want)
	}
}

func TestATrialTellsWhatALookupSaid(t *testing.T) {
	keys := filepath.Join(t.TempDir(), "keys.csv")
	if err := os.WriteFile(keys, []byte("key,plan\nk-free,free\nk-blank,\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const text = `
attributes: {key: {header: K}, plan: {lookup: accounts}}
lookups: {accounts: {by: key, %s}}
rules: [{name: r, match: {plan: pro, path: /a}, limit: 1/h}]
`
	f := newFixture(t, fmt.Sprintf(text, "file: "+keys), nil)
	f.expectWhy("http", `"path": "/b", "key": "k-free"`, "It is only for requests where path is /a.")
	f.expectWhy("http", `"path": "/a", "key": "k-free"`, "It is only for requests where plan is pro.")
	f.expectWhy("http", `"path": "/a"`, "It matches on plan, which comes from key, and that is not given.")
	f.expectWhy("http", `"path": "/a", "key": "other"`, "It matches on plan, and none is known for this key.")
	f.expectWhy("http", `"path": "/a", "key": "k-blank"`, "It matches on plan, and none is known for this key.")

	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer broken.Close()
	f = newFixture(t, fmt.Sprintf(text, "url: "+broken.URL), nil)
	f.expectWhy("http", `"path": "/a", "key": "k"`, "A lookup or the keys for tokens, which it needs, gave no answer.")
}
