package dashboard

import (
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/admin"
	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/cmd/mete/internal/explain"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/metrics"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

type fixture struct {
	*Dashboard
	t      *testing.T
	mux    *http.ServeMux
	status atomic.Pointer[rulefile.Status]
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newFixture(t *testing.T, text string, redis *redisstore.Store) *fixture {
	file, memory := must(rulefile.Parse("rules.yaml", []byte(text))), must(mete.NewMemory())
	var store mete.Store = memory
	if redis != nil {
		store = redis
	}
	engine := must(rules.New(file.Set, store))
	f := &fixture{t: t, mux: http.NewServeMux()}
	f.status.Store(new(file.Status()))
	tracker := top.New(engine)
	f.Dashboard = New(Node{
		Engine: engine, Metrics: metrics.New(engine), Memory: memory, Redis: redis, Refused: tracker,
		Status:  func() rulefile.Status { return *f.status.Load() },
		SaveErr: func() error { return nil },
	})
	f.Mount(f.mux)
	f.mux.Handle("GET /v1/top", admin.Top(engine, tracker))
	f.mux.Handle("POST /v1/reset", admin.Reset(engine, tracker, slog.New(slog.DiscardHandler)))
	return f
}

// take sends n requests with one attribute, and returns how many were allowed.
func (f *fixture) take(n int, name, value string) (allowed int) {
	for range n {
		r := f.node.Engine.NewRequest(rules.ViaAPI)
		(*core.Request)(r).Offer(name, value)
		if must(f.node.Engine.Take(f.t.Context(), r)).Allowed() {
			allowed++
		}
		r.Release()
	}
	return allowed
}

func (f *fixture) step() { f.history.add(f.node.totals(), f.history.at.Add(step)) }

func (f *fixture) failReload(text string) {
	status := *f.status.Load()
	_, status.Err = rulefile.Parse("rules.yaml", []byte(text))
	f.status.Store(&status)
}

func (f *fixture) call(path, body string) *httptest.ResponseRecorder {
	method, w := http.MethodGet, httptest.NewRecorder()
	if body != "" {
		method = http.MethodPost
	}
	f.mux.ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(body)))
	return w
}

func read[T any](f *fixture, path, body string) (v T) {
	f.t.Helper()
	w := f.call("/dashboard/"+path, body)
	if err := json.Unmarshal(w.Body.Bytes(), &v); err != nil || w.Code != http.StatusOK || w.Body.Len() > 100<<10 {
		f.t.Fatalf("%s: %d, %v, %d bytes: %.300s", path, w.Code, err, w.Body.Len(), w.Body)
	}
	return v
}

const plain = `
attributes: {tenant: {from: caller}, plan: {from: caller}, idle: {from: caller}}
rules:
  - {name: api, key: [tenant], limit: 4/h}
  - {name: stricter, key: [tenant], limit: 2/h, shadow: true}
  - {name: plans, key: [plan], limit: 5/h}
  - {name: login, match: {path: /login}, limit: 5/h}
`

func TestHistoryKeepsTheLastFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, plain, nil)
		go f.Record(t.Context())
		f.take(8, "plan", "forgotten")
		time.Sleep(10*time.Minute + step/2)
		f.take(4, "tenant", "a")
		f.take(7, "plan", "b")
		time.Sleep(2 * step)

		s := read[state](f, "state", "")
		only := func(rate float64) []float64 { return append(make([]float64, points-2), rate, 0) }
		if want := (series{only(4.5), only(1), only(1)}); !reflect.DeepEqual(s.Requests, want) {
			t.Errorf("requests: %v\nwant %v", s.Requests, want)
		}
		got, want := s.Rules.Items[0], (series{only(2.5), only(1), only(0)})
		if got.Name != "plans" || !reflect.DeepEqual(got.Series, want) {
			t.Errorf("busiest: %v\nwant plans, %v", got, want)
		}
		if want := []string{"path", "tenant", "plan"}; !slices.Equal(s.Attributes, want) {
			t.Errorf("attributes %q, want %q", s.Attributes, want)
		}
		f.node.Memory.Sweep()
	})
}

func TestHistoryFollowsReloads(t *testing.T) {
	f := newFixture(t, plain, nil)
	f.take(4, "tenant", "a")
	f.step()
	err := f.node.Engine.SetRules(must(rulefile.Parse("",
		[]byte("rules: [{name: new, limit: 1/s}, {name: api, limit: 1/s}]"))).Set)
	if err != nil {
		t.Fatal(err)
	}
	s := read[state](f, "state", "")
	if got := fmt.Sprint(s.Rules.Items[0].Name, s.Rules.Items[0].Series.Allowed, s.Rules.Items[1].Series.Allowed); got != "api[2] [0]" {
		t.Errorf("after a reload: %s", got)
	}
	f.step()
	if len(f.history.rules) != 2 {
		t.Errorf("%d tracks for 2 rules", len(f.history.rules))
	}
}

func TestATrialExplainsAndCountsNothing(t *testing.T) {
	f := newFixture(t, plain, nil)
	f.take(3, "tenant", "a")
	totals, stats := f.node.totals(), f.node.Engine.Stats()
	for cost, want := range map[string]string{"": "allowed", "2": "limited", "1,000": "never"} {
		v := read[verdict](f, "try", `{"via": "api", "cost": "`+cost+`", "attributes": {"tenant": "a"}}`)
		api := v.Limits.Items[slices.IndexFunc(v.Limits.Items, func(l ruleVerdict) bool { return l.Rule == "api" })]
		if v.Outcome != want || api.Outcome != want || api.Remaining != 1 || v.Limits.Items[0].Shadow != (want == "allowed") {
			t.Errorf("cost %q: %+v", cost, v)
		}
		want := []unusedRule{{"plans", "Its key needs plan, which is not given."},
			{"login", "It matches on path, which is not given."}}
		if !slices.Equal(v.Unused.Items, want) {
			t.Errorf("unused: %v", v.Unused)
		}
	}
	if !reflect.DeepEqual(totals, f.node.totals()) || !slices.Equal(stats, f.node.Engine.Stats()) {
		t.Errorf("trials were counted: %v, then %v", stats, f.node.Engine.Stats())
	}
	if n := f.take(2, "tenant", "a"); n != 1 {
		t.Errorf("%d allowed after the trials, want 1", n)
	}
	for body, want := range map[string]string{
		`{"via": "window"}`:                         "via must be",
		`{"via": "api", "cost": "-1"}`:              "cost",
		`{"via": "api", "attributes": {"ip": "x"}}`: "must be an IP address",
		`{"via": "api", "attributes": {"tenant": "digest:CCEgnxVvbE1E-eJNasG7_A"}}`: "give the value itself",
		strings.Repeat(" ", 1<<20): "too large",
	} {
		w := f.call("/dashboard/try", body)
		if w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%.50s: %d %s", body, w.Code, w.Body)
		}
	}
}

func TestSecretsStayHidden(t *testing.T) {
	const text = `
attributes: {key: {header: K}, q: {query: q}, c: {cookie: c}, region: {header: R, show: true}}
rules:
  - name: api
    match: {c: sk-cookie}
    limit: 1/s
    overrides:
      - {match: {key: [sk-one, sk-two], q: sk-query*}, limit: 5/s}
      - {match: {region: eu}, limit: unlimited, until: 2999-01-01T00:00:00Z}
`
	f := newFixture(t, text, nil)
	for _, typo := range []string{"key: sk-one, sk-two", "key:sk-one"} {
		f.failReload(strings.Replace(text, "key: [sk-one, sk-two]", typo, 1))
		got := read[state](f, "state", "").Source.Error
		if !strings.HasPrefix(got, "rules.yaml:8: ") || strings.Contains(got, "sk-") {
			t.Errorf("%s: %s", typo, got)
		}
	}
	f.failReload(strings.Replace(text, "limit", "limt", 1))
	if got := read[state](f, "state", "").Source.Error; !strings.Contains(got, `did you mean "limit"`) {
		t.Errorf("the likely fix is lost: %s", got)
	}
	rule := read[ruleDetail](f, "rule?name=api", "")
	got := fmt.Sprint(rule)
	if strings.Contains(got, "sk-") ||
		rule.Words[0] != (explain.Line{Label: "applies to", Text: "requests where c is (hidden)"}) {
		t.Errorf("the rule is shown as %s", got)
	}
	o := rule.Overrides.Items[0]
	if o.Number != 2 || o.For != "requests where region is eu" || o.Until.Year() != 2999 ||
		!slices.Equal(o.Words, []explain.Line{{Label: "admits", Text: "everything"}}) {
		t.Errorf("the first override is %v", o)
	}
	if found := read[ruleDetail](f, "rule?name=api&filter=sk-o", "").Overrides.Items; len(found) != 0 {
		t.Errorf("a filter confirmed part of a secret: %v", found)
	}
}

func TestLargeSetsGiveSmallAnswers(t *testing.T) {
	var text strings.Builder
	text.WriteString("attributes: {tenant: {from: caller}}\nrules:\n")
	for i := range 1000 {
		fmt.Fprintf(&text, "- {name: rule-%d, match: {tenant: t%[1]d}, limit: 1/h}\n", i)
	}
	text.WriteString("- name: big\n  key: [tenant]\n  limit: 1/h\n  overrides:\n  - {limit: 3/h, match: {tenant: [")
	for i := range 10_000 {
		fmt.Fprintf(&text, "listed-%d, ", i)
	}
	text.WriteString("]}}\n")
	for i := range 10_000 {
		fmt.Fprintf(&text, "  - {match: {tenant: t%d}, limit: 2/h}\n", i)
	}
	f := newFixture(t, text.String(), nil)
	for range points {
		f.take(3, "tenant", "t777")
		f.step()
	}
	if s := read[state](f, "state", ""); s.Rules.Total != 1001 || s.Rules.Items[0].Name != "rule-777" {
		t.Errorf("%d rules, the busiest %s", s.Rules.Total, s.Rules.Items[0].Name)
	}
	if s := read[state](f, "state?filter=RULE-998", ""); len(s.Rules.Items) != 1 {
		t.Errorf("the filter found %d rules", len(s.Rules.Items))
	}
	for filter, want := range map[string]string{"": "(+9,975)", "t9876": "is t9876", "listed-5432": "listed-5432"} {
		r := read[ruleDetail](f, "rule?name=big&filter="+filter, "")
		if r.Overrides.Total == 0 || !strings.Contains(r.Overrides.Items[0].For, want) {
			t.Errorf("filter %q: %v", filter, r.Overrides.Items[0])
		}
	}
	if v := read[verdict](f, "try", `{"via": "api"}`); v.Unused.Total != 1001 || len(v.Unused.Items) != 25 {
		t.Errorf("%d of %d unused rules", len(v.Unused.Items), v.Unused.Total)
	}
}

func TestRoutes(t *testing.T) {
	f := newFixture(t, plain, nil)
	for path, want := range map[string]int{
		"/":                         200,
		"/dashboard/main.js":        200,
		"/dashboard/none.js":        404,
		"/dashboard/rule?name=none": 404,
	} {
		w := f.call(path, "")
		if w.Code != want || !strings.Contains(w.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'") {
			t.Errorf("%s: %d %v", path, w.Code, w.Header())
		}
	}
}
