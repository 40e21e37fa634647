package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/admin/watch"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const budgets = `
attributes: {tenant: {from: caller}, plan: {from: caller}, api_key: {from: caller}, team: {from: caller}}
llm: {prices: [{model: "small-*", input: 1, output: 2}]}
rules:
  - name: monthly
    key: [tenant]
    limit: 10/month
    record: true
    overrides: [{match: {tenant: big}, limit: 100/month}]
  - name: planned
    key: [team]
    limit: 10/month
    record: true
    overrides: [{match: {plan: pro}, limit: 1000/month}]
  - {name: secret, key: [api_key], limit: 10/month}
  - {name: brief, key: [tenant], limit: 100000/min}
`

// watched returns a fixture whose background work ends with the test.
func watched(t *testing.T, text string, redis *redisstore.Store) *fixture {
	f := newFixture(t, text, redis)
	t.Cleanup(f.watcher.Close)
	return f
}

// send decides one request, whose attributes are names and values by turns.
func (f *fixture) send(cost int64, attributes ...string) {
	r := f.node.Engine.NewRequest(rules.ViaAPI)
	defer r.Release()
	r.Cost = cost
	for pair := range slices.Chunk(attributes, 2) {
		if err := r.Set(pair[0], pair[1]); err != nil {
			f.t.Fatal(err)
		}
	}
	must(f.node.Engine.Take(f.t.Context(), r))
}

// wantKeys looks, lets the scan run, and looks again. It needs a synctest bubble.
func (f *fixture) wantKeys(path, want string) ranking {
	f.t.Helper()
	read[ranking](f, path, "")
	synctest.Wait()
	page := read[ranking](f, path, "")
	if got := listedKeys(page); got != want {
		f.t.Errorf("%s lists %q, want %q", path, got, want)
	}
	return page
}

func listedKeys(page ranking) string {
	var rows []string
	for _, k := range page.Items {
		rows = append(rows, fmt.Sprintf("%s %d/%d", k.Key[0].Value, k.Used, k.Quota+k.Granted))
	}
	return strings.Join(rows, ", ")
}

func TestPanelsAppearOnlyForWhatTheRulesHave(t *testing.T) {
	none := read[state](watched(t, "rules: [{name: a, limit: 5/s}]", nil), "state", "").Panels
	if none.Features != (watch.Features{}) || none.Prices != 0 || none.Sources != 0 {
		t.Errorf("a plain rule has %+v", none)
	}
	some := read[state](watched(t, budgets, nil), "state", "").Panels
	if want := (watch.Coverage{Rules: 3, Scanned: 1}); some.Quotas != want || some.Prices != 1 {
		t.Errorf("got %+v, want %+v", some, want)
	}
}

func TestQuotasAreRankedByEachKeysOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := watched(t, budgets, nil)
		f.send(50, "tenant", "big")
		f.send(9, "tenant", "small")
		f.send(20, "team", "red", "plan", "pro") // its record does not say that it is not at 200%
		f.wantKeys("quotas", "small 9/10, big 50/100")
		f.send(580, "team", "red", "plan", "pro")
		f.wantKeys("quotas", "small 9/10, red 600/1000, big 50/100")
		f.wantKeys("quotas?filter=PLANNED", "red 600/1000")
		f.wantKeys("quotas?offset=2&n=1", "big 50/100")

		must(f.node.Engine.Grant(t.Context(), "monthly", map[string]string{"tenant": "small"}, 90, "order"))
		must(f.node.Engine.Reset(t.Context(), "planned", map[string]string{"team": "red"}))
		time.Sleep(step)
		f.wantKeys("quotas", "big 50/100, small 9/100")

		time.Sleep(32 * 24 * time.Hour)
		f.wantKeys("quotas", "")
		if w := f.call("/dashboard/quotas?n=101", ""); w.Code != http.StatusBadRequest {
			t.Errorf("too long a page gets %d", w.Code)
		}
	})
}

func TestALongRankingKeepsTheNearestAndSaysThatItIsCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := watched(t, budgets, nil)
		for i := range 5 * watch.Kept {
			f.send(int64(1+i%8), "tenant", fmt.Sprint("t", i))
		}
		f.send(10, "tenant", "nearest")
		page := f.wantKeys("quotas?n=1", "nearest 10/10")
		if page.Cut != watch.Kept || page.Total >= 2*watch.Kept || page.Scan.Records != 5*watch.Kept+1 {
			t.Errorf("got %+v", page)
		}
	})
}

func TestNothingIsWatchedWhileNobodyLooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := watched(t, budgets, nil)
		view, _ := f.watcher.Look()
		time.Sleep(time.Minute)
		before := view.Scan.Progress()
		f.send(5, "team", "red")
		f.send(5, "tenant", "acme")
		read[state](f, "state", "")
		time.Sleep(time.Minute)
		if view.Scan.Progress() != before {
			t.Errorf("the scan went on: %+v", view.Scan.Progress())
		}
		if page := f.wantKeys("quotas", "acme 5/10"); !page.Since.Equal(time.Now()) {
			t.Errorf("it claims to have watched since %v", page.Since)
		}
	})
}

func TestRankingsHideSecretsEvenFromASearch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := watched(t, budgets, nil)
		f.wantKeys("quotas", "")
		f.send(5, "api_key", "hunter2")
		f.send(1, "team", "red")
		f.wantKeys("quotas?filter=hunter2", "")
		if got := listedKeys(read[ranking](f, "quotas", "")); !strings.HasPrefix(got, "digest:") {
			t.Errorf("got %q", got)
		}

		hidden := strings.Replace(budgets, "team: {from: caller}", "team: {from: caller, show: false}", 1)
		hidden = strings.Replace(hidden, "record: true\n    overrides: [{match: {plan", "overrides: [{match: {plan", 1)
		if err := f.node.Engine.SetRules(must(rulefile.Parse("rules.yaml", []byte(hidden))).Set); err != nil {
			t.Fatal(err)
		}
		f.wantKeys("quotas", "")
	})
}

func TestQuotasAndSpendAreTheFleetsOnRedis(t *testing.T) {
	const text = `
attributes: {tenant: {from: caller}}
llm: {prices: [{model: "small-*", input: 1, output: 2}]}
rules: [{name: spend, key: [tenant], limit: $10/month, cost: llm.dollars, record: true}]`
	server := redistest.Start(t)
	node := func() *fixture {
		store := must(redisstore.Open("redis://"+server.Addr, redisstore.WithTimeout(10*time.Second)))
		t.Cleanup(func() { _ = store.Close() })
		return watched(t, text, store)
	}
	here, there := node(), node()
	await := func(path, want string) {
		redistest.Await(t, want, func() bool { return listedKeys(read[ranking](here, path, "")) == want })
	}
	there.send(1, "tenant", "a", "llm.dollars", "1500000")
	there.send(1, "tenant", "b", "llm.dollars", "4000000")
	await("spend/keys", "b 4000000/10000000, a 1500000/10000000")
	redistest.Await(t, "the rule's total", func() bool {
		total := read[paging.List[spending]](here, "spend/rules", "").Items[0]
		return total.Recorded && total.Used == 5_500_000 && total.Keys == 2
	})
	there.send(1, "tenant", "a", "llm.dollars", "7000000")
	await("quotas", "a 8500000/10000000, b 4000000/10000000")

	server.Kill()
	redistest.Await(t, "the outage to show beside the last figures", func() bool {
		page := read[ranking](here, "quotas", "")
		return page.Error != "" && page.Total == 2
	})
}

const fairRules = `
attributes: {tenant: {from: caller}, weight: {from: caller}}
rules: [{name: pool, limit: 100/h, fair: {by: [tenant], weight: weight}}]`

func TestTenantsHaveTheirPartOfWhatWasAdmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := watched(t, fairRules, nil)
		listed := func(query string) (rows []string) {
			for _, s := range read[tenantShares](f, "tenants"+query, "").Items {
				rows = append(rows, fmt.Sprint(s.Tenant[0].Value, " ", s.Weight, s.Admitted, s.Of, s.Refused))
			}
			return rows
		}
		listed("")
		f.take(100, "tenant", "noisy")
		f.send(5, "tenant", "quiet", "weight", "3")
		if got, want := listed(""), []string{"noisy 1 80 85 20", "quiet 3 5 85 0"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := listed("?filter=qui"); len(got) != 1 {
			t.Errorf("a search finds %q", got)
		}
		for range 2 * time.Minute / step {
			time.Sleep(step)
			listed("")
		}
		if got := listed(""); len(got) != 0 {
			t.Errorf("two minutes later there is still %q", got)
		}
	})
}

func TestABusyTenantIsFoundInAFloodOfOthers(t *testing.T) {
	f := watched(t, strings.Replace(fairRules, "100/h", "1000000/h", 1), nil)
	read[tenantShares](f, "tenants", "")
	for i := range 10 * watch.Kept {
		f.send(1, "tenant", fmt.Sprint("t", i))
	}
	f.take(2000, "tenant", "late")
	page := read[tenantShares](f, "tenants", "")
	first := page.Items[0]
	if first.Tenant[0].Value != "late" || first.Of != 12_000 || page.Cut == 0 || page.Total >= 2*watch.Kept {
		t.Errorf("got %+v of %d, cut to %d", first, page.Total, page.Cut)
	}
}

func TestAFailingLookupIsToldOfWithoutItsValues(t *testing.T) {
	var down atomic.Bool
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = w.Write([]byte(`{"tenant": "acme"}`))
	}))
	defer service.Close()
	f := watched(t, `
lookups: {accounts: {by: api_key, url: "`+service.URL+`"}}
attributes: {api_key: {from: caller}, tenant: {lookup: accounts}}
rules: [{name: api, key: [tenant], limit: 5/s}]`, nil)
	defer f.node.Engine.Close()
	redistest.Await(t, "a hit", func() bool {
		f.send(1, "api_key", "hunter1")
		s := read[paging.List[identitySource]](f, "sources", "").Items[0]
		return s.Kind == "url" && s.Rows == 1 && s.Hits > 0 && !s.Checked.IsZero() && s.Error == ""
	})
	down.Store(true)
	f.send(1, "api_key", "hunter2")
	failing := read[state](f, "state", "").Panels.Failing
	if len(failing) != 1 || failing[0].Errors == 0 || strings.Contains(failing[0].Error, "hunter") {
		t.Errorf("got %+v", failing)
	}
}
