package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
)

// A door that meters calls to language models gives tokens, and the engine makes each
// rule's cost of them. Any other caller gives the llm. attributes like its own.

// An LLMCall is what a request to a language model says before it is answered.
type LLMCall struct {
	Model string
	// Input is an estimate, in tokens.
	Input int64
	// MaxOutput is the most tokens for each of the Choices, or 0 if none is named.
	MaxOutput, Choices int64
	// NoOutput is set if the call generates no tokens, as for embeddings.
	NoOutput bool
}

// A metering is what a door has said of its request's llm costs.
type metering struct {
	free      bool
	estimated bool
	model     string
	estimate  policy.Tokens
	price     *policy.Price
}

// NamesLLM reports whether any rule names an llm. attribute.
func (r *Request) NamesLLM() bool { return r.policy.LLM.Named }

// SetLLMFree makes every llm cost 0. The model may be "".
func (r *Request) SetLLMFree(model string) {
	r.setModel(model)
	r.metering = metering{free: true}
}

// SetLLMCall has the rules with an llm cost hold an estimate, which [NoteLLMUsage]
// corrects. It returns the model's price, or nil if there is none.
func (r *Request) SetLLMCall(call LLMCall) *policy.Price {
	r.setModel(call.Model)
	r.metering = metering{
		estimated: true,
		model:     call.Model,
		estimate:  policy.Tokens{Input: call.Input, Output: call.mostOutput(r.policy.LLM.OutputEstimate)},
		price:     r.policy.LLM.PriceOf(call.Model),
	}
	return r.metering.price
}

func (c *LLMCall) mostOutput(usual int64) int64 {
	if c.NoOutput {
		return 0
	}
	each, choices := cmp.Or(max(c.MaxOutput, 0), usual), max(c.Choices, 1)
	if each > mete.MaxUnits/choices {
		return mete.MaxUnits
	}
	return each * choices
}

func (r *Request) setModel(model string) {
	if attr, named := r.policy.Numbers[policy.LLMModel]; named && model != "" {
		r.willSet(attr)
		r.put(attr, model)
	}
}

// estimateLLM returns the named cost. It is capped so that a small budget can be used
// up, though a request's maximum is far above what it is likely to use.
func (r *Request) estimateLLM(rule *policy.Rule, name string, capacity int64) (int64, error) {
	const outputShare = 10
	m := &r.metering
	if name == policy.LLMDollars && m.price == nil {
		const format = "rule %q counts dollars, and the model %.64q has no price under llm.prices"
		return 0, policy.Invalidf(format, rule.Name, m.model)
	}
	whole := m.estimate.Cost(name, m.price)
	input := policy.Tokens{Input: m.estimate.Input}.Cost(name, m.price)
	return min(whole, input+max(capacity/outputShare, 1), capacity), nil
}

// NoteLLMUsage gives the ticket's llm costs their real values, at which the [Finish]
// that follows settles them. The ticket and the price may be nil. It also counts the
// call for the metrics, so call it once.
func NoteLLMUsage(t *Ticket, price *policy.Price, used policy.Tokens) {
	countSpend(t, price, used)
	if t == nil {
		return
	}
	costs := make(map[string]int64, len(policy.LLMNames))
	for _, name := range policy.LLMNames {
		if name != policy.LLMModel {
			costs[name] = used.Cost(name, price)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.noteCosts(&Usage{Attributes: costs})
}

// MayChargeLLM reports whether an enforced rule with an llm cost could apply to the
// request, whatever its body says.
func (r *Request) MayChargeLLM(ctx context.Context) bool {
	for i := range r.policy.Rules {
		rule := &r.policy.Rules[i]
		if rule.HasLLMCost && !rule.Shadow && r.mayMatch(ctx, rule) {
			return true
		}
	}
	return false
}

// MayNeedModel reports whether an enforced rule that matches the model, or has it in
// its key, could apply to the request.
func (r *Request) MayNeedModel(ctx context.Context) bool {
	for i := range r.policy.Rules {
		rule := &r.policy.Rules[i]
		readsModel := r.testsLLM(rule.Match) || slices.ContainsFunc(rule.Key, r.policy.IsLLM)
		if readsModel && !rule.Shadow && r.mayMatch(ctx, rule) {
			return true
		}
	}
	return false
}

// CheckRequired finds, before a body is read, what no body could mend: a
// [RequiredError], or the failure of a verifier that such a rule needs.
func (r *Request) CheckRequired(ctx context.Context) error {
	if !r.policy.AnyRequires || r.isPreflight() {
		return nil
	}
	for i := range r.policy.Rules {
		rule := &r.policy.Rules[i]
		if !rule.Require || rule.Shadow || r.testsLLM(rule.Match) || !r.mayMatch(ctx, rule) {
			continue
		}
		r.ask(ctx, rule.Needs)
		if err := r.verified.failureOf(rule.Needs); err != nil {
			return err
		}
		for _, attr := range rule.Key {
			if !r.policy.IsLLM(attr) && r.lacks(attr) {
				return &RequiredError{Rule: rule.Name, Attribute: r.policy.Attributes[attr].Name}
			}
		}
	}
	return nil
}

func (r *Request) testsLLM(m match.Matcher) bool {
	for i := range m {
		if r.policy.IsLLM(m[i].Attr) {
			return true
		}
	}
	return false
}

// mayMatch reports whether any reading could fit the rule, with some model.
func (r *Request) mayMatch(ctx context.Context, rule *policy.Rule) bool {
	if len(rule.Match) == 0 {
		return true
	}
	r.readPendingHeader()
	if r.countReadings() != nil {
		return true // the take will refuse it
	}
	for i := range rule.Match {
		r.ask(ctx, r.policy.Needs(rule.Match[i].Attr))
	}
	may := false
	for n := r.readings - 1; n >= 0; n-- { // so it ends on the request's own
		r.assume(n)
		may = may || r.mayFit(rule.Match)
	}
	return may
}

func (r *Request) mayFit(m match.Matcher) bool {
	for i := range m {
		attr := m[i].Attr
		isOpen := r.policy.IsLLM(attr) || r.verified.failureOf(r.policy.Needs(attr)) != nil
		fits := r.values[attr].Present && m[i].Fits(&r.values[attr], &r.scratch)
		if !isOpen && !fits {
			return false
		}
	}
	return true
}
