package rules_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/rules"
)

// The engine has a shorter way for a plain rule on a Memory. A wrapped one hides from it.
func TestALoneRuleAnswersAlikeOnMemoryAndOnAnyOtherStore(t *testing.T) {
	limit := mete.TokenBucket(5, time.Second)
	cases := map[string]rules.Rule{
		"fixed cost": {Limit: limit, Cost: rules.FixedCost(2)},
		"limit 0":    {Limit: mete.FixedWindow(0, time.Second)},
		"unlimited":  {Unlimited: true},
		"shadow":     {Limit: limit, Shadow: true},
		"postpaid":   {Limit: limit, Postpaid: true},
		"ban":        {Limit: limit, Ban: time.Second},
		"headroom":   {Limit: limit, Headroom: 40},
		"override":   {Limit: limit, Overrides: []rules.Override{{Match: rules.Match{"user": {"1"}}, Unlimited: true}}},
	}
	for _, algorithm := range mete.Algorithms() {
		if algorithm != mete.AlgConcurrency {
			cases[string(algorithm)] = rules.Rule{Limit: mete.NewLimit(algorithm, 5, time.Second)}
		}
	}
	for name, rule := range cases {
		t.Run(name, func(t *testing.T) {
			rule.Name = "api"
			rule.Key = []string{"user"}
			direct := answersOfLoneRule(t, rule, func(m *mete.Memory) mete.Store { return m })
			wrapped := answersOfLoneRule(t, rule, func(m *mete.Memory) mete.Store { return struct{ mete.Store }{m} })
			for i := range direct {
				if direct[i] != wrapped[i] {
					t.Fatalf("answer %d is\n%s\nbut through a wrapper\n%s", i, direct[i], wrapped[i])
				}
			}
		})
	}
}

// answersOfLoneRule spells out the results of seeded requests, and then the rule's counts.
func answersOfLoneRule(t *testing.T, rule rules.Rule, wrap func(*mete.Memory) mete.Store) (answers []string) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	now := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	memory, err := mete.NewMemory(mete.WithClock(func() time.Time { return now }))
	check(err)
	set := rules.Set{Attributes: []rules.Attribute{{Name: "user"}}, Rules: []rules.Rule{rule}}
	engine, err := rules.New(set, wrap(memory))
	check(err)
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		now = now.Add(time.Duration(random.IntN(200)) * time.Millisecond)
		req := engine.NewRequest(rules.ViaAPI)
		if user := random.IntN(4); user > 0 {
			check(req.Set("user", strconv.Itoa(user)))
		}
		req.Cost = random.Int64N(7)
		req.Peek = random.IntN(5) == 0
		res, err := engine.Take(t.Context(), req)
		check(err)
		headers := http.Header{}
		header.Write(headers, res)
		answer := fmt.Sprintf("%#v %v", res.Decision, []any{res.Peek, res.Err, res.Unrecorded, headers})
		for _, a := range res.Limits {
			answer += fmt.Sprintf(" %#v %v", a.Decision, []any{a.Rule, a.Limit, a.Cost, a.Key, a.Counted, a.Shadow, a.Headroom})
		}
		answers = append(answers, answer)
		req.Release()
	}
	return append(answers, fmt.Sprint(engine.Stats()))
}
