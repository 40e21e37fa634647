package tally

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/observe/series"
)

// spendFamilies tell what metered calls used, by one label.
type spendFamilies struct{ tokens, dollars series.Family }

var (
	ruleSpend = spendFamilies{
		tokens:  series.New("mete_llm_rule_tokens_total", "Tokens of the calls that a rule metered.", "rule", "type"),
		dollars: series.New("mete_llm_rule_dollars_total", "US dollars of the calls that a rule metered.", "rule"),
	}
	modelSpend = spendFamilies{
		tokens:  series.New("mete_llm_model_tokens_total", "Tokens of the calls at a price.", "model", "type"),
		dollars: series.New("mete_llm_model_dollars_total", "US dollars of the calls at a price.", "model"),
	}
)

// DescribeSpend sends the descriptions of metrics that a reload may bring.
func DescribeSpend(ch chan<- *prometheus.Desc) {
	for _, f := range []spendFamilies{ruleSpend, modelSpend} {
		ch <- f.tokens.Desc()
		ch <- f.dollars.Desc()
	}
}

func (c *Collector) collectSpend(ch chan<- prometheus.Metric) {
	p := (*core.Engine)(c.engine).Policy()
	for i := range p.Rules {
		if r := &p.Rules[i]; r.HasLLMCost {
			ruleSpend.collect(ch, r.Name, &r.Counts.Spend)
		}
	}
	for i := range p.LLM.Prices {
		price := &p.LLM.Prices[i]
		modelSpend.collect(ch, strings.ToValidUTF8(price.Model, "\uFFFD"), price.Spend)
	}
}

func (f spendFamilies) collect(ch chan<- prometheus.Metric, label string, s *policy.Spend) {
	ch <- f.tokens.Counter(s.UncachedInput.Load(), label, "input")
	ch <- f.tokens.Counter(s.CachedInput.Load(), label, "cached_input")
	ch <- f.tokens.Counter(s.CacheWrite.Load(), label, "cache_write")
	ch <- f.tokens.Counter(s.Output.Load(), label, "output")
	ch <- f.dollars.Millionths(s.Microdollars.Load(), label)
}
