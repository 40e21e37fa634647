package rules_test

import (
	"context"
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
	"github.com/mete/mete/internal/count/alloctest"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

var errDown = errors.New("the database is down")

var accounts = map[string]*rules.Row{
	"k1":    {Fields: map[string]string{"tenant": "acme", "plan": "pro", "quota": "3/min"}},
	"k2":    {Fields: map[string]string{"tenant": "acme"}},
	"typed": {Fields: map[string]string{"tenant": "zed"}, Limits: map[string]mete.Limit{"quota": perMinute(7)}},
	"wrong": {Fields: map[string]string{"tenant": "odd"}, Limits: map[string]mete.Limit{"quota": mete.Concurrency(1)}},
}

// An idRig has a lookup of accounts by api_key, and counts its calls.
type idRig struct {
	*rig
	calls int
}

func accountSet(l rules.Lookup, list ...rules.Rule) rules.Set {
	l.Name = "accounts"
	l.By = "api_key"
	set := rules.Set{Lookups: []rules.Lookup{l}, Rules: list}
	set.Attributes = []rules.Attribute{{Name: "api_key", From: rules.FromHeader, Field: "Authorization"}}
	for _, name := range []string{"tenant", "plan", "quota"} {
		set.Attributes = append(set.Attributes, rules.Attribute{Name: name, From: rules.FromLookup, Field: "accounts"})
	}
	return set
}

func newIDRig(t *testing.T, list ...rules.Rule) *idRig {
	t.Helper()
	r := &idRig{rig: newRig(t, rules.Rule{Name: "none", Unlimited: true})}
	r.set(accountSet(rules.Lookup{Func: r.find}, list...))
	t.Cleanup(r.Close)
	return r
}

func (r *idRig) find(_ context.Context, key string) (*rules.Row, error) {
	r.calls++
	if key == "down" {
		return nil, errors.Join(errDown, mete.ErrInvalid)
	}
	return accounts[key], nil
}

func (r *idRig) set(set rules.Set) {
	r.Helper()
	if err := r.SetRules(set); err != nil {
		r.Fatal(err)
	}
}

func (r *idRig) core() *engine.Engine { return (*engine.Engine)(r.Engine) }

// overHTTP reads headers such as "Authorization: Bearer k1".
func (r *idRig) overHTTP(method string, headers ...string) *rules.Request {
	hr := httptest.NewRequest(method, "/", nil)
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		hr.Header.Add(name, value)
	}
	req := r.NewRequest(rules.ViaHTTP)
	req.SetHTTP(hr)
	return req
}

func (r *idRig) decide(req *rules.Request) *rules.Result {
	r.Helper()
	res, err := r.Take(r.Context(), req)
	if err != nil {
		r.Fatal(err)
	}
	return res
}

// group takes parts such as "api_key=k1", as Envoy's door does.
func (r *idRig) group(parts ...string) *rules.Result {
	g := r.core().NewGroup(rules.ViaEnvoy)
	for _, attrs := range parts {
		p := g.Add()
		for pair := range strings.FieldsSeq(attrs) {
			name, value, _ := strings.Cut(pair, "=")
			p.Offer(name, value)
		}
	}
	return r.core().TakeGroup(r.Context(), g)
}

func byTenant() rules.Rule {
	return rules.Rule{Name: "r", Key: []string{"tenant"}, Limit: perMinute(2), From: rules.From{Limit: "quota"}}
}

func byKey() rules.Rule { return rules.Rule{Name: "r", Key: []string{"api_key"}, Limit: perMinute(2)} }

func TestALookupGivesTheKeyAndTheLimit(t *testing.T) {
	r := newIDRig(t, byTenant())
	res := r.decide(r.overHTTP("GET", "Authorization: bearer  k1"))
	if shown := shownOf(&res.Limits[0]); shown["tenant"] != "acme" || res.Limit != 3 {
		t.Errorf("shown as %v, with a limit of %d", shown, res.Limit)
	}
	r.admits(1, 3, "api_key=k2") // the same tenant, with no quota of its own
	r.admits(7, 9, "api_key=typed")
	r.rejects(r.request("api_key=wrong"), "it is concurrency, and the rule is fixed-window")
	if err := r.request("").Set("tenant", "acme"); !errors.Is(err, mete.ErrInvalid) {
		t.Errorf("giving a lookup's field: %v", err)
	}
	if s := r.core().SourceStats(); len(s) != 1 || s[0].Name != "accounts" || s[0].Kind != "func" || s[0].Hits != 14 {
		t.Errorf("stats %+v", s)
	}
}

func TestInventedKeysMakeNoBudgets(t *testing.T) {
	for _, rule := range []rules.Rule{byTenant(), byKey()} {
		r := newIDRig(t, rule)
		for door, take := range map[string]func(key string) *rules.Result{
			"http":     func(key string) *rules.Result { return r.decide(r.overHTTP("GET", "Authorization: Bearer "+key)) },
			"api":      func(key string) *rules.Result { return r.take("ip=198.51.100.1 api_key=" + key) },
			"no ip":    func(key string) *rules.Result { return r.take("api_key=" + key) },
			"in group": func(key string) *rules.Result { return r.group("ip=198.51.100.2 tenant=" + key + " api_key=" + key) },
		} {
			for i := range 4 {
				if got := take(fmt.Sprint("x", i)).Allowed(); got != (i < 2) {
					t.Errorf("by %s, %s: request %d allowed: %v", rule.Key, door, i, got)
				}
			}
		}
		r.admits(0, 1, "")
		if r.decide(r.overHTTP("GET", "Authorization: Basic k1")).Allowed() {
			t.Error("another scheme was looked up")
		}
		r.admits(2, 3, "api_key=k2")
	}
}

func TestAKeyHasOneBudgetWithOrWithoutItsScheme(t *testing.T) {
	r := newIDRig(t, byKey())
	r.decide(r.overHTTP("GET", "Authorization: Bearer k1"))
	r.admits(1, 2, "api_key=k1")
	if cleared, err := r.Reset(t.Context(), "r", map[string]string{"api_key": "k1"}); err != nil || !cleared.Usage {
		t.Errorf("reset: %+v, %v", cleared, err)
	}
}

func TestTheFirstHeaderOfAListCounts(t *testing.T) {
	r := newIDRig(t, byKey())
	set := accountSet(rules.Lookup{Func: r.find}, byKey())
	set.Attributes[0].OrHeaders = []string{"x-api-key"}
	r.set(set)
	first := r.decide(r.overHTTP("GET", "Authorization: Bearer k1", "X-Api-Key: k2"))
	second := r.decide(r.overHTTP("GET", "Authorization: ", "X-Api-Key: k1"))
	if first.Remaining != 1 || second.Remaining != 0 {
		t.Errorf("remaining %d and %d", first.Remaining, second.Remaining)
	}
	r.admits(2, 3, "api_key=k2")
}

func TestASourceIsAskedOnlyIfARuleNeedsIt(t *testing.T) {
	keyed := byTenant()
	keyed.Match = rules.Match{"path": {"/a"}}
	matched := rules.Rule{Name: "pro", Match: rules.Match{"path": {"/a", "/b"}, "plan": {"pro"}}, Limit: perMinute(9)}
	r := newIDRig(t, keyed, matched, rules.Rule{Name: "all", Limit: perMinute(9)})
	for path, want := range map[string]struct{ calls, limits int }{"/a": {1, 3}, "/b": {1, 2}, "/c": {0, 1}} {
		r.calls = 0
		if res := r.take("api_key=k1 path=" + path); r.calls != want.calls || len(res.Limits) != want.limits {
			t.Errorf("%s: %d calls and %d limits, want %+v", path, r.calls, len(res.Limits), want)
		}
	}
}

func TestASourcesErrorIsUnavailableAndChargesNothing(t *testing.T) {
	matched := rules.Rule{Name: "r", Match: rules.Match{"plan": {"pro"}}, Limit: perMinute(9)}
	for _, rule := range []rules.Rule{byTenant(), byKey(), matched} {
		rule.OnFailure = mete.FailAllow
		all := rules.Rule{Name: "all", Limit: perMinute(1)}
		r := newIDRig(t, all, rule)
		for _, res := range []*rules.Result{r.take("api_key=down"), r.group("ip=192.0.2.1", "api_key=down")} {
			saysWhy := errors.Is(res.Err, rules.ErrIdentity) && errors.Is(res.Err, errDown)
			if res.Outcome != mete.Unavailable || !saysWhy || errors.Is(res.Err, mete.ErrInvalid) {
				t.Errorf("%v: %v", res.Outcome, res.Err)
			}
		}
		if got := r.Stats()[1].Undecided; got != 2 {
			t.Errorf("%d undecided", got)
		}
		rule.Shadow = true
		r.set(accountSet(rules.Lookup{Func: r.find}, all, rule))
		r.admits(1, 2, "api_key=down")
	}
}

func TestAReportThatCannotBeAttributedIsUnrecorded(t *testing.T) {
	rule := byTenant()
	rule.Postpaid = true
	if res := newIDRig(t, rule).take("api_key=down"); !res.Unrecorded {
		t.Errorf("%+v", res)
	}
}

func TestRequireRefusesTheUnidentifiedButNoPreflight(t *testing.T) {
	rule := byTenant()
	rule.Require = true
	r := newIDRig(t, rules.Rule{Name: "all", Limit: perMinute(9)}, rule)
	const origin, asks = "Origin: https://app.example", "Access-Control-Request-Method: POST"
	errs := []error{r.group("api_key=x").Err}
	for _, req := range []*rules.Request{
		r.request(""), r.request("api_key=x"), r.overHTTP("GET", origin, asks), r.overHTTP("OPTIONS", origin),
		r.overHTTP("OPTIONS", origin, asks, "X-Http-Method-Override: POST"),
	} {
		_, err := r.Take(t.Context(), req)
		errs = append(errs, err)
	}
	for i, err := range errs {
		got, ok := errors.AsType[*rules.RequiredError](err)
		if !ok || *got != (rules.RequiredError{Rule: "r", Attribute: "tenant"}) || !errors.Is(err, mete.ErrInvalid) {
			t.Errorf("request %d: %v", i, err)
		}
	}
	if res := r.decide(r.overHTTP("OPTIONS", origin, asks)); !res.Allowed() || res.Limits[0].Decision.Remaining != 8 {
		t.Errorf("the preflight, and first charge: %+v", res)
	}
	if res := r.group("method=OPTIONS"); !res.Allowed() {
		t.Errorf("a preflight through Envoy: %+v", res)
	}
}

func TestOnePartIdentifiesItsGroup(t *testing.T) {
	for _, require := range []bool{false, true} {
		rule := byTenant()
		rule.Require = require
		res := newIDRig(t, rule).group("ip=192.0.2.1", "api_key=k1")
		if !res.Allowed() || len(res.Limits) != 1 || res.Limit != 3 {
			t.Errorf("require %v: %+v", require, res)
		}
	}
}

func TestDifferingRepeatsOfALookedUpHeaderAreBad(t *testing.T) {
	r := newIDRig(t, byTenant())
	r.rejects(r.overHTTP("GET", "Authorization: Bearer k1", "Authorization: Bearer k2"), "several values")
	r.rejects(r.overHTTP("GET", "Authorization: ", "Authorization: Bearer k2"), "several values")
	if res := r.decide(r.overHTTP("GET", "Authorization: Bearer k1", "Authorization: bearer k1")); res.Remaining != 2 {
		t.Errorf("like repeats: %+v", res)
	}
}

func TestResetTakesVerifiedValuesAndShownKeys(t *testing.T) {
	r := newIDRig(t, byTenant())
	for _, attrs := range []string{"api_key=k1", "api_key=x", "api_key=x ip=192.0.2.1"} {
		applied := r.take(attrs).Limits[0]
		shown := shownOf(&applied)
		if key, err := r.Key("r", shown); err != nil || key != applied.Key {
			t.Errorf("%v is not read back: %v", shown, err)
		}
		if cleared, err := r.Reset(t.Context(), "r", shown); err != nil || !cleared.Usage {
			t.Errorf("%v: %+v, %v", shown, cleared, err)
		}
	}
}

func TestARequestThatIsChangedIsIdentifiedAgain(t *testing.T) {
	r := newIDRig(t, byTenant())
	req := r.request("api_key=k1")
	for _, step := range []struct {
		key      string
		verified bool
		limit    int64
	}{{"k1", true, 3}, {"x", false, 2}, {"typed", true, 7}} {
		r.calls = 0
		if err := req.Set("api_key", step.key); err != nil {
			t.Fatal(err)
		}
		verified, err := (*engine.Request)(req).Identify(t.Context())
		if err := errors.Join(err, req.Set("path", "/a")); err != nil {
			t.Fatal(err)
		}
		if res := r.decide(req); verified != step.verified || res.Limit != step.limit || r.calls != 1 {
			t.Errorf("%s: verified %v, a limit of %d, %d calls", step.key, verified, res.Limit, r.calls)
		}
	}
}

func TestACallerGivesATypedLimit(t *testing.T) {
	r := newRig(t, byTenant())
	req := r.request("tenant=acme")
	if err := req.SetLimit("quota", mete.FixedWindow(40, time.Hour)); err != nil {
		t.Fatal(err)
	}
	if res, err := r.Take(t.Context(), req); err != nil || res.Limits[0].Limit != mete.FixedWindow(40, time.Hour) {
		t.Errorf("%+v, %v", res, err)
	}
	if err := req.SetLimit("quota", mete.Limit{}); err != nil {
		t.Fatal(err)
	}
	r.rejects(req, "no limit")
	if err := req.SetLimit("api_key", perMinute(1)); !errors.Is(err, mete.ErrInvalid) {
		t.Errorf("a header as a limit: %v", err)
	}
}

func accountsFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "accounts.csv")
	if err := os.WriteFile(path, []byte("api_key,tenant,plan,quota\nk1,acme,pro,3/min\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAHitAllocatesNothing(t *testing.T) {
	r := newIDRig(t, byTenant())
	hr := httptest.NewRequest(http.MethodGet, "/", nil)
	for _, lookup := range []rules.Lookup{{Func: r.find}, {File: accountsFile(t)}} {
		r.set(accountSet(lookup, byTenant()))
		for _, value := range []string{"Bearer k1", "k1"} {
			hr.Header.Set("Authorization", value)
			req := r.NewRequest(rules.ViaHTTP) // kept, since the race detector empties pools
			allocs := alloctest.Least(func() {
				req.SetHTTP(hr)
				if res := r.decide(req); res.Limit != 3 {
					t.Fatalf("a limit of %d", res.Limit)
				}
			})
			if allocs != 0 {
				t.Errorf("%q in %q: %v allocations", value, lookup.File, allocs)
			}
		}
	}
}

func TestAReloadKeepsASourceWhoseSettingsAreUnchanged(t *testing.T) {
	r := newIDRig(t, byTenant())
	lookup := rules.Lookup{File: accountsFile(t)}
	r.set(accountSet(lookup, byTenant()))
	r.take("api_key=k1")
	looser := byTenant()
	looser.Limit = perMinute(50)
	r.set(accountSet(lookup, looser))
	if err := r.SetRules(accountSet(rules.Lookup{File: lookup.File + ".gone"}, looser)); err == nil {
		t.Error("a missing file was loaded")
	}
	if hits := r.core().SourceStats()[0].Hits; hits != 1 {
		t.Errorf("%d hits after a reload", hits)
	}
	r.set(accountSet(rules.Lookup{File: accountsFile(t)}, looser))
	if hits := r.core().SourceStats()[0].Hits; hits != 0 {
		t.Errorf("%d hits in another file", hits)
	}
}

func TestWhatAnEngineMayNotAskIsAGap(t *testing.T) {
	r := newIDRig(t, byTenant())
	past, err := rules.New(r.Rules(), r.store, engine.WithFilesOnly())
	if err != nil {
		t.Fatal(err)
	}
	r.Engine = past
	req := r.request("api_key=k1")
	if res, gaps := r.decide(req), (*engine.Request)(req).Gaps(); len(res.Limits) != 0 || len(gaps) != 1 || r.calls != 0 {
		t.Errorf("limits %v, gaps %v, %d calls", res.Limits, gaps, r.calls)
	}
}
