package rulefile_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const signingSecret = "0123456789abcdef0123456789abcdef"

func signedFor(subject, secret string) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Sprintf(`{"sub":%q,"exp":%d}`, subject, time.Now().Add(time.Hour).Unix())
	text := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims))
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return text + "." + encode(mac.Sum(nil))
}

// startWith loads rules that have users.csv beside them.
func startWith(t *testing.T, text, users string) (*rules.Engine, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"rules.yaml": text, "users.csv": users} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	file, err := rulefile.Read(filepath.Join(dir, "rules.yaml"))
	if err != nil {
		return nil, err
	}
	if w := file.Set.Warnings(); len(w) > 0 {
		t.Errorf("warnings: %v", w)
	}
	store, err := mete.NewMemory()
	if err != nil {
		t.Fatal(err)
	}
	engine, err := rules.New(file.Set, store)
	if err != nil {
		return nil, file.Locate(err)
	}
	t.Cleanup(engine.Close)
	return engine, nil
}

func takeAs(t *testing.T, engine *rules.Engine, tokens ...string) (*rules.Result, error) {
	hr := httptest.NewRequest(http.MethodGet, "/", nil)
	for _, token := range tokens {
		hr.Header.Add("Authorization", "Bearer "+token)
	}
	req := engine.NewRequest(rules.ViaHTTP)
	req.SetHTTP(hr)
	return engine.Take(t.Context(), req)
}

const chained = `jwt: {secret_env: METE_SECRET_JWT}
lookups:
  users: {by: user, file: users.csv}
attributes:
  user: {jwt: sub}
  plan: {lookup: users}
  quota: {lookup: users}
rules:
  - name: monthly
    key: [user]
    require: true
    limit: 10/month
    from: {limit: quota}
    overrides: [{match: {plan: pro}, limit: 500/month}]
`

func TestALookupIsChainedOnAClaim(t *testing.T) {
	t.Setenv("METE_SECRET_JWT", signingSecret)
	engine, err := startWith(t, chained, "user,plan,quota\nann,,70\nbob,pro,\n")
	if err != nil {
		t.Fatal(err)
	}
	for user, limit := range map[string]int64{"ann": 70, "bob": 500, "unlisted": 10} {
		res, err := takeAs(t, engine, signedFor(user, signingSecret))
		if err != nil || res.Limit != limit || res.Limits[0].ShownKey()[0].Value != user {
			t.Errorf("%s: %+v, %v", user, res, err)
		}
	}
	_, err = takeAs(t, engine, signedFor("bob", "another secret"))
	if _, ok := errors.AsType[*rules.RequiredError](err); !ok {
		t.Errorf("a bad signature: %v", err)
	}
	_, err = takeAs(t, engine, signedFor("ann", signingSecret), signedFor("bob", signingSecret))
	if err == nil || !strings.Contains(err.Error(), "several values") {
		t.Errorf("two tokens: %v", err)
	}
}

func TestALookupURLGetsItsToken(t *testing.T) {
	t.Setenv("METE_SECRET_AUTH", "s3")
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer s3" {
			fmt.Fprint(w, `{"quota": 42}`)
		}
	}))
	defer service.Close()
	engine, err := startWith(t, `
lookups: {accounts: {by: api_key, url: "`+service.URL+`", ttl: 5m, token_env: METE_SECRET_AUTH}}
attributes: {api_key: {header: [X-Api-Key, Authorization]}, quota: {lookup: accounts}}
rules: [{name: r, key: [api_key], limit: 1/min, from: {limit: quota}}]`, "")
	if err != nil {
		t.Fatal(err)
	}
	if res, err := takeAs(t, engine, "k"); err != nil || res.Limit != 42 {
		t.Errorf("%+v, %v", res, err)
	}
}

func TestFaultsInIdentityHaveTheirLine(t *testing.T) {
	t.Setenv("METE_SECRET_JWT", signingSecret)
	const good = "user,plan,quota\nann,,70\n"
	for _, c := range []struct{ old, next, users, want string }{
		{"", "", good + "bob,,lots\n", "rules.yaml:3: |users.csv|3|no limit"},
		{"", "", good + "ann,,1\n", "rules.yaml:3: |users.csv|3"},
		{"users.csv", "gone.csv", good, "rules.yaml:3: |gone.csv"},
		{"METE_SECRET_JWT", "HOME", good, ":1: a secret's variable must begin with METE_SECRET_"},
		{"METE_SECRET_JWT", "METE_SECRET_NONE", good, `:1: the variable "METE_SECRET_NONE" is not set`},
		{"secret_env: METE_SECRET_JWT", "jwks: k.json, issuer: i", good, ":1: jwks needs an audience"},
		{"jwt: {secret_env: METE_SECRET_JWT}", "", good, ":5: |nothing says which tokens count"},
		{"file: users.csv", "url: http://127.0.0.1, token_env: HOME", good, ":3: a secret's variable"},
		{"file: users.csv", "url: ftp://x", good, ":3: |no valid URL"},
		{", file: users.csv", "", good, ":3: |needs one source"},
		{"file:", "ttl: 1m, file:", good, ":3: ttl is only for a url"},
		{"by: user", "by: plan", good, ":3: |needs its own answer"},
		{"by: user", "by: usr", good, `:3: |did you mean "user"`},
		{"plan: {lookup: users}", "plan: {lookup: user}", good, `:6: |did you mean "users"`},
		{"{jwt: sub}", "{header: []}", good, ":5: the list of headers is empty"},
		{"{jwt: sub}", "{header: [A, host]}", good, ":5: Host is not kept"},
		{"key: [user]", "", good, ":11: |require is about the key"},
	} {
		_, err := startWith(t, strings.Replace(chained, c.old, c.next, 1), c.users)
		rest := fmt.Sprint(err)
		for want := range strings.SplitSeq(c.want, "|") {
			var found bool
			_, rest, found = strings.Cut(rest, want)
			if !found {
				t.Errorf("%q: error %v, want %q", c.next, err, c.want)
				break
			}
		}
	}
}

func TestAChangeOfIdentityMustKeepUsage(t *testing.T) {
	setWith := func(source string) rules.Set {
		file, err := rulefile.Parse("rules.yaml", []byte(`
jwt: {secret_env: METE_SECRET_JWT}
lookups: {a: {by: ip, file: a.csv}, b: {by: ip, file: b.csv}}
attributes: {who: {`+source+`}}
rules: [{name: r, key: [who], limit: 9/month}]`))
		if err != nil {
			t.Fatal(err)
		}
		return file.Set
	}
	for change, keeps := range map[[2]string]bool{
		{"lookup: a", "lookup: b"}:                              true,
		{"from: caller", "lookup: a"}:                           true,
		{"lookup: a", "jwt: org"}:                               true,
		{"header: X-Key", "header: [Authorization, X-Key]"}:     true,
		{"jwt: sub", "jwt: email"}:                              false,
		{"header: X-Key", "lookup: a"}:                          false,
		{"header: [X-Key, X-Other]", "header: X-Key"}:           false,
		{"header: Authorization", "header: [Authorization, X]"}: false,
	} {
		if err := setWith(change[0]).CheckChange(setWith(change[1])); (err == nil) != keeps {
			t.Errorf("%q: %v", change, err)
		}
	}
}
