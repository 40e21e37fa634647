package main

import (
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/node/allow"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// relink makes name a link to target, at one stroke.
func relink(t *testing.T, target, name string) {
	t.Helper()
	if err := os.Symlink(target, name+".new"); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(name+".new", name); err != nil {
		t.Fatal(err)
	}
}

func TestALinkThatChangesIsStillHeldToAllowSource(t *testing.T) {
	url := redistest.Start(t).URL
	data := tempFile(t, "accounts.csv", accountsCSV)
	pushes(t, url, accountRules, 0, "Pushed")
	n := startNode(t, inProcess, "serve", "",
		"--rules", "store", "--store", url, "--store-timeout", "10s", "--state-file", "off", "--allow-source", filepath.Dir(data))
	take := func(key string) string {
		body := strings.NewReader(`{"attributes": {"key": "` + key + `"}}`)
		return askHTTP(ok(http.NewRequestWithContext(t.Context(), http.MethodPost, n.url("take"), body)))
	}

	relink(t, tempFile(t, "outside.csv", "key,tenant\nout,sider\n"), data)
	redistest.Await(t, "the refusal", func() bool { return strings.Contains(n.log.String(), "leads through a link") })
	if outsider, known := take("out"), take("s3cret-1"); outsider == "ok" || known != "ok" {
		t.Errorf("the outside file's key got %s, and the old one's %s", outsider, known)
	}
	relink(t, writeBeside(t, data, "next.csv", "key,tenant\nin,sider\n"), data)
	redistest.Await(t, "a link within the folder", func() bool { return take("in") == "ok" })
}

func TestAFileOfKeysIsHeldToAllowSourceWhenItIsRead(t *testing.T) {
	jwks := `{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "` + base64.RawURLEncoding.EncodeToString(make([]byte, 32)) + `"}]}`
	path := tempFile(t, "jwks.json", jwks)
	allowed := ok(allow.Parse([]string{filepath.Dir(path)}))
	text := "jwt: {issuer: id, audience: api, jwks: jwks.json}\nattributes: {user: {jwt: sub}}\nrules: [{name: a, key: [user], limit: 1/h}]"
	set := ok(allowed.Confine(ok(rulefile.Parse("store", []byte(text))).Set))
	e := ok(rules.New(rules.Set{Rules: []rules.Rule{{Name: "none", Unlimited: true}}}, ok(mete.NewMemory())))
	defer e.Close()
	(*engine.Engine)(e).BoundSources(allowed.Bounds())

	relink(t, tempFile(t, "outside.json", jwks), path)
	if err := e.SetRules(set); err == nil || !strings.Contains(err.Error(), "--allow-source") {
		t.Errorf("got %v", err)
	}
}

func TestAJWKSRedirectIsHeldToAllowSource(t *testing.T) {
	url := redistest.Start(t).URL
	elsewhere := strings.Replace(neverCalled(t), "http:", "https:", 1)
	issuer := hosted(t, http.RedirectHandler(elsewhere+"/s3cret", http.StatusFound))
	text := `jwt: {issuer: id, audience: api, jwks: "` + issuer + `/keys"}
attributes: {user: {jwt: sub}}
rules: [{name: each, key: [user], limit: 1/h}]`
	pushes(t, url, text, 0, "Pushed")
	n := startNode(t, inProcess, "serve", "",
		"--rules", "store", "--store", url, "--store-timeout", "10s", "--state-file", "off", "--allow-source", issuer)
	redistest.Await(t, "the refusal", func() bool {
		return strings.Contains(n.log.String(), "redirects to a URL that is not allowed: it is not under any --allow-source")
	})
}

func TestALookupFilesErrorQuotesNoCell(t *testing.T) {
	for _, c := range []struct{ rule, cell, says string }{
		{"limit: 1/day, from: {limit: value}", "k-73914", "no limit"},
		{"limit: 1, algorithm: concurrency, from: {limit: value}", "73914/s", "no period"},
		{"limit: 1/s, from: {limit: value}", "1/73914d", "value: "},
		{"limit: 1/s, from: {limit: value}", "73914/month", "calendar months"},
		{"limit: 1/s, from: {burst: value}", "k-73914", "burst"},
		{"limit: 1/day, algorithm: fixed-window, from: {timezone: value}", "k-73914", "time zone"},
	} {
		data := tempFile(t, "accounts.csv", "key,value\na,"+c.cell+"\n")
		path := writeBeside(t, data, "rules.yaml", "lookups: {accounts: {by: key, file: accounts.csv}}\n"+
			"attributes: {key: {header: X-Key}, value: {lookup: accounts}}\nrules: [{name: a, key: [key], "+c.rule+"}]")
		code, stdout, stderr := runMete(t, "", "check", path)
		said := strings.ReplaceAll(stdout+stderr, filepath.Dir(data), "")
		if code != 1 || !strings.Contains(said, "accounts.csv:2") || !strings.Contains(said, c.says) || strings.Contains(said, "73914") {
			t.Errorf("%s: got %d %q", c.cell, code, said)
		}
	}
}
