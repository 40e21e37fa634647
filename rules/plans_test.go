package rules_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

func TestEachRuleMakesItsOwnLimitOfEveryPlanHoweverManyThereAre(t *testing.T) {
	memory, err := mete.NewMemory()
	if err != nil {
		t.Fatal(err)
	}
	from := rules.From{Limit: "plan"}
	engine, err := rules.New(rules.Set{Attributes: []rules.Attribute{{Name: "plan"}}, Rules: []rules.Rule{
		{Name: "bucket", Limit: mete.TokenBucket(1, time.Hour), From: from},
		{Name: "window", Limit: mete.FixedWindow(1, time.Hour), From: from},
	}}, memory)
	if err != nil {
		t.Fatal(err)
	}
	const plans = 3000
	for i := range int64(2 * plans) {
		count := i%plans + 1
		req := engine.NewRequest(rules.ViaAPI)
		if err := req.Set("plan", fmt.Sprint(count, "/min")); err != nil {
			t.Fatal(err)
		}
		res, err := engine.Take(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		for rule, algorithm := range []mete.Algorithm{mete.AlgTokenBucket, mete.AlgFixedWindow} {
			got := res.Limits[rule].Limit
			if got.Count() != count || got.Period() != time.Minute || got.Algorithm() != algorithm {
				t.Fatalf("%d/min under %s became %v", count, algorithm, got)
			}
		}
		req.Release()
	}
}
