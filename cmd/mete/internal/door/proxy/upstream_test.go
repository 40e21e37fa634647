package proxy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/rulefile"
)

const knownKey = "Authorization: Bearer k1"

// verifying returns the part of a rule file that knows the key k1, in a header or a parameter.
func verifying(t *testing.T) string {
	file := filepath.Join(t.TempDir(), "accounts.csv")
	if err := os.WriteFile(file, []byte("credential,ticket,tenant,guest\nk1,k1,acme,acme\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf(`
lookups: {accounts: {by: credential, file: %[1]q}, guests: {by: ticket, file: %[1]q}}
attributes:
  credential: {header: [Authorization, X-Pass]}
  ticket: {query: pass}
  tenant: {lookup: accounts}
  guest: {lookup: guests}
`, file)
}

func withKey(g *rig) {
	g.upstream = must(g.upstream.WithHeaders([]access.Token{access.NewToken("Authorization: Bearer s3cret\nX-Org: a,b")}))
}

func underPath(path string) func(*rig) {
	return func(g *rig) {
		if err := g.upstream.UnmarshalText([]byte(g.app.URL + path)); err != nil {
			g.t.Fatal(err)
		}
	}
}

func tellTarget(w http.ResponseWriter, r *http.Request) { w.Header().Set("X-Target", r.RequestURI) }

func TestRequestsStayUnderTheUpstreamsPath(t *testing.T) {
	g := start(t, generous, tellTarget, underPath("/My%20api/"))
	for _, target := range []string{"/", "/a?b=../c", "/a%2Fb/", "//a", "/a..b/.well-known/...", "/a;b"} {
		if got := g.expect(200, "GET "+target).Get("X-Target"); got != "/My%20api"+target {
			t.Errorf("%s arrived as %s", target, got)
		}
	}
	if got := g.expect(200, "GET http://example.com").Get("X-Target"); got != "/My%20api/" {
		t.Errorf("an empty path arrived as %s", got)
	}
	for _, target := range []string{
		"/..", "/../x", "/a/../../x", "/%2e%2E/x", "/.%2e", "/..%2fx", "/a%2f..%2f..", `/..\x`, "/..%5cx", "/..;a/x",
		"/..%3ba/x", "/%252e%252e/x", "/../My%20api/x", "/..#", "*",
	} {
		g.expect(400, "GET "+target)
	}
}

func TestTheUpstreamGetsOnlyMetesCredentials(t *testing.T) {
	arrived := make(chan *http.Request, 1)
	g := start(t, verifying(t)+generous, func(_ http.ResponseWriter, r *http.Request) { arrived <- r }, withKey)
	g.expect(200, "GET /a?z=1&key=k1&k%65y=k1&pass=k1&alt=sse&b=1;key=k1", knownKey,
		"X-Pass: k1", "X_Pass: k1", "X-Api-Key: k1", "X-Goog-Api-Key: k1", "Cookie: a=k1", "X-Org: mine", "X_Org: mine",
		"X-Forwarded-For: 192.0.2.1", "Forwarded: for=a", "Via: 1.1 a", "OpenAI-Project: mine", "X-Kept: yes",
		"Connection: X-Org")
	r := <-arrived
	want := http.Header{"Authorization": {"Bearer s3cret"}, "X-Org": {"a,b"}, "X-Kept": {"yes"}}
	if !reflect.DeepEqual(r.Header, want) || r.RequestURI != "/a?alt=sse&z=1" || "http://"+r.Host != g.app.URL {
		t.Errorf("the upstream got %s %s %v", r.Host, r.RequestURI, r.Header)
	}
	if shown := fmt.Sprintf("%v %+v %#v", g.upstream, g.upstream.headers, g.upstream); strings.Contains(shown, "s3cret") {
		t.Errorf("the key is shown: %s", shown)
	}
}

func TestOnlyVerifiedCallersUseTheKey(t *testing.T) {
	const rule = "client: {cors_origins: ['*']}\nrules: [{name: all, key: [tenant], limit: 1/h, shadow: true}]"
	g := start(t, verifying(t)+rule, nothing, withKey)
	g.expect(200, "GET /", knownKey)
	g.expect(200, "GET /?pass=k1")
	g.expect(401, "GET /", "Authorization: Bearer k2")
	g.expect(401, "GET /", knownKey, "Authorization: Bearer k2")
	g.expect(401, "OPTIONS /")
	g.expect(204, "OPTIONS /", "Origin: https://a.example", "Access-Control-Request-Method: POST")
	g.expect(403, "TRACE /", knownKey)
	g.expect(403, "POST /", knownKey, "X-HTTP-Method-Override: trace")
	if got := g.expect(401, "GET /").Get("WWW-Authenticate"); got != "Bearer" {
		t.Errorf("the challenge is %q", got)
	}
	if got := g.expect(200, "POST /a.B/C", "Content-Type: application/grpc").Get("Grpc-Status"); got != "16" {
		t.Errorf("an unverified call has the status %q", got)
	}
}

func TestNobodyUsesTheKeyWhileTheLookupIsDown(t *testing.T) {
	lookup := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer lookup.Close()
	text := fmt.Sprintf("lookups: {accounts: {by: credential, url: %q}}\n", lookup.URL) +
		"attributes: {credential: {header: Authorization}, tenant: {lookup: accounts}}\n"
	start(t, text+generous, nothing, withKey).expect(503, "GET /", knownKey)
}

func TestRulesMustGoOnVerifyingWhileMeteHoldsAKey(t *testing.T) {
	g := start(t, verifying(t)+generous, nothing, withKey)
	if err := must(New(g.engine, g.upstream, g.Proxy.log)).CheckRules(); err != nil {
		t.Fatal(err)
	}
	byAddress := "lookups: {offices: {by: ip, file: offices.csv}}\nattributes: {office: {lookup: offices}}\n"
	for _, text := range []string{generous, byAddress + generous} {
		err := g.engine.SetRules(must(rulefile.Parse("rules.yaml", []byte(text))).Set)
		if !strings.Contains(fmt.Sprint(err), "verify no credential") {
			t.Errorf("%s: got %v", text, err)
		}
	}
	g.expect(200, "GET /", knownKey)
}
