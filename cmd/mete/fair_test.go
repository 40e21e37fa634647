package main

import (
	"strconv"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const fairRules = `
lookups: {accounts: {by: key, file: accounts.csv}}
attributes: {key: {header: X-API-Key}, tenant: {lookup: accounts}}
rules:
  - name: database
    limit: 20/h
    fair: {by: [tenant]}
    overrides: [{match: {path: /reports/*}, headroom: 50%}]
`

func TestEveryDoorSharesAFairRuleAmongTenants(t *testing.T) {
	set := ok(rulefile.Read(besideAccounts(t, fairRules))).Set
	for name, open := range doors {
		t.Run(name, func(t *testing.T) {
			now := time.Now()
			engine := ok(rules.New(set, ok(mete.NewMemory(mete.WithClock(func() time.Time { return now })))))
			defer engine.Close()
			ask := open(t, engine)
			// A tenant may have in use four times what would be left, beyond the headroom.
			for _, step := range []struct {
				key, path string
				admitted  int
			}{
				{"s3cret-1", "/reports/1", 8},
				{"s3cret-1", "/v1/items", 8},
				{"s3cret-2", "/v1/items", 0}, // the same tenant
				{"s3cret-3", "/reports/1", 0},
				{"s3cret-3", "/v1/items", 3},
			} {
				v := visit{ip: "203.0.113.1", host: "api.example", path: step.path, key: step.key}
				for i := range step.admitted {
					if got := ask(v); got != "ok" {
						t.Fatalf("%v, visit %d: got %s", step, i, got)
					}
				}
				got := ask(v)
				if wait, _ := strconv.Atoi(got); wait <= 0 {
					t.Fatalf("%v: one more got %s, want a time to wait", step, got)
				}
			}
		})
	}
}
