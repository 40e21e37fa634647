package rulefile_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/mete/mete/rulefile"
)

const secretHead = "attributes: {k: {header: K}}\nrules:\n- name: x\n  limit: 1/s\n  "

func TestErrorsQuoteNoSecret(t *testing.T) {
	texts := []string{"hunter2", "hunter2:"}
	for _, fields := range []string{
		"match: hunter2", "match: {k:hunter2}", "match: {k: a, hunter2}", "match: {k: *hunter2}", "k:hunter2: a",
		"match: {ip: hunter2}", "key: ip\n    - hunter2", `match: {k "hunter2"}`, "overrides: [hunter2]", "  - hunter2",
		"match: {k: a, hunter2, hunter2}", "overrides: [{match: {k: a}, hunter2, limit: 2/s}]", "ban: |\n    1h\n    hunter2",
		"match: {k: *hunter2" + strings.Repeat("x", 200) + "}", "match: {k: &hunter2 [*hunter2]}", "match: {path: /a?key=hunter2}",
	} {
		texts = append(texts, secretHead+fields)
	}
	for _, text := range texts {
		_, err := rulefile.Parse("f", []byte(text))
		if fault, ok := errors.AsType[*rulefile.Error](err); !ok || fault.File != "f" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestErrorsStillPointToTheFault(t *testing.T) {
	for fields, want := range map[string]string{
		"match: {k: a, hunter2}":  "column 17",
		"claim: sub":              `unknown field "claim" in a rule`,
		"from: {claim: sub}":      `unknown field "claim" in from`,
		"match: {tenant: a}":      `"tenant" is not declared`,
		"match: {k: []}":          `"k" is matched against`,
		"match: {path: }":         `"path" has no value`,
		"match: {ip: ['::1', b]}": "value 2 of ip is not an address",
		"ban: 1 fortnight":        `unknown unit "fortnight"`,
		"ban: 1h\n    - b":        "runs on into the next line",
		"brust: 5":                `"brust"`,
		"match: {paht: /}":        `"paht"`,
		"key: tenant":             `"tenant"`,
		"timezone: Europe/Pari":   `"Europe/Pari"`,
		"ban:":                    `"ban" has no value`,
	} {
		if _, err := rulefile.Parse("f", []byte(secretHead+fields)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", fields, err, want)
		}
	}
}

func TestAnUnknownSourceIsNamed(t *testing.T) {
	_, err := rulefile.Parse("f", []byte("attributes: {user: {claim: sub}}"))
	if err == nil || !strings.Contains(err.Error(), `unknown field "claim" in attribute "user"`) {
		t.Errorf("got %v", err)
	}
}

func TestShowOverridesWhatANameSuggests(t *testing.T) {
	file := parse(t, `attributes:
  api_key: {from: caller}
  author: {from: caller, show: true}
  email: {from: caller, show: false}
  tenant: {from: caller}
  team: {header: T}
`+inRule("limit: 1/s"))
	for i, want := range []bool{true, false, true, false, true} {
		if a := file.Set.Attributes[i]; a.Secret() != want {
			t.Errorf("%s: secret is %t", a.Name, a.Secret())
		}
	}
}
