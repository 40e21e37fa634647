package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
)

// The attributes of a call to a language model, which need no declaration. mete proxy
// fills them, and any other caller gives them. All but the model are costs, and
// dollars are in whole millionths.
const (
	AttrLLMModel        = policy.LLMModel
	AttrLLMTokens       = policy.LLMTokens
	AttrLLMInputTokens  = policy.LLMInputTokens
	AttrLLMOutputTokens = policy.LLMOutputTokens
	AttrLLMDollars      = policy.LLMDollars
)

// LLM says how mete proxy makes costs of calls to language models.
type LLM struct {
	// The first of the Prices that matches a model wins.
	Prices []Price
	// OutputEstimate is the tokens to expect of a request that names no maximum.
	// Zero means 1024.
	OutputEstimate int64
}

const defaultOutputEstimate = 1024

// A Price is what a million tokens cost, in millionths of a dollar.
type Price struct {
	// In Model, * stands for any run of characters.
	Model         string
	Input, Output int64
	// CachedInput and CacheWrite are Input if they are nil.
	CachedInput, CacheWrite *int64
}

// CountsDollars reports whether the rule's units are millionths of a dollar.
func (r *Rule) CountsDollars() bool { return r.Cost.attribute == AttrLLMDollars }

func (c compiler) llm(src *LLM) error {
	at := site{}.Field("llm")
	if src.OutputEstimate < 0 || src.OutputEstimate > mete.MaxUnits {
		return at.Field("output_estimate").Fault("output_estimate is out of range", "use a number of tokens, such as 1024")
	}
	c.LLM.OutputEstimate = cmp.Or(src.OutputEstimate, defaultOutputEstimate)
	for i := range src.Prices {
		if err := c.price(&src.Prices[i], at.Field("prices").Item(i)); err != nil {
			return err
		}
	}
	return nil
}

func (c compiler) price(src *Price, at site) error {
	p := policy.Price{
		Model:       src.Model,
		Pattern:     match.Glob(src.Model),
		Input:       src.Input,
		CachedInput: *cmp.Or(src.CachedInput, &src.Input),
		CacheWrite:  *cmp.Or(src.CacheWrite, &src.Input),
		Output:      src.Output,
	}
	amounts := []int64{p.Input, p.CachedInput, p.CacheWrite, p.Output}
	// A pattern that fits this one's text, stars and all, fits every model that it does.
	earlier := c.LLM.PriceOf(src.Model)
	switch {
	case src.Model == "":
		return at.Field("model").Fault("a price names no model", `add one, such as model: "small-*"`)
	case slices.Min(amounts) < 0 || slices.Max(amounts) > mete.MaxUnits:
		return at.Fault(fmt.Sprintf("a price of %.64q is out of range", src.Model), "use 0 or more, below $1,000,000,000")
	case earlier != nil:
		return at.Field("model").Fault(
			fmt.Sprintf("the price of %.64q is never used, since %.64q matches first", src.Model, earlier.Model),
			"move it above that one, or remove it")
	}
	c.LLM.Prices = append(c.LLM.Prices, p)
	return nil
}

// addLLMAttributes is called at the first use of one, so that other sets carry none.
func (c compiler) addLLMAttributes() {
	c.LLM.Named = true
	for _, name := range policy.LLMNames {
		c.add(policy.Attribute{Name: name, IsLLM: true})
	}
}

func (c compiler) isLLMCost(name string) bool {
	return policy.IsLLMName(name) && name != AttrLLMModel && !c.declaresLLMName()
}

// declaresLLMName reports whether the set has an attribute of its own under one of
// the built-in names. It then has none of the built-in ones.
func (c compiler) declaresLLMName() bool {
	return slices.ContainsFunc(policy.LLMNames[:], func(name string) bool {
		attr, known := c.Numbers[name]
		return known && !c.Attributes[attr].IsLLM
	})
}

// llmCosts notes what the rule counts, and holds its overrides to the same unit.
func (c compiler) llmCosts(r *policy.Rule, src *Rule, at site) error {
	r.Dollars = src.CountsDollars()
	r.HasLLMCost = c.isLLMCost(src.Cost.attribute)
	for i := range src.Overrides {
		name := src.Overrides[i].Cost.attribute
		r.HasLLMCost = r.HasLLMCost || c.isLLMCost(name)
		varies := name != "" || src.Overrides[i].Cost.header != ""
		if varies && (name == AttrLLMDollars) != r.Dollars {
			return at.Field("overrides").Item(i).Field("cost").Fault(
				"an override shares its rule's usage, so both or neither must count dollars", "write a rule of its own")
		}
	}
	return nil
}
