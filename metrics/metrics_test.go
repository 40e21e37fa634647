package metrics_test

import (
	"errors"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/alloctest"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/tally"
	"github.com/mete/mete/metrics"
	"github.com/mete/mete/rules"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type rig struct {
	*testing.T
	*metrics.Collector
	engine *rules.Engine
}

func set(list ...rules.Rule) rules.Set {
	return rules.Set{Attributes: []rules.Attribute{{Name: "user"}, {Name: "quota"}}, Rules: list}
}

func perUser(name string, n int64) rules.Rule {
	return rules.Rule{Name: name, Key: []string{"user"}, Limit: mete.TokenBucket(n, 1000*time.Hour)}
}

func newRig(t *testing.T, list ...rules.Rule) rig {
	const budget = 1 << 20
	memory := must(mete.NewMemory(mete.WithMaxMemory(budget)))
	engine := must(rules.New(set(list...), memory))
	return rig{t, metrics.New(engine, metrics.WithMemory(memory)), engine}
}

func (r rig) take(user string, change ...func(*rules.Request)) {
	req := r.engine.NewRequest(rules.ViaAPI)
	defer req.Release()
	if err := req.Set("user", user); err != nil {
		r.Error(err)
	}
	for _, f := range change {
		f(req)
	}
	must(r.engine.Take(r.Context(), req))
}

func (r rig) load(list ...rules.Rule) {
	if err := r.engine.SetRules(set(list...)); err != nil {
		r.Error(err)
	}
}

func (r rig) totals() tally.Totals { return (*tally.Collector)(r.Collector).Totals() }

func (r rig) scrape() string {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r.Collector)
	var text strings.Builder
	for _, family := range must(registry.Gather()) {
		must(expfmt.MetricFamilyToText(&text, family))
	}
	return text.String()
}

func (r rig) expect(lines ...string) {
	r.Helper()
	scrape := r.scrape()
	for _, line := range lines {
		if !strings.Contains(scrape, "\n"+line+"\n") {
			r.Errorf("no %s in\n%s", line, scrape)
		}
	}
}

func TestEachVerdictIsCountedOnce(t *testing.T) {
	trial := perUser("trial", 1)
	trial.Shadow = true
	r := newRig(t, perUser("tight", 2), perUser("loose", 10), trial)
	for range 3 {
		r.take("ann")
		r.take("ann", func(req *rules.Request) { req.Peek = true })
	}
	r.take("bob", func(req *rules.Request) { req.Cost = 3 })
	want := tally.Totals{
		ShadowRefused: 3,
		Requests:      tally.Outcomes{Allowed: 2, Limited: 1, Never: 1},
		Rules: []tally.RuleTotals{
			{Rule: "tight", Allowed: 2, Limited: 1, Never: 1},
			{Rule: "loose", Allowed: 2},
			{Rule: "trial", Allowed: 1, ShadowRefused: 3},
		},
	}
	if got := r.totals(); !reflect.DeepEqual(got, want) || got.Requests.Refused() != 2 {
		t.Errorf("got %+v, want %+v", got, want)
	}
	r.expect(`mete_requests_total{outcome="allowed",via="api"} 2`, `mete_requests_total{outcome="allowed",via="envoy"} 0`,
		`mete_decision_duration_seconds_count 4`, `mete_rule_decisions_total{outcome="overruled",rule="loose"} 2`,
		`mete_rule_decisions_total{outcome="limited",rule="trial"} 0`, `mete_rule_shadow_refusals_total{rule="trial"} 3`,
		`mete_rule_budget_used_ratio_bucket{rule="tight",le="0.1"} 1`, `mete_rule_budget_used_ratio_bucket{rule="tight",le="0.5"} 2`,
		`mete_rule_budget_used_ratio_bucket{rule="tight",le="0.99"} 2`, `mete_rule_budget_used_ratio_count{rule="tight"} 4`,
		`mete_rule_budget_used_ratio_sum{rule="loose"} 0.5`)
}

func TestAShadowWithNoRoomRefusesNothing(t *testing.T) {
	trial := perUser("trial", 1)
	trial.Shadow = true
	r := newRig(t, trial)
	for i := range 30_000 {
		r.take(strconv.Itoa(i))
	}
	got, undecided := r.totals().Rules[0], r.engine.Stats()[0].Undecided
	if undecided == 0 || got.Allowed+undecided != 30_000 || got.ShadowRefused+got.Refused() != 0 {
		t.Errorf("got %+v, and %d undecided", got, undecided)
	}
}

func TestTheShareUsedIsOfTheBurst(t *testing.T) {
	burst := perUser("burst", 1)
	burst.Limit = burst.Limit.WithBurst(4)
	r := newRig(t, burst)
	r.take("ann")
	r.load(burst, perUser("closed", 0))
	r.take("ann")
	r.expect(`mete_rule_budget_used_ratio_sum{rule="burst"} 0.5`, `mete_rule_budget_used_ratio_sum{rule="closed"} 1`)
}

func TestSeriesFollowTheRules(t *testing.T) {
	r := newRig(t, perUser("stays", 9), perUser("goes", 9))
	r.take("ann")
	r.load(perUser(`"comes"`, 9), perUser("stays", 5))
	r.expect(`mete_rule_decisions_total{outcome="allowed",rule="\"comes\""} 0`)
	r.take("ann")
	r.expect(`mete_rule_decisions_total{outcome="allowed",rule="stays"} 2`)
	if strings.Contains(r.scrape(), `"goes"`) {
		t.Error("a rule's series outlasted it")
	}
}

func TestNoCountIsLostToReloads(t *testing.T) {
	stays := perUser("stays", 1e6)
	r := newRig(t, stays)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 2000 {
				r.take("ann")
			}
		})
	}
	for i := range 200 {
		r.load(perUser(strconv.Itoa(i), 1e6), stays)
		r.load(stays, perUser(strconv.Itoa(i), 1e6))
		r.totals()
	}
	callers.Wait()
	if got := r.totals().Rules; len(got) != 2 || got[0].Allowed != 8000 {
		t.Errorf("got %+v", got)
	}
}

func TestNoRequestAddsASeries(t *testing.T) {
	given := perUser("given", 5)
	given.From.Limit = "quota"
	r := newRig(t, given, rules.Rule{Name: "domains", Key: []string{rules.AttrDomain}, Limit: mete.TokenBucket(1, time.Hour)})
	before := testutil.CollectAndCount(r.Collector)
	for i := range 100_000 {
		text, g := strconv.Itoa(i), (*core.Engine)(r.engine).NewGroup(rules.ViaEnvoy)
		part := g.Add()
		if err := errors.Join(part.Set("user", text), part.Set("quota", text), part.Set(rules.AttrDomain, text)); err != nil {
			t.Fatal(err)
		}
		(*core.Engine)(r.engine).TakeGroup(t.Context(), g)
		g.Release()
	}
	must(r.engine.Take(t.Context(), r.engine.NewRequest("home-made")))
	r.expect(`mete_requests_total{outcome="allowed",via="other"} 1`, `mete_decision_duration_seconds_count 100001`)
	if after := testutil.CollectAndCount(r.Collector); after != before {
		t.Errorf("%d series became %d", before, after)
	}
	// The keys outgrew the memory, which the alerts must be able to see.
	used := regexp.MustCompile(`\nmete_memory_bytes (\S+)`).FindStringSubmatch(r.scrape())[1]
	if r.totals().Degraded == 0 || must(strconv.ParseFloat(used, 64)) < 0.8*(1<<20) {
		t.Errorf("with %s bytes used: %+v", used, r.totals())
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	r := newRig(t, perUser("a", 50), perUser("b", 1000))
	req := r.engine.NewRequest(rules.ViaAPI)
	if err := req.Set("user", "ann"); err != nil {
		t.Fatal(err)
	}
	if n := alloctest.Least(func() { must(r.engine.Take(t.Context(), req)) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
