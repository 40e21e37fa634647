package rules_test

import (
	"fmt"
	"testing"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func TestRulesThatNeedSomethingUnknownAreLeftOut(t *testing.T) {
	for _, c := range []struct {
		rule, needs string
		applied     int
	}{
		{"key: k, limit: 1/s", "k", 0},
		{"match: {k: a}, limit: 1/s", "k", 0},
		{"match: {k: a, path: /other}, limit: 1/s", "", 0},
		{"cost: c, limit: 1/s", "c", 0},
		{"key: ip, from: {limit: c}, limit: 1/s", "c", 0},
		{"key: ip, limit: 1/s, overrides: [{match: {k: a}, limit: unlimited}]", "k", 0},
		{"key: ip, limit: 1/s, overrides: [{match: {k: a, path: /other}, limit: unlimited}]", "", 1},
		{"key: ip, limit: 1/s, overrides: [{match: {k: a}, limit: unlimited, until: 2001-01-01T00:00:00Z}]", "", 1},
		{"cost: c, limit: 1/s, overrides: [{match: {path: /}, cost: 1}, {match: {k: a}, cost: 2}]", "", 1},
		{"key: k, limit: 1/s, overrides: [{match: {path: /}, limit: unlimited}]", "", 0},
		{"algorithm: concurrency, limit: 1", core.UnknownDuration, 0},
		{"count_status: 401, limit: 1/s", core.UnknownStatus, 0},
	} {
		file, err := rulefile.Parse("f", fmt.Appendf(nil, "attributes: {k: {header: K}, c: {from: caller}}\nrules: [{name: r, %s}]", c.rule))
		if err != nil {
			t.Fatal(err)
		}
		store, _ := mete.NewMemory()
		engine, err := rules.New(file.Set, store)
		if err != nil {
			t.Fatal(err)
		}
		r := engine.NewRequest(rules.ViaHTTP)
		(*core.Request)(r).Offer(rules.AttrIP, "192.0.2.1")
		(*core.Request)(r).Offer(rules.AttrPath, "/")
		for _, name := range []string{"k", "c", core.UnknownDuration, core.UnknownStatus} {
			(*core.Request)(r).SetUnknown(name)
		}
		result, err := engine.Take(t.Context(), r)
		if err != nil {
			t.Fatalf("%s: %v", c.rule, err)
		}
		needs := ""
		for _, gap := range (*core.Request)(r).Gaps() {
			needs += gap.Needs
		}
		if needs != c.needs || len(result.Limits) != c.applied {
			t.Errorf("%s: needs %q and %d applied, want %q and %d", c.rule, needs, len(result.Limits), c.needs, c.applied)
		}
	}
}
