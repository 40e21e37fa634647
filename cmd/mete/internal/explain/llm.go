package explain

import (
	"bufio"
	"fmt"
	"io"

	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/rules"
)

var llmCosts = map[string]string{
	rules.AttrLLMTokens:       "a call's tokens, input and output; the figures below are tokens",
	rules.AttrLLMInputTokens:  "a call's input tokens, cached or not; the figures below are tokens",
	rules.AttrLLMOutputTokens: "a call's output tokens, reasoning included; the figures below are tokens",
	rules.AttrLLMDollars:      "a call's tokens at its model's price; mete proxy turns away a model that has none",
}

// WritePrices says what each model of a valid set costs.
func WritePrices(w io.Writer, set rules.Set) error {
	if len(set.LLM.Prices) == 0 {
		return nil
	}
	out := bufio.NewWriter(w)
	fmt.Fprint(out, "\nPrices for a million tokens; the first that matches wins:\n")
	for _, p := range set.LLM.Prices {
		text := "input " + words.Amount(p.Input, true)
		if p.CachedInput != nil {
			text += ", cached input " + words.Amount(*p.CachedInput, true)
		}
		if p.CacheWrite != nil {
			text += ", cache writes " + words.Amount(*p.CacheWrite, true)
		}
		fmt.Fprintf(out, "  %-11s %s, output %s\n", show(p.Model), text, words.Amount(p.Output, true))
	}
	return out.Flush()
}
