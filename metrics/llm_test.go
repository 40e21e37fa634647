package metrics_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rules"
)

// call meters one call, as the proxy does.
func (r rig) call(model string, used policy.Tokens) {
	req := r.engine.NewRequest(rules.ViaHTTP)
	defer req.Release()
	price := (*core.Request)(req).SetLLMCall(core.LLMCall{Model: model, Input: 7})
	result := must(r.engine.Take(r.Context(), req))
	ticket := result.Ticket
	core.NoteLLMUsage(ticket, price, used)
	core.Finish(r.Context(), ticket, 200, false)
}

func TestSpendIsCountedByRuleAndByPrice(t *testing.T) {
	r := newRig(t, perUser("plain", 1))
	limit := mete.FixedWindow(1e9, time.Hour)
	small := rules.Match{rules.AttrLLMModel: {"small-*"}}
	metered := set(perUser("plain", 1),
		rules.Rule{Name: "tokens", Limit: limit, Cost: rules.CostFrom(rules.AttrLLMTokens), CountStatus: []int{200}, Ban: time.Hour},
		rules.Rule{Name: "spend", Limit: limit, Cost: rules.CostFrom(rules.AttrLLMDollars), Match: small})
	metered.LLM.Prices = []rules.Price{{Model: "small-*", Input: 1e6, CachedInput: new(int64(1e5)), Output: 2e6}}
	reload := func() {
		if err := r.engine.SetRules(metered); err != nil {
			t.Fatal(err)
		}
	}
	reload()
	seriesAtFirst := strings.Count(r.scrape(), "\n")

	for i := range 100 {
		r.call("small-"+strconv.Itoa(i), policy.Tokens{Input: 1000, CachedInput: 300, CacheWrite: 200, Output: 50})
		r.call("unpriced-"+strconv.Itoa(i), policy.Tokens{Input: 1, Output: 1})
	}
	reload()

	got := r.scrape()
	for _, want := range []string{
		`mete_llm_model_tokens_total{model="small-*",type="input"} 50000`,
		`mete_llm_model_tokens_total{model="small-*",type="cached_input"} 30000`,
		`mete_llm_model_tokens_total{model="small-*",type="cache_write"} 20000`,
		`mete_llm_model_tokens_total{model="small-*",type="output"} 5000`,
		`mete_llm_model_dollars_total{model="small-*"} 0.083`,
		`mete_llm_rule_tokens_total{rule="spend",type="output"} 5000`,
		`mete_llm_rule_tokens_total{rule="tokens",type="output"} 5100`,
		`mete_llm_rule_dollars_total{rule="spend"} 0.083`,
		`mete_llm_rule_dollars_total{rule="tokens"} 0.083`,
	} {
		if !strings.Contains(got, want+"\n") {
			t.Errorf("no %s in\n%s", want, got)
		}
	}
	if strings.Count(got, "\n") != seriesAtFirst || strings.Contains(got, `mete_llm_rule_dollars_total{rule="plain"}`) {
		t.Errorf("there are series that no llm rule or price has:\n%s", got)
	}
}
