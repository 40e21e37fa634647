package admin

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type values = map[string]string

// A desk is an engine behind the operator's routes.
type desk struct {
	t      *testing.T
	engine *rules.Engine
	mux    *http.ServeMux
	// shown has every answer, and the log.
	shown bytes.Buffer
}

func newDesk(t *testing.T, text string, store mete.Store) *desk {
	dir := t.TempDir()
	const accounts = "api_key,tenant,plan,quota\nsk-acme,acme,free,\nsk-globex,globex,pro,7/month\nsk-big,big,max,\n"
	if err := os.WriteFile(filepath.Join(dir, "accounts.csv"), []byte(accounts), 0o600); err != nil {
		t.Fatal(err)
	}
	file := must(rulefile.Parse(filepath.Join(dir, "rules.yaml"), []byte(strings.ReplaceAll(text, "DIR", dir))))
	d := &desk{t: t, engine: must(rules.New(file.Set, store)), mux: http.NewServeMux()}
	t.Cleanup(func() { d.engine.Close() })
	tracker := top.New(d.engine)
	log := slog.New(slog.NewTextHandler(&d.shown, nil))
	MountProfile(d.mux, d.engine, tracker, log)
	d.mux.Handle("POST /v1/reset", Reset(d.engine, tracker, log))
	d.mux.Handle("POST /v1/grant", Grant(d.engine, tracker, log))
	return d
}

func newRedis(t *testing.T) (*redistest.Server, *redisstore.Store) {
	server := redistest.Start(t)
	quiet := redisstore.WithLogger(slog.New(slog.DiscardHandler))
	store := must(redisstore.New(server.Client(), redisstore.WithTimeout(10*time.Second), quiet))
	t.Cleanup(func() { _ = store.Close() })
	return server, store
}

// take sends n requests, and returns the last one's shown key under each rule.
func (d *desk) take(n int, attributes values) map[string]values {
	keys := map[string]values{}
	for range n {
		r := d.engine.NewRequest(rules.ViaAPI)
		for name, value := range attributes {
			if err := r.Set(name, value); err != nil {
				d.t.Fatal(err)
			}
		}
		for _, applied := range must(d.engine.Take(d.t.Context(), r)).Limits {
			keys[applied.Rule] = values{}
			for _, part := range applied.ShownKey() {
				keys[applied.Rule][part.Name] = part.Value
			}
		}
		r.Release()
	}
	return keys
}

func (d *desk) post(path string, body any) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	d.mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, bytes.NewReader(must(json.Marshal(body)))))
	d.shown.Write(w.Body.Bytes())
	return w
}

func answerOf[T any](d *desk, path string, body any) (v T) {
	d.t.Helper()
	w := d.post(path, body)
	if err := json.Unmarshal(w.Body.Bytes(), &v); err != nil || w.Code != http.StatusOK {
		d.t.Fatalf("%s: %d, %v: %.300s", path, w.Code, err, w.Body)
	}
	return v
}

// finds checks a line for each rule in the answer.
func (d *desk) finds(q profileQuery, want ...string) profileAnswer {
	d.t.Helper()
	answer := answerOf[profileAnswer](d, "/dashboard/key", q)
	var got []string
	for _, k := range answer.Rules.Items {
		got = append(got, fmt.Sprintf("%s: %s, %d used of %s +%d", k.Rule, k.State, k.Used, k.Terms, k.Granted))
	}
	if !slices.Equal(got, want) {
		d.t.Errorf("%v has\n%s\nwant\n%s", q.Attributes, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return answer
}

func about(attributes values) profileQuery { return profileQuery{Attributes: attributes} }

// naming does as the page does.
func naming(k keyName, typed values) map[string]any {
	attributes := values{}
	for _, pair := range k.Key {
		attributes[pair[0]] = pair[1]
	}
	for _, name := range k.Given {
		attributes[name] = typed[name]
	}
	return map[string]any{"rule": k.Rule, "attributes": attributes}
}

const customers = `
lookups: {accounts: {by: api_key, file: DIR/accounts.csv}}
attributes:
  api_key: {header: X-Api-Key}
  tenant: {lookup: accounts}
  plan: {lookup: accounts}
  quota: {lookup: accounts}
rules:
  - name: monthly
    key: [tenant]
    limit: 3/month
    from: {limit: quota}
    record: true
    overrides: [{match: {plan: max}, limit: unlimited}]
  - name: burst
    key: [tenant]
    limit: 3/100d
    ban: 1h
    overrides: [{match: {plan: [pro, max]}, limit: 50/100d}]
  - {name: per-key, key: [api_key], limit: 20/100d}
  - {name: pros, match: {plan: pro}, key: [tenant], limit: 30/100d}
  - {name: everyone, limit: 1000/100d}
`

func onBothStores(t *testing.T, test func(*testing.T, mete.Store)) {
	t.Run("memory", func(t *testing.T) { test(t, must(mete.NewMemory())) })
	t.Run("redis", func(t *testing.T) {
		_, store := newRedis(t)
		test(t, store)
	})
}

func TestACustomerIsFoundByTenantOrAPIKeyWithItsOwnPlan(t *testing.T) {
	onBothStores(t, func(t *testing.T, store mete.Store) {
		d := newDesk(t, customers, store)
		globex := values{"api_key": "sk-globex"}
		d.take(2, globex)
		d.take(4, values{"api_key": "sk-big"})
		for range 2 { // since looking charges nothing
			d.finds(about(values{"tenant": "globex"}), "monthly: fine, 2 used of 7 per month +0",
				"pros: fine, 2 used of 30 per 100 days +0", "burst: fine, 2 used of 50 per 100 days +0")
		}
		big := d.finds(about(values{"tenant": "big"}),
			"burst: fine, 4 used of 50 per 100 days +0", "monthly: fine, 4 used of unlimited +0")
		if burst := big.Rules.Items[0]; big.Unmatched != 1 || !burst.Overridden || fmt.Sprint(burst.Basis) != "[[plan max]]" {
			t.Errorf("big: %+v", big)
		}

		monthly := answerOf[profileAnswer](d, "/dashboard/key", about(globex)).Rules.Items[0]
		grant := naming(monthly.keyName, globex)
		grant["units"] = 5
		answerOf[any](d, "/v1/grant", grant)
		d.finds(about(globex), "monthly: fine, 2 used of 7 per month +5", "per-key: fine, 2 used of 20 per 100 days +0",
			"pros: fine, 2 used of 30 per 100 days +0", "burst: fine, 2 used of 50 per 100 days +0")
		periods := answerOf[[]period](d, "/dashboard/key/periods", naming(monthly.keyName, globex))
		if len(periods) != 1 || periods[0].Used != 2 || periods[0].Granted != 5 {
			t.Errorf("periods: %+v", periods)
		}

		stranger := d.finds(about(values{"api_key": "sk-nobody"}), "per-key: fine, 0 used of 20 per 100 days +0")
		if !slices.Equal(stranger.Strangers, []string{`lookup "accounts"`}) {
			t.Errorf("those who do not know the key: %q", stranger.Strangers)
		}
		if strings.Contains(d.shown.String(), "sk-") {
			t.Errorf("an API key is in an answer or the log:\n%s", &d.shown)
		}
	})
}

func TestAKeyIsResetUnderEveryRuleThatRefusesIt(t *testing.T) {
	onBothStores(t, func(t *testing.T, store mete.Store) {
		d := newDesk(t, customers, store)
		d.take(4, values{"api_key": "sk-acme"})
		acme := values{"tenant": "acme"}
		answer := d.finds(about(acme), "burst: banned, 3 used of 3 per 100 days +0", "monthly: spent, 3 used of 3 per month +0")
		for _, key := range answer.Refusing {
			answerOf[any](d, "/v1/reset", naming(key, acme))
		}
		d.take(1, values{"api_key": "sk-acme"})
		d.finds(about(acme), "monthly: fine, 1 used of 3 per month +0", "burst: fine, 1 used of 3 per 100 days +0")
	})
}

func TestABannedKeyIsFoundWhenItHasGoneQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := must(mete.NewMemory())
		d := newDesk(t, "rules: [{name: login, key: [ip], limit: 2/min, ban: 1h}]", memory)
		listed := d.take(3, values{"ip": "2001:db8::7"})["login"]
		time.Sleep(10 * time.Minute)
		for _, typed := range []values{listed, {"ip": "2001:db8::/64"}, {"ip": "2001:db8::9"}} {
			answer := d.finds(about(typed), "login: banned, 0 used of 2 per minute +0")
			if left := answer.Rules.Items[0].RetryMillis; left != (50 * time.Minute).Milliseconds() {
				t.Errorf("the ban has %d ms left, want 50 minutes", left)
			}
		}
		time.Sleep(time.Hour)
		d.finds(about(listed), "login: fine, 0 used of 2 per minute +0")
		memory.Sweep()
	})
}

func TestPeriodsComeLatestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := must(mete.NewMemory())
		d := newDesk(t, `
attributes: {tenant: {from: caller}}
rules: [{name: daily, key: [tenant], limit: 9/day, algorithm: fixed-window, record: true}]
`, memory)
		for n := range 3 {
			d.take(n+1, values{"tenant": "a"})
			time.Sleep(24 * time.Hour)
		}
		var got []string
		query := profileQuery{Rule: "daily", Attributes: values{"tenant": "a"}}
		for _, p := range answerOf[[]period](d, "/dashboard/key/periods", query) {
			got = append(got, fmt.Sprint(p.Start.Format(time.DateOnly), " ", p.Used))
		}
		if want := []string{"2000-01-03 3", "2000-01-02 2", "2000-01-01 1"}; !slices.Equal(got, want) {
			t.Errorf("periods %q, want %q", got, want)
		}
	})
}

func TestADigestIsReadOnlyUnderRulesWithTheSameKey(t *testing.T) {
	d := newDesk(t, `
attributes: {token: {from: caller}, user: {from: caller}}
rules:
  - {name: a, key: [token], limit: 5/100d}
  - {name: b, key: [token], limit: 6/100d}
  - {name: pair, key: [token, user], limit: 7/100d}
  - {name: users, key: [user], limit: 8/100d}
`, must(mete.NewMemory()))
	const a, b = "a: fine, 2 used of 5 per 100 days +0", "b: fine, 2 used of 6 per 100 days +0"
	const pair, users = "pair: fine, 2 used of 7 per 100 days +0", "users: fine, 2 used of 8 per 100 days +0"
	both := values{"token": "secret", "user": "ann"}
	listed := d.take(2, both)
	d.finds(about(both), a, b, pair, users)
	if lacking := d.finds(about(listed["a"]), a, b).Lacking; !slices.Equal(lacking, []string{"token", "user"}) {
		t.Errorf("other rules lack %q", lacking)
	}
	d.finds(about(listed["pair"]), pair, users)
	d.finds(profileQuery{Rule: "b", Attributes: values{"token": listed["b"]["token"], "user": "ann"}}, a, b, users)
}

func TestALimitThatDependsOnTheCallerIsNotPassedOffAsKnown(t *testing.T) {
	d := newDesk(t, `
attributes: {tenant: {from: caller}, plan: {from: caller}}
rules:
  - name: api
    key: [tenant]
    limit: 9/100d
    overrides: [{match: {plan: trial}, limit: 2/100d}, {match: {tenant: shut}, limit: 0/100d}]
`, must(mete.NewMemory()))
	trial := values{"tenant": "a", "plan": "trial"}
	d.take(1, trial)
	unsure := d.finds(about(values{"tenant": "a"}), "api: fine, 1 used of 9 per 100 days +0")
	sure := d.finds(about(trial), "api: fine, 1 used of 2 per 100 days +0")
	if got := fmt.Sprint(unsure.Rules.Items[0].Missing, sure.Rules.Items[0].Missing); got != "[plan] []" {
		t.Errorf("missing: %s", got)
	}
	d.take(2, trial) // a refusal shows the limit
	d.finds(about(values{"tenant": "a"}), "api: spent, 2 used of 2 per 100 days +0")

	shut := d.finds(about(values{"tenant": "shut"}), "api: blocked, 0 used of 0 per 100 days +0")
	if shut.Closed != 1 || len(shut.Refusing) != 0 {
		t.Errorf("a limit of 0 is not one that a reset lifts: %+v", shut)
	}
}

func TestUsageIsUnknownWhileRedisIsDown(t *testing.T) {
	server, store := newRedis(t)
	d := newDesk(t, `
rules:
  - {name: shared, key: [host], limit: 5/100d}
  - {name: own, key: [host], limit: 6/100d, scope: node}
`, store)
	host := values{"host": "a"}
	d.take(2, host)
	server.Kill()
	answer := d.finds(about(host), "own: fine, 2 used of 6 per 100 days +0", "shared: unknown, 0 used of 5 per 100 days +0")
	if !answer.Outage {
		t.Error("the answer does not tell of the outage")
	}
}

func TestAThousandRulesComeInPagesWithRefusalsFirst(t *testing.T) {
	var text strings.Builder
	text.WriteString("rules:\n")
	for i := range 1000 {
		fmt.Fprintf(&text, "  - {name: r%d, key: [host], limit: %d/100d}\n", i, 1000-i)
	}
	onBothStores(t, func(t *testing.T, store mete.Store) {
		d := newDesk(t, text.String(), store)
		q := about(values{"host": "a"})
		d.take(1, q.Attributes)
		q.N = 2
		answer := d.finds(q, "r999: spent, 1 used of 1 per 100 days +0", "r998: fine, 1 used of 2 per 100 days +0")
		if answer.Total != 1000 || answer.Rules.Total != 1000 {
			t.Errorf("%d rules, of which %d pass no filter", answer.Total, answer.Rules.Total)
		}
		q.Filter = "R12"
		q.Offset = 10
		answer = d.finds(q, "r12: fine, 1 used of 988 per 100 days +0")
		if len(answer.Refusing) != 1 {
			t.Errorf("refusing, off the page: %v", answer.Refusing)
		}
	})
}

func TestABadLookUpNamesItsFault(t *testing.T) {
	d := newDesk(t, "rules: [{name: login, key: [ip], limit: 2/min}]", must(mete.NewMemory()))
	for body, want := range map[string]string{
		`{}`:                              `400 .*is missing`,
		`{"colour": {}}`:                  `400 .*colour`,
		`{"attributes": {"tenant": "a"}}`: `400 .*not declared`,
		`{"attributes": {"ip": "2001:db8::/48"}}`:      `400 .*range of /64`,
		`{"attributes": {"ip": "digest:short"}}`:       `400 .*cut short`,
		`{"attributes": {"ip": "::1"}, "n": 101}`:      `400 .*at most 100`,
		`{"attributes": {"ip": "::1"}, "rule": "old"}`: `404 .*no rule`,
	} {
		w := d.post("/dashboard/key", jsontext.Value(body))
		if got := fmt.Sprint(w.Code, " ", w.Body); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s: %s, want %s", body, got, want)
		}
	}
}
