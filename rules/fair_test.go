package rules_test

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rules"
)

var hourly = mete.TokenBucket(100, time.Hour)

// database is shared by tenants, whose weight is their quota. Reports yield to the rest.
func database(limit mete.Limit) rules.Rule {
	return rules.Rule{
		Name: "database", Limit: limit, Fair: rules.Fair{By: []string{"tenant"}, Weight: "quota"},
		Overrides: []rules.Override{{Match: rules.Match{"path": {"/reports/*"}}, Headroom: 40}},
	}
}

func TestTenantsShareOneBudget(t *testing.T) {
	for _, limit := range []mete.Limit{hourly, mete.Concurrency(100)} {
		onBothStores(t, func(r *rig) {
			r.admits(48, 50, "tenant=a path=/reports/1")
			r.admits(32, 35, "tenant=a")
			r.admits(16, 20, "tenant=b")
			if res := r.take("tenant=b"); res.Outcome != mete.Limited || res.Reason != mete.ForFairness {
				r.Errorf("over its share: %+v", res.Decision)
			}
			if res := r.take("tenant=c path=/reports/1"); res.Reason != mete.ForHeadroom {
				r.Errorf("within the headroom: %+v", res.Decision)
			}
			r.admits(3, 5, "tenant=a quota=1000")
		}, database(limit))
	}
}

func TestRequestsWithNoTenantAreOneAndABadWeightIsOne(t *testing.T) {
	r := newRig(t, database(hourly))
	r.admits(80, 90, "ip=192.0.2.1")
	for _, attrs := range []string{"ip=192.0.2.2", "tenant=", "quota=0", "quota=-4", "quota=1001", "quota=2.5", "quota=gold"} {
		r.admits(0, 1, attrs)
	}
	r.admits(1, 1, "quota=2")
}

func TestAddingFairKeepsUsage(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "database", Limit: hourly})
	r.admits(90, 90, "tenant=a")
	r.load(database(hourly))
	r.admits(8, 20, "tenant=a")
}

func TestHeadroomIsTheLargestOfAllReadingsAndOutlivesOverrides(t *testing.T) {
	rule := rules.Rule{Name: "database", Limit: hourly, Headroom: 10, Overrides: []rules.Override{
		{Match: rules.Match{"path": {"/reports/*"}}, Headroom: 40},
		{Match: rules.Match{"plan": {"pro"}}, Cost: rules.FixedCost(2)},
	}}
	r := newRig(t, rule)
	for attrs, want := range map[string]int{"": 10, "plan=pro": 10, "path=/reports/..%2fhome": 40, "path=/a/..%2freports/1": 40} {
		if got := r.take(attrs).Limits[0].Headroom; got != want {
			t.Errorf("%q: headroom %d, want %d", attrs, got, want)
		}
	}
}

func TestTenantFromAHeaderHasOneValueAndIsNotShown(t *testing.T) {
	rule := rules.Rule{Name: "database", Limit: hourly, Fair: rules.Fair{By: []string{"api_key", "ip", "tenant"}}}
	r := newRig(t, rule)
	shown := func(attrs string) string { return fmt.Sprint(r.take(attrs).Limits[0].ShownTenant()) }
	text := shown("api_key=hunter2 ip=2001:db8::1")
	isHidden := strings.HasPrefix(text, "[{api_key digest:") && !strings.Contains(text, "hunter2")
	if !isHidden || !strings.HasSuffix(text, "{ip 2001:db8::/64} {tenant (absent)}]") {
		t.Errorf("shown as %s", text)
	}
	if text != shown("api_key=hunter2 ip=2001:db8::2") || text == shown("api_key=other ip=2001:db8::1") {
		t.Errorf("%s is not the text of one tenant", text)
	}
	if shown("tenant=(absent)") == shown("") {
		t.Error("a tenant passes for those who name none")
	}

	rule.Fair.By = []string{"api_key"}
	r.load(rule)
	guard, err := httplimit.New(r.Engine)
	if err != nil {
		t.Fatal(err)
	}
	request, response := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	request.Header["X-Api-Key"] = []string{"a", "b"}
	guard(http.NotFoundHandler()).ServeHTTP(response, request)
	if response.Code != http.StatusBadRequest {
		t.Errorf("two tenants at once got %d", response.Code)
	}
}

func TestLookupGivesTheTenantAndItsWeight(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "none", Unlimited: true})
	lookup := rules.Lookup{Func: func(_ context.Context, key string) (*rules.Row, error) {
		if !strings.HasPrefix(key, "k") {
			return nil, nil
		}
		return &rules.Row{Fields: map[string]string{"tenant": "acme", "quota": "6"}}, nil
	}}
	var err error
	r.Engine, err = rules.New(accountSet(lookup, database(hourly)), r.store, rules.WithClock(r.clock))
	if err != nil {
		t.Fatal(err)
	}
	r.admits(96, 100, "api_key=k1")
	r.admits(0, 1, "api_key=k2")
	r.admits(3, 5, "api_key=invented ip=192.0.2.1")
	r.admits(0, 1, "api_key=another ip=192.0.2.2")
}

func TestGroupIsChargedOnceToTheTenantThatItNames(t *testing.T) {
	for _, parts := range [][]string{{"tenant=a quota=2", "path=/reports/1"}, {"path=/reports/1", "tenant=a quota=2"}} {
		for costliest := range parts {
			r := newRig(t, database(hourly))
			g := r.group(parts...)
			g.Parts()[costliest].Cost = 40
			a := r.takeGroup(g, mete.Allowed).Limits[0]
			if a.Headroom != 40 || a.Weight != 2 || a.ShownTenant()[0].Value != "a" {
				t.Errorf("%q: got %+v", parts, a)
			}
			r.remains("tenant=a", 50)
			r.remains("", 60)

			refund := r.group("tenant=a")
			refund.Parts()[0].Cost, refund.Parts()[0].Refund = 40, true
			r.takeGroup(refund, mete.Allowed)
			r.remains("tenant=a", 100)
		}
	}
}

func TestTicketCorrectsItsTenantUnderOtherRules(t *testing.T) {
	bucket := database(hourly)
	bucket.Cost = rules.CostFrom("tokens")
	onBothStores(t, func(r *rig) {
		ticket := r.hold("tenant=a tokens=40")
		r.remains("tenant=a tokens=1", 50)
		r.load(everyone)
		r.amends(settle, ticket, tokens(8), nil)
		r.load(bucket)
		r.remains("tenant=a tokens=1", 90)

		r.load(database(mete.Concurrency(10)))
		ticket = r.hold("tenant=a")
		r.remains("tenant=a", 8)
		r.amends(settle, ticket, rules.Usage{}, nil)
		r.remains("tenant=a", 10)
	}, bucket)
}

func TestTicketWithNoTenantKeepsItsBytes(t *testing.T) {
	const released = "0180c8afa0250005736c6f747310ca0d540e86490b10d98c3897000000000c070005c0843d000000000000000001000000"
	b, err := base64.RawURLEncoding.DecodeString(newRig(t, slots(5)).hold(""))
	if err != nil {
		t.Fatal(err)
	}
	if got := hex.EncodeToString(b[:1]) + hex.EncodeToString(b[17:]); got != released { // without the random part
		t.Errorf("got %s", got)
	}
}

// The backend serves 10 calls in 10 ms, and queues the rest.
func TestAdaptiveLimitFallsThoughTenantsNeverFillIt(t *testing.T) {
	r := newRig(t, database(mete.Concurrency(200).WithAdaptive(5)))
	var tickets []string
	for range 1500 {
		for ticket := r.hold("path=/reports/1"); ticket != ""; ticket = r.hold("path=/reports/1") {
			tickets = append(tickets, ticket)
		}
		r.now = r.now.Add(10 * time.Millisecond / time.Duration(min(len(tickets), 10)))
		r.amends(settle, tickets[0], rules.Usage{}, nil)
		tickets = tickets[1:]
	}
	if limit := r.take("tenant=b").Limit; limit > 100 {
		t.Errorf("the limit is %d, of which 21 would keep the backend busy", limit)
	}
}

func TestFaultySharingIsLocated(t *testing.T) {
	type O = rules.Override
	pro := rules.Match{"plan": {"pro"}}
	check := func(change func(*rules.Rule), path, text string) {
		t.Helper()
		rule := database(hourly)
		change(&rule)
		wantFault(t, rules.Set{Attributes: attributes, Rules: []rules.Rule{rule}}.Validate(), "rules.0."+path, text)
	}
	for text, change := range map[string]func(*rules.Rule){
		"not fixed-window": func(r *rules.Rule) { r.Limit = perMinute(5) },
		"with lease":       func(r *rules.Rule) { r.Lease = true },
		"with postpaid":    func(r *rules.Rule) { r.Postpaid = true },
		"with ban":         func(r *rules.Rule) { r.Ban = time.Hour },
		"is unlimited":     func(r *rules.Rule) { r.Limit, r.Unlimited = mete.Limit{}, true },
	} {
		check(change, "fair", text)
		check(func(r *rules.Rule) { change(r); r.Fair = rules.Fair{} }, "overrides.0.headroom", text)
		check(func(r *rules.Rule) { change(r); r.Fair, r.Headroom = rules.Fair{}, 5 }, "headroom", text)
	}
	check(func(r *rules.Rule) { r.Fair.By = nil }, "fair", "who the tenants are")
	check(func(r *rules.Rule) { r.Fair.By = []string{"tenat"} }, "fair.by.0", `did you mean "tenant"`)
	check(func(r *rules.Rule) { r.Fair.By = []string{"ip", "ip"} }, "fair.by.1", "twice")
	check(func(r *rules.Rule) { r.Key = []string{"user", "tenant"} }, "fair.by", "nothing is shared")
	check(func(r *rules.Rule) { r.Fair.Weight = "api_key" }, "fair.weight", "choose its own weight")
	check(func(r *rules.Rule) { r.Fair.Weight = "path" }, "fair.weight", "choose its own weight")
	check(func(r *rules.Rule) { r.Headroom = 101 }, "headroom", "out of range")
	check(func(r *rules.Rule) { r.Headroom = 41 }, "overrides.0.headroom", "only raise")
	check(func(r *rules.Rule) { r.Overrides = []O{{Match: pro, Headroom: -1}} }, "overrides.0.headroom", "out of range")
	check(func(r *rules.Rule) { r.Overrides[0].Unlimited = true }, "overrides.0.headroom", "is unlimited")
	check(func(r *rules.Rule) { r.Limit = mete.Concurrency(9).WithAdaptive(1) }, "overrides.0.headroom", "leaves no slot")
}

func TestDoorMustHaveTheTenantAndTheWeight(t *testing.T) {
	compiled := (*core.Engine)(newRig(t, database(hourly)).Engine).Policy()
	wantFault(t, compiled.CheckDoor(policy.Door{Via: policy.ViaHTTP}), "rules.0.fair.by.0", `"tenant"`)
	wantFault(t, compiled.CheckDoor(policy.Door{Via: policy.ViaHTTP, Given: []string{"tenant"}}), "rules.0.fair.weight", `"quota"`)
}

func TestTenantThatClientsChooseGetsAWarning(t *testing.T) {
	rule := rules.Rule{Name: "database", Limit: hourly, Fair: rules.Fair{By: []string{"tenant", "api_key", "ip", "host"}}}
	var got []string
	for _, w := range (rules.Set{Attributes: attributes, Rules: []rules.Rule{rule}}).Warnings() {
		got = append(got, strings.Join(w.Path, "."))
	}
	if fmt.Sprint(got) != "[rules.0.fair.by.1 rules.0.fair.by.3]" {
		t.Errorf("warned at %v", got)
	}
	rule.Fair.By = []string{"api_key", "tenant"}
	if warnings := accountSet(rules.Lookup{File: "keys.csv"}, rule).Warnings(); len(warnings) > 0 {
		t.Errorf("of verified values: %v", warnings)
	}
}

func TestRuleIsAGapWhileItsTenantIsUnknown(t *testing.T) {
	r := newRig(t, database(hourly))
	for _, name := range []string{"tenant", "quota"} {
		req := (*core.Engine)(r.Engine).NewRequest(policy.ViaAPI)
		req.SetUnknown(name)
		_, err := (*core.Engine)(r.Engine).Take(t.Context(), req)
		if gaps := req.Gaps(); err != nil || len(gaps) != 1 || gaps[0].Needs != name {
			t.Errorf("%s: gaps %v, %v", name, gaps, err)
		}
	}
}
