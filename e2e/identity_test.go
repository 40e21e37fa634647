package e2e

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json/v2"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/e2e/internal/doctest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
)

const identityPage = "docs/reference/identity.md"

// A shop is an application, and the address at which its clients call it.
type shop struct {
	t       *testing.T
	app     *httptest.Server
	address string
	served  atomic.Int64
	secrets []string // all that its clients have sent
}

func newShop(t *testing.T) *shop {
	s := &shop{t: t}
	s.app = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { s.served.Add(1) }))
	t.Cleanup(s.app.Close)
	return s
}

func (s *shop) get(url, secret string) metetest.Answer {
	request := must(http.NewRequestWithContext(s.t.Context(), http.MethodGet, url, nil))
	if secret != "" {
		request.Header.Set("Authorization", "Bearer "+secret)
		s.secrets = append(s.secrets, secret)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	body := string(must(io.ReadAll(response.Body)))
	return metetest.Answer{Status: response.StatusCode, Header: response.Header, Body: body}
}

func (s *shop) call(secret string) metetest.Answer {
	return s.get("http://"+s.address+"/v1/items", secret)
}

// expect makes one call for each status, and returns the last one's headers.
func (s *shop) expect(who, secret string, statuses ...int) (last http.Header) {
	s.t.Helper()
	for i, want := range statuses {
		before := s.served.Load()
		got := s.call(secret)
		reachedApp := s.served.Load() > before
		if got.Status != want || reachedApp != (want == http.StatusOK) {
			s.t.Errorf("%s, call %d: got %v, want %d; reached the application: %v", who, i+1, got, want, reachedApp)
		}
		challenges := got.Header.Values("WWW-Authenticate")
		if want == http.StatusUnauthorized && fmt.Sprint(challenges) != "[Bearer]" {
			s.t.Errorf("%s: got the challenges %q", who, challenges)
		}
		last = got.Header
	}
	return last
}

// expectQuota makes one call. A quota of "" means that the rule monthly sets none.
func (s *shop) expectQuota(who, secret, quota string) {
	s.t.Helper()
	policies := strings.Join(s.expect(who, secret, 200).Values("RateLimit-Policy"), ",")
	got := ""
	if m := regexp.MustCompile(`"monthly";q=(\d+)`).FindStringSubmatch(policies); m != nil {
		got = m[1]
	}
	if got != quota {
		s.t.Errorf("%s: got the policies %s, want a quota of %q", who, policies, quota)
	}
}

// stopAndExpectNoSecret looks in the node's metrics and its whole log, which must name a refused key.
func (s *shop) stopAndExpectNoSecret(node *metetest.Node, refused string) {
	s.t.Helper()
	metrics := s.get("http://"+node.Admin+"/metrics", "").Body
	node.Stop()
	if !strings.Contains(node.Log(), refused) {
		s.t.Errorf("the log does not name %s:\n%s", refused, node.Log())
	}
	for _, secret := range s.secrets {
		for part := range strings.SplitSeq(secret, ".") {
			if part != "" && strings.Contains(node.Log()+metrics, part) {
				s.t.Errorf("%s got out:\n%s", part, node.Log())
			}
		}
	}
}

func TestPlansAndQuotasFromACSV(t *testing.T) {
	blocks := doctest.Read(t, "docs/api-plans.md").Blocks
	sample, rules := blocks[0].Text, blocks[1].Text
	var accounts strings.Builder
	accounts.WriteString(sample)
	for i := strings.Count(sample, "\n"); i <= 50_000; i++ {
		fmt.Fprintf(&accounts, "k-%08d,tenant-%d,pro,3/month\n", i, i)
	}
	t.Chdir(t.TempDir())
	metetest.Write(t, "accounts.csv", accounts.String())
	metetest.Write(t, "rules.yaml", rules)

	check := metetest.Run(t, "", "check", "rules.yaml")
	if check.Code != 0 || check.Stderr != "" || !strings.Contains(check.Stdout, "50,000 rows") {
		t.Fatalf("mete check: %+v", check)
	}
	s := newShop(t)
	node := metetest.Start(t, "proxy", "--rules", "rules.yaml", "--upstream", s.app.URL, "--log-decisions", "all")
	s.address = node.Listen

	s.expectQuota("the pro plan", "k-77b2e5d0", "250000")
	left := s.expect("the tenant's other key", "k-c81d33fa", 200).Get("RateLimit")
	if !strings.Contains(left, `"monthly";r=249998;`) {
		t.Errorf("the tenant's other key has %s", left)
	}
	s.expectQuota("the free plan", "k-4f9a1c07", "1000")
	s.expect("the free plan's burst", "k-4f9a1c07", 200, 200, 200, 200, 200, 200, 200, 200, 200, 429)
	s.expectQuota("the enterprise plan", "k-09e6b4a2", "")
	s.expect("the last account", "k-00050000", 200, 200, 200, 429)
	s.expect("its neighbour", "k-00049999", 200)
	s.expect("an invented key", "k-invented", 401)
	s.expect("no key", "", 401)

	raised := strings.Replace(accounts.String(), "tenant-50000,pro,3/month", "tenant-50000,pro,4/month", 1)
	metetest.Write(t, "next.csv", raised)
	if err := os.Rename("next.csv", "accounts.csv"); err != nil {
		t.Fatal(err)
	}
	redistest.Await(t, "the raised quota", func() bool { return s.call("k-00050000").Status == http.StatusOK })
	s.expect("the raised quota, with its usage", "k-00050000", 429)

	metetest.Write(t, "accounts.csv", raised+"k-00049999,twice,pro,\n")
	node.AwaitLog(`level=(ERROR|WARN).*50002`)
	s.expect("under the old table", "k-00049999", 200)
	s.stopAndExpectNoSecret(node, "tenant-50000")
}

// An issuer signs tokens by hand, so that mete's library is not on both sides.
type issuer struct{ key ed25519.PrivateKey }

func newIssuer() issuer {
	_, key, _ := ed25519.GenerateKey(nil) // the system's source never fails
	return issuer{key}
}

var base64URL = base64.RawURLEncoding.EncodeToString

func (i issuer) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	public := base64URL(i.key.Public().(ed25519.PublicKey))
	fmt.Fprintf(w, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "1", "x": %q}]}`, public)
}

type claims = map[string]any

func (i issuer) sign(own claims) string {
	all := claims{"iss": "https://id.example", "aud": "api", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, own)
	signed := base64URL([]byte(`{"alg":"EdDSA","kid":"1"}`)) + "." + base64URL(must(json.Marshal(all)))
	return signed + "." + base64URL(ed25519.Sign(i.key, []byte(signed)))
}

// startNginx runs the shipped file with another upstream block, and returns the path of its log.
func (s *shop) startNginx(upstream string) (logPath string) {
	dir := s.t.TempDir()
	s.address = "127.0.0.1:" + redistest.FreePort(s.t)
	site := string(must(os.ReadFile(metetest.Root("examples/proxies/nginx.conf"))))
	site = regexp.MustCompile(`upstream mete {[^}]*}`).ReplaceAllLiteralString(site, upstream)
	site = strings.NewReplacer("listen 8080", "listen "+s.address, "http://127.0.0.1:3000", s.app.URL,
		"/var/www/html", dir, "/etc/nginx", dir).Replace(site)
	metetest.Write(s.t, filepath.Join(dir, "main.conf"), `daemon off; master_process off; pid pid; events {}
		http { access_log log; client_body_temp_path .; proxy_temp_path .;
		fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;`+"\n"+site+"}")
	nginx := exec.CommandContext(s.t.Context(), "nginx", "-p", dir, "-c", "main.conf", "-e", "log")
	nginx.Stderr = s.t.Output()
	if err := nginx.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = nginx.Wait() })
	redistest.Await(s.t, "nginx to listen", func() bool {
		conn, err := net.Dial("tcp", s.address)
		return err == nil && conn.Close() == nil
	})
	return filepath.Join(dir, "log")
}

func TestPlansAndQuotasFromAJWTBehindNginx(t *testing.T) {
	blocks := doctest.Own(t, identityPage)
	rules, commands, upstream := blocks[0].Text, meteCalls(t, blocks[1]), blocks[2].Text
	provider := newIssuer()
	keys := httptest.NewServer(provider)
	defer keys.Close()
	t.Chdir(t.TempDir())
	metetest.Write(t, "rules.yaml", strings.Replace(rules, "jwks: https://id.example", "jwks: "+keys.URL, 1))

	own := []string{"--store", redistest.Start(t).URL, "--store-timeout", "10s", "--log-decisions", "all"}
	first := metetest.Start(t, append(commands[0], own...)...)
	second := metetest.Start(t, append(commands[1], own...)...)
	s := newShop(t)
	nginxLog := s.startNginx(strings.NewReplacer("127.0.0.1:8420", first.Listen, "127.0.0.1:8430", second.Listen).Replace(upstream))

	// nginx takes the nodes in turn, so each refuses for what the other admitted.
	s.expect("a quota", provider.sign(claims{"sub": "annabel", "quota": "3/month"}), 200, 200, 200, 429, 429)
	s.expect("her next token", provider.sign(claims{"sub": "annabel", "quota": "3/month", "jti": "2"}), 429)
	s.expectQuota("the free plan", provider.sign(claims{"sub": "bob", "plan": "free"}), "1000")
	s.expectQuota("the enterprise plan", provider.sign(claims{"sub": "cy", "plan": "enterprise"}), "")
	for who, token := range map[string]string{
		"no token":         "",
		"not a token":      "k-invented",
		"a forged token":   newIssuer().sign(claims{"sub": "bob", "plan": "enterprise"}),
		"an expired token": provider.sign(claims{"sub": "bob", "exp": time.Now().Add(-time.Hour).Unix()}),
		"another audience": provider.sign(claims{"sub": "bob", "aud": "billing"}),
		"no subject":       provider.sign(claims{"plan": "free"}),
	} {
		s.expect(who, token, 401, 401)
	}
	left := s.expect("the free plan", provider.sign(claims{"sub": "bob"}), 200).Get("RateLimit")
	if !strings.Contains(left, `"monthly";r=998;`) {
		t.Errorf("bad tokens were charged: %s", left)
	}

	s.stopAndExpectNoSecret(first, "annabel")
	s.stopAndExpectNoSecret(second, "annabel")
	if log := string(must(os.ReadFile(nginxLog))); strings.Contains(log, base64URL([]byte(`{"alg"`))) {
		t.Errorf("nginx logged a token:\n%s", log)
	}
}
