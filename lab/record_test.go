package lab

import (
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

// BenchmarkRecordInMemory sets a take under record and notify beside a plain one, for
// 10,000 tenants that are on record already.
func BenchmarkRecordInMemory(b *testing.B) {
	ctx := b.Context()
	tenants := shuffledKeys(10_000)
	for _, key := range [][]string{{"tenant"}, {"tenant", "project"}} {
		with := func(name string, rule rules.Rule) contender {
			rule.Name = "monthly"
			rule.Key = key
			rule.Limit = mete.CalendarWindow(1e12, mete.Month)
			set := rules.Set{Attributes: []rules.Attribute{{Name: "tenant"}, {Name: "project"}}, Rules: []rules.Rule{rule}}
			engine := must(rules.New(set, must(mete.NewMemory())))
			return contender{name, func(i int) bool {
				req := engine.NewRequest(rules.ViaAPI)
				defer req.Release()
				for _, attribute := range key {
					if req.Set(attribute, tenants[i]) != nil {
						return false
					}
				}
				res, err := engine.Take(ctx, req)
				return err == nil && res.Allowed()
			}}
		}
		b.Run(key[len(key)-1], func(b *testing.B) {
			plain := with("plain", rules.Rule{})
			recorded := with("recorded", rules.Rule{Record: true, Notify: []int{80, 100}})
			ns := race(b, 1, 30_000, len(tenants), true, plain, recorded)
			b.ReportMetric(ns[1]/ns[0], "x-time")
		})
	}
}
