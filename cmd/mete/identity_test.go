package main

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const (
	accountsCSV  = "key,tenant\ns3cret-1,acme\ns3cret-2,acme\ns3cret-3,globex\n"
	accountRules = `lookups:
  accounts: {by: key, file: accounts.csv}
attributes:
  key: {header: [X-Api-Key, Authorization]}
  tenant: {lookup: accounts}
rules:
  - {name: each, key: [tenant], require: true, limit: 1/h}
`
	jwtSecret  = "thirty-two bytes, or a few more than that"
	tokenRules = `
jwt: {secret_env: METE_SECRET_JWT}
attributes: {tenant: {jwt: sub}}
rules: [{name: each, key: [tenant], require: true, limit: 1/h}]
`
)

func writeBeside(t *testing.T, other, name, text string) string {
	t.Helper()
	path := filepath.Join(filepath.Dir(other), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// besideAccounts writes a rule file beside accounts.csv, and returns its path.
func besideAccounts(t *testing.T, text string) string {
	return writeBeside(t, tempFile(t, "accounts.csv", accountsCSV), "rules.yaml", text)
}

func tokenFor(subject string, id int) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":%q,"jti":"%d","exp":%d}`, subject, id, time.Now().Add(time.Hour).Unix())
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode(claims)
	mac := hmac.New(sha256.New, []byte(jwtSecret))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

// neverCalled returns the URL of a server that fails the test if it is.
func neverCalled(t *testing.T) string {
	return hosted(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was called", r.URL) }))
}

// visitEveryDoor sends each key through each door. The verdicts stranger and
// unavailable stand for that door's way to say so.
func visitEveryDoor(t *testing.T, set rules.Set, verdicts ...[2]string) {
	own := map[string]map[string]string{
		"api":        {"stranger": "400", "unavailable": "503"},
		"envoy":      {"stranger": "never", "unavailable": "Unavailable"},
		"grpc":       {"stranger": "Unauthenticated", "unavailable": "Unavailable"},
		"grpc-proxy": {"stranger": "Unauthenticated", "unavailable": "Unavailable"},
	}
	overHTTP := map[string]string{"stranger": "401 Bearer", "unavailable": "503"}
	for name, open := range doors {
		t.Run(name, func(t *testing.T) {
			now := time.Now()
			engine := ok(rules.New(set, ok(mete.NewMemory(mete.WithClock(func() time.Time { return now })))))
			defer engine.Close()
			ask := open(t, engine)
			for _, v := range verdicts {
				want := cmp.Or(own[name][v[1]], overHTTP[v[1]], v[1])
				if got := ask(visit{ip: "192.0.2.1", host: "api.example", path: "/v1/items", key: v[0]}); got != want {
					t.Errorf("%q: got %s, want %s", v[0], got, want)
				}
			}
		})
	}
}

func TestEveryDoorKnowsAccounts(t *testing.T) {
	visitEveryDoor(t, ok(rulefile.Read(besideAccounts(t, accountRules))).Set,
		[2]string{"", "stranger"}, [2]string{"invented", "stranger"},
		[2]string{"s3cret-1", "ok"}, [2]string{"Bearer s3cret-2", "3600"}, [2]string{"s3cret-3", "ok"})
}

func TestEveryDoorKnowsTokens(t *testing.T) {
	t.Setenv("METE_SECRET_JWT", jwtSecret)
	text := strings.NewReplacer("JWT}", "JWT, token: key}", "{tenant:", "{key: {header: X-Api-Key}, tenant:").Replace(tokenRules)
	visitEveryDoor(t, ok(rulefile.Parse("rules.yaml", []byte(text))).Set,
		[2]string{"", "stranger"}, [2]string{tokenFor("ann", 1) + "A", "stranger"},
		[2]string{tokenFor("ann", 1), "ok"}, [2]string{tokenFor("ann", 2), "3600"}, [2]string{tokenFor("bob", 1), "ok"})
}

func TestEveryDoorIsUnavailableWhenASourceCannotAnswer(t *testing.T) {
	set := ok(rulefile.Parse("rules.yaml", []byte(accountRules))).Set
	down := func(context.Context, string) (*rules.Row, error) { return nil, errors.New("down") }
	set.Lookups = []rules.Lookup{{Name: "accounts", By: "key", Func: down}}
	visitEveryDoor(t, set, [2]string{"s3cret-1", "unavailable"}, [2]string{"", "stranger"})
}

// expectSays runs a command, and looks for each text in all that it prints.
func expectSays(t *testing.T, wantCode int, args []string, says ...string) {
	t.Helper()
	code, stdout, stderr := runMete(t, keyedLog, args...)
	for _, text := range says {
		if said := stdout + stderr; code != wantCode || !strings.Contains(said, text) || strings.Contains(said, "s3cret") {
			t.Errorf("%v: want %d and %q, got %d:\n%s", args, wantCode, text, code, said)
		}
	}
}

func TestCheckReadsFilesAndCallsNoURL(t *testing.T) {
	path := besideAccounts(t, accountRules)
	expectSays(t, 0, []string{"check", path},
		"the header X-Api-Key, or else Authorization", "the lookup accounts, by key", "3 rows in ", "turns away")
	writeBeside(t, path, "accounts.csv", accountsCSV+"s3cret-1,again\n")
	expectSays(t, 1, []string{"check", path}, "rules.yaml:2", "accounts.csv", "5")

	url := neverCalled(t)
	byURL := strings.Replace(accountRules, "file: accounts.csv", `url: "`+url+`/a?code=s3cret"`, 1)
	expectSays(t, 0, []string{"check", besideAccounts(t, byURL)}, url+"/a, which was not called")

	withKeys := func(jwks string) []string {
		text := strings.Replace(tokenRules, "secret_env: METE_SECRET_JWT", `issuer: id, audience: api, jwks: "`+jwks+`"`, 1)
		return []string{"check", besideAccounts(t, text)}
	}
	expectSays(t, 0, withKeys(url), "the claim sub of a verified token", "from id, for api", "not called")
	expectSays(t, 1, withKeys("absent.json"), "rules.yaml:2", "absent.json")
}

var keyedLog = func() string {
	var log strings.Builder
	for i, key := range []string{"s3cret-1", "s3cret-2", "s3cret-3", "s3cret-invented"} {
		fmt.Fprintf(&log, `{"time":%d,"remote_addr":"192.0.2.1","request":"GET / HTTP/1.1","http_x_api_key":%q}`+"\n", 1_700_000_000+i, key)
	}
	return log.String()
}()

func TestReplayUsesFilesAndCallsNoURL(t *testing.T) {
	path := besideAccounts(t, accountRules)
	code, stdout, stderr := runMete(t, keyedLog, "replay", "--rules", path, "--json")
	var s replay.Summary
	if err := json.Unmarshal([]byte(stdout), &s); err != nil || code != 0 || s.Refused != 2 || s.Rules[0].Refused != 1 {
		t.Errorf("got %d %s %s", code, stdout, stderr)
	}
	expectSays(t, 0, []string{"replay", "--rules", path}, "acme", "each: turned away 1 request")

	unlogged := besideAccounts(t, strings.Replace(accountRules, "X-Api-Key", "X-Other", 1))
	expectSays(t, 0, []string{"replay", "--rules", unlogged}, "each: not evaluated, as the log lacks the header X-Other")
	byURL := strings.Replace(accountRules, "file: accounts.csv", `url: "`+neverCalled(t)+`"`, 1)
	for _, text := range []string{byURL, tokenRules} {
		expectSays(t, 0, []string{"replay", "--rules", besideAccounts(t, text)}, "each: not evaluated", "calls no URL")
	}
}

func TestSuggestKeysOnALookupInAFile(t *testing.T) {
	args := []string{"suggest", "--key", "tenant", "--attributes"}
	code, stdout, stderr := runMete(t, keyedLog, append(args, besideAccounts(t, accountRules))...)
	if code != 0 || !strings.Contains(stdout, "4 requests by 3 keys") { // two tenants, and the stranger's address
		t.Fatalf("got %d %s %s", code, stdout, stderr)
	}
	expectSays(t, 0, []string{"check", tempFile(t, "suggested.yaml", stdout)}, "3 rows in ", "or else Authorization")
	expectSays(t, exitUsage, append(args, besideAccounts(t, tokenRules)), "only lookups in files")
}

func TestTheDashboardTriesKeysAndTokens(t *testing.T) {
	t.Setenv("METE_SECRET_JWT", jwtSecret)
	withFile := strings.Replace(accountRules, "accounts.csv", tempFile(t, "accounts.csv", accountsCSV), 1)
	for _, c := range []struct{ rules, field, good string }{
		{withFile, "key", "s3cret-1"},
		{tokenRules, "Authorization", tokenFor("ann", 1)},
	} {
		n := startNode(t, inProcess, "serve", c.rules, "--state-file", "off")
		expect := func(method, path, body, want string) {
			t.Helper()
			request := ok(http.NewRequestWithContext(t.Context(), method, "http://"+n.admin+path, strings.NewReader(body)))
			response, err := n.client.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			if got := string(ok(io.ReadAll(response.Body))); !strings.Contains(got, want) {
				t.Errorf("%s %s: want %s in %s", path, body, want, got)
			}
		}
		expect(http.MethodGet, "/dashboard/state", "", `"attributes":["`+c.field+`"]`)
		for _, via := range []string{"http", "api"} {
			const trial = `{"via": %q, "attributes": {%q: %q}}`
			expect(http.MethodPost, "/dashboard/try", fmt.Sprintf(trial, via, c.field, c.good), `"rule":"each","terms"`)
			expect(http.MethodPost, "/dashboard/try", fmt.Sprintf(trial, via, c.field, "invented"), `"status":400`)
		}
	}
}

func TestStoredRulesNameOnlyAllowedSources(t *testing.T) {
	url := redistest.Start(t).URL
	data := tempFile(t, "accounts.csv", accountsCSV)
	outside := tempFile(t, "accounts.csv", accountsCSV)
	if err := os.Symlink(outside, filepath.Join(filepath.Dir(data), "link.csv")); err != nil {
		t.Fatal(err)
	}
	pushes(t, url, accountRules, 0, "Pushed version 1") // from a folder without the file
	flags := []string{"--rules", "store", "--store", url, "--state-file", "off"}
	serve := []string{"serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}
	expectSays(t, 1, append(serve, flags...), "store:2", "--allow-source")
	expectSays(t, exitUsage, append(serve, "--rules", data, "--allow-source", data), "--rules store")

	service := neverCalled(t)
	n := startNode(t, inProcess, "serve", "", append(flags, "--allow-source", filepath.Dir(data), "--allow-source", service+"/open")...)
	take := func(key string) string {
		body := strings.NewReader(`{"attributes": {"key": "` + key + `"}}`)
		return askHTTP(ok(http.NewRequestWithContext(t.Context(), http.MethodPost, n.url("take"), body)))
	}
	if got := take("s3cret-1"); got != "ok" {
		t.Errorf("a relative path: got %s", got)
	}
	withLookup := func(source string) string {
		return strings.Replace(accountRules, "lookups:\n", "lookups:\n  more: {by: key, "+source+"}\n", 1)
	}
	for i, text := range []string{
		withLookup("file: " + outside),
		withLookup("file: ../" + filepath.Base(filepath.Dir(outside)) + "/accounts.csv"),
		withLookup("file: link.csv"),
		withLookup(`url: "` + service + `/open/../shut"`),
		accountRules + `jwt: {issuer: id, audience: api, jwks: "` + service + `/shut"}`,
		accountRules + `jwt: {issuer: id, audience: api, jwks: link.csv}`,
	} {
		pushes(t, url, text, 0, "Pushed", "--replaces", fmt.Sprint(i+1))
		redistest.Await(t, "the refusal of "+text, func() bool { return strings.Count(n.log.String(), "--allow-source and") > i })
	}
	if got := take("s3cret-3"); got != "ok" {
		t.Errorf("under the old rules: got %s", got)
	}
	pushes(t, url, withLookup(`url: "`+service+`/open/more"`), 0, "Pushed", "--replaces", "7")
	redistest.Await(t, "an allowed URL", func() bool { return strings.Contains(n.log.String(), "version=8") })
}
