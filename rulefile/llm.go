package rulefile

import (
	"errors"
	"slices"

	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

var llmFields = table[rules.LLM]{
	"prices":          func(l *rules.LLM, e entry) error { return into(&l.Prices, listOf(price), e) },
	"output_estimate": func(l *rules.LLM, e entry) error { return into(&l.OutputEstimate, outputEstimate, e) },
}

var priceFields = table[rules.Price]{
	"model":        func(p *rules.Price, e entry) error { return into(&p.Model, name, e) },
	"input":        func(p *rules.Price, e entry) error { return into(&p.Input, dollars, e) },
	"output":       func(p *rules.Price, e entry) error { return into(&p.Output, dollars, e) },
	"cached_input": func(p *rules.Price, e entry) error { return into(&p.CachedInput, optionalDollars, e) },
	"cache_write":  func(p *rules.Price, e entry) error { return into(&p.CacheWrite, optionalDollars, e) },
}

var dollars = scalar(notation.ParseDollars)

func optionalDollars(e entry) (*int64, error) {
	n, err := dollars(e)
	return &n, err
}

var outputEstimate = scalar(func(s string) (int64, error) {
	n, err := notation.ParseCount(s)
	if err != nil || n == 0 {
		return 0, errors.New("not a number of tokens from 1 up; write it like 1024")
	}
	return n, nil
})

// price insists on input and output, so that no tokens are free by accident.
func price(e entry) (p rules.Price, err error) {
	if err := priceFields.decode(&p, e.value, "a price"); err != nil {
		return p, err
	}
	given, err := entries(e.value, "a price")
	for _, field := range []string{"input", "output"} {
		if !slices.ContainsFunc(given, func(f entry) bool { return f.key.Value == field }) {
			return p, errorAt(e.value, "a price has no %s; "+
				"add the dollars for a million tokens, like %[1]s: 2.50, or %[1]s: 0 if they are free", field)
		}
	}
	return p, err
}

// checkUnits holds each amount that a rule or its overrides give to the rule's unit.
func (r *ruleDraft) checkUnits() error {
	amounts := r.limit.amounts
	for i := range r.overrides {
		amounts = append(amounts, r.overrides[i].limit.amounts...)
	}
	for _, e := range amounts {
		check := scalar(func(s string) (string, error) { return s, notation.CheckUnit(s, r.CountsDollars()) })
		if _, err := check(e); err != nil {
			return err
		}
	}
	return nil
}

// setCost takes a fixed cost as an amount too, but 0, which is the same in any unit.
func (d *limitDraft) setCost(to *rules.Cost, e entry) error {
	err := into(to, cost, e)
	if units, _ := to.Fixed(); units > 0 {
		d.amounts = append(d.amounts, e)
	}
	return err
}
