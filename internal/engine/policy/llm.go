package policy

import (
	"math/bits"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/match"
)

// The attributes of a call to a language model.
const (
	LLMModel        = "llm.model"
	LLMTokens       = "llm.tokens"
	LLMInputTokens  = "llm.input_tokens"
	LLMOutputTokens = "llm.output_tokens"
	LLMDollars      = "llm.dollars"
)

// LLMNames lists them. A policy has all of them if it names any, and else none.
var LLMNames = [...]string{LLMModel, LLMTokens, LLMInputTokens, LLMOutputTokens, LLMDollars}

// IsLLMName reports whether the name is one of [LLMNames].
func IsLLMName(name string) bool { return slices.Contains(LLMNames[:], name) }

// LLM says what calls to language models cost.
type LLM struct {
	// Named is whether the policy has the attributes of [LLMNames].
	Named          bool
	Prices         []Price
	OutputEstimate int64
}

// PriceOf returns the first price that matches the model, or nil.
func (l *LLM) PriceOf(model string) *Price {
	value := match.Value{Text: model, Present: true}
	for i := range l.Prices {
		if l.Prices[i].Pattern.Fits(&value) {
			return &l.Prices[i]
		}
	}
	return nil
}

// A Price is in millionths of a dollar for a million tokens.
type Price struct {
	// Model is Pattern as it was written.
	Model                                  string
	Pattern                                match.Pattern
	Input, CachedInput, CacheWrite, Output int64
	// Spend is set by [Policy.Succeed].
	Spend *Spend
}

// Tokens are what a call used. Input includes CachedInput and CacheWrite.
type Tokens struct{ Input, CachedInput, CacheWrite, Output int64 }

// inRange makes sense of an upstream's figures, whatever they are.
func (t Tokens) inRange() Tokens {
	units := func(n int64) int64 { return min(max(n, 0), mete.MaxUnits) }
	t = Tokens{units(t.Input), units(t.CachedInput), units(t.CacheWrite), units(t.Output)}
	t.Input = units(max(t.Input, t.CachedInput+t.CacheWrite))
	return t
}

func (t Tokens) uncachedInput() int64 { return max(t.Input-t.CachedInput-t.CacheWrite, 0) }

// Total returns the input and the output together.
func (t Tokens) Total() int64 {
	t = t.inRange()
	return min(t.Input+t.Output, mete.MaxUnits)
}

// Cost returns the value of the named cost. The price may be nil.
func (t Tokens) Cost(name string, price *Price) int64 {
	switch name {
	case LLMInputTokens:
		return t.inRange().Input
	case LLMOutputTokens:
		return t.inRange().Output
	case LLMDollars:
		return price.Dollars(t)
	}
	return t.Total()
}

// Dollars returns what the tokens cost in millionths of a dollar, rounded up once.
// It saturates at [mete.MaxUnits]. With no price it is 0.
func (p *Price) Dollars(t Tokens) int64 {
	const million = 1_000_000
	if p == nil {
		return 0
	}
	t = t.inRange()
	high, low := uint64(0), uint64(million-1) // a 128-bit sum, which starts so as to round up
	add := func(tokens, price int64) {
		productHigh, productLow := bits.Mul64(uint64(tokens), uint64(price))
		var carry uint64
		low, carry = bits.Add64(low, productLow, 0)
		high += productHigh + carry
	}
	add(t.uncachedInput(), p.Input)
	add(t.CachedInput, p.CachedInput)
	add(t.CacheWrite, p.CacheWrite)
	add(t.Output, p.Output)
	if high >= million {
		return mete.MaxUnits
	}
	millionths, _ := bits.Div64(high, low, million)
	return int64(min(millionths, mete.MaxUnits))
}

// IsLLM reports whether the attribute is one of [LLMNames], or is looked up by one.
// It may be [NoAttr].
func (p *Policy) IsLLM(attr int) bool { return attr != NoAttr && p.Attributes[p.Root(attr)].IsLLM }
