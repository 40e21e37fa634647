package rulefile_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const llmPrices = `
llm:
  prices:
    - {model: small-old, input: 1, output: 1}
    - {model: "small-*", input: 0.25, cached_input: 0.025, output: 2}
  output_estimate: 500
`

func llmSet(t *testing.T, text string) rules.Set {
	t.Helper()
	file, err := rulefile.Parse("f", []byte(llmPrices+text))
	if err != nil {
		t.Fatal(err)
	}
	return file.Set
}

func llmStore(t *testing.T) mete.Store {
	t.Helper()
	store, err := mete.NewMemory()
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func llmEngine(t *testing.T, text string) *core.Engine {
	t.Helper()
	engine, err := rules.New(llmSet(t, text), llmStore(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { engine.Close() })
	return (*core.Engine)(engine)
}

func wantFault(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: %v, want %q", what, err, want)
	}
}

// usedByRule makes a free call, which shows each rule's usage.
func usedByRule(t *testing.T, e *core.Engine) string {
	t.Helper()
	r := e.NewRequest(rules.ViaHTTP)
	defer r.Release()
	r.SetLLMFree("unpriced")
	res, err := e.Take(t.Context(), r)
	if err != nil || res.Ticket != nil {
		t.Fatalf("a free call: %+v, %v", res, err)
	}
	var used []int64
	for _, applied := range res.Limits {
		used = append(used, applied.Decision.Used)
	}
	return fmt.Sprint(used)
}

const fourCosts = `
rules:
  - {name: all, limit: 1000000/month, cost: llm.tokens}
  - {name: in, limit: 1000000/month, cost: llm.input_tokens}
  - {name: out, limit: 1000000/month, cost: llm.output_tokens, notify: 90%}
  - {name: spend, limit: $5/month, cost: llm.dollars, postpaid: true}
`

func TestLLMCallHoldsAnEstimateAndSettlesItsTokens(t *testing.T) {
	const estimate = "[1401 401 1000 2101]"
	for want, used := range map[string]*policy.Tokens{
		"[1011 1001 10 136]": {Input: 1001, CachedInput: 600, CacheWrite: 100, Output: 10},
		"[0 0 0 0]":          {},
		estimate:             nil,
	} {
		e := llmEngine(t, fourCosts)
		r := e.NewRequest(rules.ViaHTTP)
		price := r.SetLLMCall(core.LLMCall{Model: "small-1", Input: 401, Choices: 2})
		res, err := e.Admit(t.Context(), r)
		if err != nil || price.Model != "small-*" {
			t.Fatal(price, err)
		}
		ticket := res.Ticket
		r.Release()
		if got := usedByRule(t, e); got != estimate {
			t.Errorf("held %s, want %s", got, estimate)
		}
		if used != nil {
			core.NoteLLMUsage(ticket, price, *used)
		}
		core.Finish(t.Context(), ticket, 200, false)
		if got := usedByRule(t, e); got != want {
			t.Errorf("settled %s, want %s", got, want)
		}
	}
}

func TestLLMEstimateIsCappedForEachRule(t *testing.T) {
	e := llmEngine(t, `
rules:
  - {name: small, limit: 1000/min, cost: llm.tokens}
  - {name: wide, limit: 10/s, burst: 100000, cost: llm.tokens}
  - {name: spend, limit: $0.01/day, cost: llm.dollars}`)
	for call, want := range map[core.LLMCall]string{
		{Input: 40, MaxOutput: 5}:                     "[45 45 20]",
		{Input: 40, MaxOutput: 4096}:                  "[140 4136 1010]",
		{Input: 40, NoOutput: true}:                   "[40 40 10]",
		{Input: 50000, MaxOutput: 1}:                  "[1000 50001 10000]",
		{Input: 40, MaxOutput: 1 << 62, Choices: 128}: "[140 10040 1010]",
	} {
		r := e.NewRequest(rules.ViaHTTP)
		r.Peek = true
		call.Model = "small-1"
		r.SetLLMCall(call)
		res, err := e.Take(t.Context(), r)
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint([]int64{res.Limits[0].Cost, res.Limits[1].Cost, res.Limits[2].Cost})
		if got != want || !res.Allowed() {
			t.Errorf("%+v: %v at %s, want %s", call, res.Outcome, got, want)
		}
	}
}

func TestModelWithNoPriceIsTheClientsFault(t *testing.T) {
	e := llmEngine(t, fourCosts)
	r := e.NewRequest(rules.ViaHTTP)
	r.SetLLMCall(core.LLMCall{Model: "other", Input: 5})
	_, err := e.Take(t.Context(), r)
	wantFault(t, "take", err, `the model "other" has no price`)
	if used := usedByRule(t, e); !errors.Is(err, mete.ErrInvalid) || errors.Is(err, core.ErrCaller) || used != "[0 0 0 0]" {
		t.Errorf("%#v, and used %s", err, used)
	}
}

func TestDoorLearnsWhatItCanBeforeTheBody(t *testing.T) {
	e := llmEngine(t, `
attributes: {team: {header: X-Team}}
rules:
  - {name: a, match: {path: /v1/*}, key: [llm.model, team], require: true, limit: 5/s}
  - {name: b, match: {path: /v1/*, llm.model: "small-*"}, limit: 5/s, cost: llm.tokens}`)
	for _, c := range []struct {
		path, team       string
		charged, refused bool
	}{{"/v1/x", "a", true, false}, {"/v1/x", "", true, true}, {"/x", "", false, false}, {"/v1/..%2fx", "", true, true}} {
		hr := httptest.NewRequest(http.MethodPost, c.path, nil)
		hr.Header.Set("X-Team", c.team)
		r := e.NewRequest(rules.ViaHTTP)
		r.SetHTTP(hr)
		_, refused := errors.AsType[*rules.RequiredError](r.CheckRequired(t.Context()))
		if charged := r.MayChargeLLM(t.Context()); !r.NamesLLM() || charged != c.charged || refused != c.refused {
			t.Errorf("%+v: charged %v, refused %v", c, charged, refused)
		}
	}
	wantFault(t, "forward-auth", e.CheckDoor(rules.ViaForwardAuth), "which mete proxy fills")
	plain := llmEngine(t, "rules: [{name: a, limit: 1/s}]")
	err := cmp.Or(e.CheckDoor(rules.ViaHTTP, policy.LLMNames[:]...), plain.CheckDoor(rules.ViaHTTP, policy.LLMNames[:]...))
	if names := plain.NewRequest(rules.ViaHTTP).NamesLLM(); err != nil || names {
		t.Errorf("the proxy's door: %v; plain rules name llm: %v", err, names)
	}
}

func TestLLMFaultsNameTheFix(t *testing.T) {
	rule := func(fields string) string { return "rules: [{name: a, " + fields + "}]" }
	spend := func(fields string) string { return rule("cost: llm.dollars, limit: $1/s, " + fields) }
	prices := func(rows string) string { return "llm: {prices: [" + rows + "]}\n" + rule("limit: 1/s") }
	for text, want := range map[string]string{
		rule("limit: 500/month, cost: llm.dollars"): "needs its $",
		spend("burst: 5"):                                                             "needs its $",
		spend("overrides: [{limit: 5/s}]"):                                            "needs its $",
		spend("overrides: [{cost: 5}]"):                                               "needs its $",
		spend("overrides: [{cost: llm.tokens}]"):                                      "both or neither",
		spend("overrides: [{match: {llm.model: a}, limit: $2/s}]"):                    "add llm.model to the key",
		spend("from: {limit: llm.model}"):                                             "a client could choose",
		spend("key: [llm.tokens]"):                                                    "only a cost",
		rule("limit: $5, cost: llm.dollars"):                                          "write $5/s",
		rule("limit: $5/day, cost: llm.tokens"):                                       "remove the $",
		rule("limit: 5/s, burst: $1"):                                                 "remove the $",
		rule("limit: 5/s, cost: llm.model"):                                           "not a number",
		rule("limit: 5/s, cost: llm.cost"):                                            "use one of llm.model, llm.tokens",
		"attributes: {llm.dollars: {from: caller}}\n" + spend("key: ip"):              "built in",
		prices("{model: a, input: 1}"):                                                "has no output",
		prices("{input: 1, output: 1}"):                                               "names no model",
		prices("{model: a*, input: 1, output: 1}, {model: ab*, input: 1, output: 1}"): "never used",
	} {
		_, err := rulefile.Parse("f", []byte(text))
		wantFault(t, text, err, want)
	}
}

func TestCallersGiveDollarLimitsWithTheirSign(t *testing.T) {
	const text = `
attributes: {quota: {from: caller}, burst: {from: caller}}
rules:
  - {name: spend, match: {domain: spend}, limit: $1/min, cost: llm.dollars, from: {limit: quota, burst: burst}}
  - {name: plain, match: {domain: plain}, limit: 1/min, from: {limit: quota, burst: burst}}`
	for given, want := range map[[3]string]string{
		{"spend", "quota", "$0.50"}: "499900 left", {"spend", "quota", "$2/hour"}: "1999900 left",
		{"spend", "burst", "$3"}: "2999900 left", {"spend", "quota", "unlimited"}: " left",
		{"spend", "quota", "500"}: "needs its $", {"spend", "quota", "0.50"}: "needs its $",
		{"spend", "burst", "5"}: "needs its $", {"spend", "quota", "$0.0000001"}: "six decimals",
		{"plain", "quota", "$5"}: "remove the $", {"plain", "burst", "$5"}: "remove the $",
	} {
		e := llmEngine(t, text)
		r := e.NewRequest(rules.ViaAPI)
		if err := cmp.Or(r.Set("domain", given[0]), r.Set(given[1], given[2]), r.Set("llm.dollars", "100")); err != nil {
			t.Fatal(err)
		}
		res, err := e.Take(t.Context(), r)
		if err == nil && res.Allowed() {
			err = fmt.Errorf("%d left", res.Remaining)
		}
		wantFault(t, fmt.Sprint(given), err, want)
	}
}

func TestLookupCellsAreInTheirRulesUnit(t *testing.T) {
	for cells, want := range map[string]string{
		"$5,$0.50,7": "<nil>", "unlimited,,unlimited": "<nil>",
		"5,$1,7": "needs its $", "$5,1,7": "needs its $", "$5,$0,7": "above $0", "$5,$1,$7": "remove the $",
	} {
		path := filepath.Join(t.TempDir(), "accounts.csv")
		if err := os.WriteFile(path, []byte("id,budget,burst,rate\na,"+cells+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		engine, err := rules.New(llmSet(t, `
lookups: {l: {by: id, file: `+path+`}}
attributes: {id: {from: caller}, budget: {lookup: l}, burst: {lookup: l}, rate: {lookup: l}}
rules:
  - {name: spend, limit: $1/min, cost: llm.dollars, from: {limit: budget, burst: burst}}
  - {name: plain, limit: 1/min, from: {limit: rate}}`), llmStore(t))
		if err == nil {
			engine.Close()
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v, want %q", cells, err, want)
		}
	}
}

func TestChangeOfUnitIsRefusedForLongPeriods(t *testing.T) {
	set := func(fields string) rules.Set { return llmSet(t, "rules: [{name: a, "+fields+"}]") }
	tokens, spend := set("limit: 5/month, cost: llm.tokens"), set("limit: $5/month, cost: llm.dollars")
	wantFault(t, "to dollars", tokens.CheckChange(spend), "wrong unit")
	wantFault(t, "from dollars", spend.CheckChange(tokens), "wrong unit")
	short := set("limit: 5/min").CheckChange(set("limit: $5/min, cost: llm.dollars"))
	if err := cmp.Or(short, spend.CheckChange(set("limit: $9/month, cost: llm.dollars"))); err != nil {
		t.Error(err)
	}
}
