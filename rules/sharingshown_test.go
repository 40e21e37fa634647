package rules_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

func TestADecisionsLineHasItsTenantAndReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, rules.Rule{
			Name: "db", Limit: mete.TokenBucket(100, time.Second), Cost: rules.FixedCost(10),
			Fair:      rules.Fair{By: []string{"tenant"}},
			Overrides: []rules.Override{{Match: rules.Match{"plan": {"batch"}}, Headroom: 50}},
		})
		_, lines := r.logDecisions(rules.LogOptions{})
		r.admits(8, 9, "tenant=acme")
		r.take("tenant=bulk plan=batch")
		r.take("tenant=b")
		r.take("tenant=c")
		r.take("tenant=d")
		var got []string
		for _, line := range lines.fresh() {
			start, _, _ := strings.Cut(line, " retry_after=")
			got = append(got, strings.TrimPrefix(start, "decision outcome=limited via=api rule=db "))
		}
		want := []string{
			"tenant.tenant=acme cost=10 limit=100 remaining=0 reason=fairness",
			"tenant.tenant=bulk cost=10 limit=100 remaining=0 reason=headroom",
			"tenant.tenant=d cost=10 limit=100 remaining=0",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestABurstTooSmallToShareIsWarnedOf(t *testing.T) {
	bucket := mete.TokenBucket(100, time.Second)
	fair := rules.Fair{By: []string{"tenant"}}
	batch := rules.Match{"plan": {"batch"}}
	for _, c := range []struct {
		rule rules.Rule
		want string
	}{
		{rules.Rule{Fair: fair, Limit: bucket.WithBurst(19)}, "only 19 of"},
		{rules.Rule{Fair: fair, Limit: bucket, Cost: rules.FixedCost(10)}, "only 10 of"},
		{rules.Rule{Fair: fair, Limit: bucket, Overrides: []rules.Override{
			{Match: batch, Headroom: 95}, {Match: batch, Headroom: 96},
		}}, "only 5 of"},
		{rules.Rule{Fair: fair, Limit: bucket.WithBurst(20)}, ""},
		{rules.Rule{Fair: fair, Limit: mete.Concurrency(10)}, ""},
		{rules.Rule{Limit: bucket.WithBurst(1)}, ""},
	} {
		c.rule.Name = "db"
		got := rules.Set{Rules: []rules.Rule{c.rule}}.Warnings()
		warned := len(got) == 1 && strings.Contains(got[0].Problem, c.want)
		if c.want == "" && len(got) > 0 || c.want != "" && !warned {
			t.Errorf("%v: got %v, want %q", c.rule.Limit, got, c.want)
		}
	}
}
