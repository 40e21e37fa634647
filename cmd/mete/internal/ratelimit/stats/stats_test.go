package stats

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
)

var (
	ten = &tree.Limit{Unit: tree.Day, Count: 10}
	one = Charge{Cost: 1, Limit: 10}

	shop = []tree.Config{{Domain: "shop", Descriptors: []tree.Node{
		{Key: "user", Limit: ten},
		{Key: "ip", Limit: ten, DetailedMetric: true},
		{Key: "plan", ValueToMetric: true, Children: []tree.Node{{Key: "user", Limit: ten}}},
		{Key: "route", Value: "cart", Children: []tree.Node{{Key: "rule", Children: []tree.Node{
			{Key: "a", Limit: ten}, {Key: "b", Limit: ten},
		}}}},
	}}}
)

// A rig is stats with the shop's tree loaded.
type rig struct {
	*Stats
	t    *testing.T
	tree *tree.Tree
	log  strings.Builder
}

func newRig(t *testing.T, o Options) *rig {
	r := &rig{t: t}
	o.NearLimitRatio = 0.8
	o.Log = slog.New(slog.NewTextHandler(&r.log, nil))
	r.Stats = New(o)
	r.reload()
	return r
}

func withMapper(t *testing.T, text string) *rig {
	path := filepath.Join(t.TempDir(), "mapper.yaml")
	err := os.WriteFile(path, []byte(text), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return newRig(t, Options{MapperFile: path})
}

func (r *rig) reload() {
	var err error
	r.tree, err = tree.Build(shop, false)
	if err != nil {
		r.t.Fatal(err)
	}
	r.Load(r.tree)
}

// charge counts a descriptor, given as keys and values in turn.
func (r *rig) charge(c Charge, descriptor ...string) {
	var entries []tree.Entry
	branch := r.tree.Domain("shop")
	for i := 0; i < len(descriptor); i += 2 {
		entries = append(entries, tree.Entry{Key: descriptor[i], Value: descriptor[i+1]})
		branch = branch.Step(descriptor[i], descriptor[i+1])
	}
	r.Count(r.Leaf(branch.Leaf(), entries), c)
}

func (r *rig) scrape() string {
	w := httptest.NewRecorder()
	r.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

func (r *rig) wantLines(lines ...string) {
	r.t.Helper()
	text := r.scrape()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			r.t.Errorf("no line %s in\n%.5000s\nlog: %s", line, text, &r.log)
		}
	}
}

// call makes a gRPC call that takes 3 ms.
func (r *rig) call() {
	synctest.Test(r.t, func(*testing.T) {
		begun := r.Begin()
		time.Sleep(3 * time.Millisecond)
		r.End(begun)
	})
}

func TestACostIsDividedAmongTheFigures(t *testing.T) {
	type want = [figures]uint64
	for name, c := range map[string]struct {
		charge Charge
		want   want
	}{
		"up to the near mark":  {Charge{Cost: 8}, want{totalHits: 8, withinLimit: 8}},
		"across the near mark": {Charge{Before: 6, Cost: 3}, want{totalHits: 3, withinLimit: 3, nearLimit: 1}},
		"up to the limit":      {Charge{Before: 9, Cost: 1}, want{totalHits: 1, withinLimit: 1, nearLimit: 1}},
		"across both":          {Charge{Before: 5, Cost: 9, Over: true}, want{totalHits: 9, nearLimit: 2, overLimit: 4}},
		"already over":         {Charge{Before: 12, Cost: 3, Over: true}, want{totalHits: 3, overLimit: 3}},
		"no cost":              {Charge{Before: 12, Over: true}, want{}},
		"a refund":             {Charge{Before: 5, Cost: 2, Refund: true}, want{negativeHits: 2}},
		"in shadow": {
			Charge{Before: 9, Cost: 3, Over: true, Shadow: true},
			want{totalHits: 3, nearLimit: 1, overLimit: 2, shadowMode: 2},
		},
	} {
		var counters Counters
		c.charge.Limit = 10
		newRig(t, Options{}).Count(&counters, c.charge)
		for f := range figures {
			if got := counters.counts[f].Load(); got != c.want[f] {
				t.Errorf("%s: %s is %d, want %d", name, figureNames[f], got, c.want[f])
			}
		}
	}
}

func TestLimitsAreLabelledByTheirFirstTwoLevels(t *testing.T) {
	r := newRig(t, Options{})
	r.charge(one, "user", "ann")
	r.reload()
	r.charge(Charge{Before: 9, Cost: 3, Limit: 10, Over: true, Shadow: true}, "user", "bob")
	r.charge(one, "ip", "192.0.2.1")
	r.charge(one, "plan", "free", "user", "ann")
	r.charge(one, "route", "cart", "rule", "x", "a", "x")
	r.charge(one, "route", "cart", "rule", "x", "b", "x")
	r.Count(r.Override("shop", []tree.Entry{{Key: "team", Value: "a:b"}}), one)
	r.Count(r.Override("shop", nil), one)
	r.UnknownDomain("no-such", 2)
	r.wantLines(
		`ratelimit_service_rate_limit_total_hits{domain="shop",key1="user"} 4`,
		`ratelimit_service_rate_limit_within_limit{domain="shop",key1="user"} 1`,
		`ratelimit_service_rate_limit_near_limit{domain="shop",key1="user"} 1`,
		`ratelimit_service_rate_limit_over_limit{domain="shop",key1="user"} 2`,
		`ratelimit_service_rate_limit_shadow_mode{domain="shop",key1="user"} 2`,
		`ratelimit_service_rate_limit_total_hits{domain="shop",key1="ip_192_0_2_1"} 1`,
		`ratelimit_service_rate_limit_total_hits{domain="shop",key1="plan_free",key2="user"} 1`,
		`ratelimit_service_rate_limit_total_hits{domain="shop",key1="route_cart",key2="rule"} 2`,
		`ratelimit_service_rate_limit_total_hits{domain="shop",key1="team_a_b"} 1`,
		`ratelimit_service_rate_limit_total_hits{domain="shop"} 1`,
		`ratelimit_service_rate_limit_no_such_domain_not_found 2`,
	)
}

func TestTheServiceHasItsOwnFigures(t *testing.T) {
	r := newRig(t, Options{})
	r.Loaded(nil)
	r.Loaded(nil)
	r.Loaded(errors.New("no domain"))
	r.Failed()
	r.StoreFailed()
	r.Shadowed()
	r.call()
	r.Begin()
	r.wantLines(
		`ratelimit_service_config_load_success 2`,
		`ratelimit_service_config_load_error 1`,
		`ratelimit_service_global_shadow_mode 1`,
		`ratelimit_service_should_rate_limit_error{err_type="service_error"} 1`,
		`ratelimit_service_should_rate_limit_error{err_type="redis_error"} 1`,
		`ratelimit_service_total_requests{grpc_method="ShouldRateLimit"} 2`,
		`ratelimit_service_call_should_rate_limit_inflight 1`,
		`ratelimit_service_response_time_seconds_sum{grpc_method="ShouldRateLimit"} 0.003`,
		`ratelimit_service_response_time_seconds_bucket{grpc_method="ShouldRateLimit",le="0.005"} 1`,
	)
}

func TestOptionsChangeUnitsAndDots(t *testing.T) {
	r := newRig(t, Options{Milliseconds: true, FlatDots: true})
	r.call()
	r.charge(one, "ip", "a.example")
	r.wantLines(
		`ratelimit_service_response_time_seconds_sum{grpc_method="ShouldRateLimit"} 3`,
		`ratelimit_service_rate_limit_total_hits{domain="shop",key1="ip_a_example"} 1`,
	)
}

func TestRequestValuesStayText(t *testing.T) {
	r := newRig(t, Options{})
	r.charge(one, "ip", "a\"} 9\nup{$1%s\\")
	r.charge(one, "ip", "\xff")
	r.charge(one, "ip", "\xfe")
	r.UnknownDomain("a\"} 9\nup", 1)
	r.wantLines(
		`ratelimit_service_rate_limit_total_hits{domain="shop",key1="ip_a\"} 9\nup{$1%s\\"} 1`,
		"ratelimit_service_rate_limit_total_hits{domain=\"shop\",key1=\"ip_\uFFFD\"} 2",
		`ratelimit_service_rate_limit_a___9_up_domain_not_found 1`,
	)
}

func TestRequestsCannotMakeSeriesWithoutEnd(t *testing.T) {
	r := newRig(t, Options{})
	r.charge(one, "ip", strings.Repeat("x", maxRequestedBytes))
	r.charge(one, "ip", "early")
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			for i := range maxRequestedNames - 1 {
				r.charge(Charge{}, "ip", fmt.Sprint(i)) // it takes a name, and costs the scrape nothing
			}
		})
	}
	callers.Wait()
	r.charge(one, "ip", "early")
	r.charge(one, "ip", "late")
	r.Count(r.Override("shop", []tree.Entry{{Key: "late"}}), one)
	r.UnknownDomain("late", 1)
	r.wantLines(
		`ratelimit_service_rate_limit_total_hits{domain="shop",key1="ip_early"} 2`,
		`ratelimit_service_rate_limit_total_hits{domain="shop",key1="ip"} 2`,
		`ratelimit_service_rate_limit_total_hits{domain="_other",key1="_other"} 1`,
		`ratelimit_service_rate_limit__other_domain_not_found 1`,
	)
	if strings.Count(r.log.String(), "no room") != 1 {
		t.Errorf("want one warning, got: %s", &r.log)
	}
}

func TestAMapperFileMayUseOlderSpellings(t *testing.T) {
	r := withMapper(t, `
mappings:
  - {match: "ratelimit.service.rate_limit.*.*.within_limit", name: x, action: drop}
  - match: "ratelimit.service.rate_limit.*.*.total_hits"
    name: "${1}_hits"
    timer_type: histogram
    remark: not a field
    labels: {limit: $2, shard: 1}
  - match: "ratelimit_server.*.response_time"
    name: wait_ms
    match_metric_type: timer
    timer_type: histogram
    buckets: [2, 4]
`)
	r.charge(one, "user", "ann")
	r.charge(one, "plan", "free", "user", "ann")
	r.call()
	r.wantLines(
		`shop_hits{limit="user",shard="1"} 1`,
		`ratelimit_service_rate_limit_shop_plan_free_user_total_hits 1`,
		`wait_ms_bucket{le="2"} 0`,
		`wait_ms_bucket{le="4"} 1`,
	)
	if text := r.scrape(); strings.Contains(text, "\nx ") || strings.Contains(text, "shop_user_within") {
		t.Errorf("a dropped stat is in\n%s", text)
	}
}

func TestAnUnmappedTimerIsASummary(t *testing.T) {
	r := withMapper(t, "mappings: []")
	r.call()
	r.wantLines(`ratelimit_server_ShouldRateLimit_response_time_sum 3`)
}

func TestAnUnusableMapperFileLeavesTheDefaultNames(t *testing.T) {
	for cause, r := range map[string]*rig{
		"no such file":     newRig(t, Options{MapperFile: filepath.Join(t.TempDir(), "absent")}),
		"mapper.yaml":      withMapper(t, "mappings: {"),
		"invalid match":    withMapper(t, "mappings: [{match: 'a..b', name: x}]"),
		"increasing order": withMapper(t, "defaults: {timer_type: histogram, buckets: [2, 1]}"),
	} {
		r.charge(one, "user", "ann")
		r.wantLines(`ratelimit_service_rate_limit_total_hits{domain="shop",key1="user"} 1`)
		if !strings.Contains(r.log.String(), cause) {
			t.Errorf("the log lacks %q: %s", cause, &r.log)
		}
	}
}

func TestCountingAKnownNameAllocatesNothing(t *testing.T) {
	r := newRig(t, Options{})
	user := r.tree.Leaves()[0]
	ip := r.tree.Leaves()[1]
	address := []tree.Entry{{Key: "ip", Value: "192.0.2.1"}}
	allocations := testing.AllocsPerRun(100, func() {
		begun := r.Begin()
		r.Count(r.Leaf(user, nil), one)
		r.Count(r.Leaf(ip, address), one)
		r.End(begun)
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
