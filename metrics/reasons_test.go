package metrics_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

func TestRefusalsAreCountedByReason(t *testing.T) {
	costing := func(n int64) func(*rules.Request) { return func(req *rules.Request) { req.Cost = n } }
	for _, shadow := range []bool{false, true} {
		r := newRig(t, perUser("plain", 1000), rules.Rule{
			Name: "db", Limit: mete.TokenBucket(100, 1000*time.Hour), Shadow: shadow,
			Fair:      rules.Fair{By: []string{"user"}},
			Overrides: []rules.Override{{Match: rules.Match{"user": {"batch"}}, Headroom: 50}},
		})
		r.expect(`mete_rule_refusals_total{reason="fairness",rule="db"} 0`)
		r.take("ann", costing(80))
		for range 3 {
			r.take("ann")
		}
		r.take("batch")
		r.take("batch", costing(60))
		r.take("bob", costing(30))
		r.take("bob")
		r.expect(
			`mete_rule_refusals_total{reason="fairness",rule="db"} 3`,
			`mete_rule_refusals_total{reason="headroom",rule="db"} 2`,
			`mete_rule_refusals_total{reason="full",rule="db"} 1`)
		if !shadow {
			r.expect(`mete_rule_decisions_total{outcome="limited",rule="db"} 5`)
		}
		if strings.Contains(r.scrape(), `reason="full",rule="plain"`) {
			t.Error("a plain rule has new series")
		}
	}
}

func TestHeadroomInAnOverrideBringsTheReasons(t *testing.T) {
	rule := perUser("db", 10)
	r := newRig(t, rule)
	rule.Overrides = []rules.Override{{Match: rules.Match{"user": {"batch"}}, Headroom: 50}}
	r.load(rule)
	r.expect(`mete_rule_refusals_total{reason="headroom",rule="db"} 0`)
}
