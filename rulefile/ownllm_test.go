package rulefile

import (
	"strings"
	"testing"
)

func TestASetMayDeclareItsOwnLLMAttributes(t *testing.T) {
	const own = "attributes: {llm.tokens: {header: X-Tokens}}\n"
	if _, err := Parse("rules.yaml", []byte(own+"rules: [{name: r, key: [llm.tokens], limit: 9/s}]")); err != nil {
		t.Error(err)
	}
	_, err := Parse("rules.yaml", []byte(own+"rules: [{name: r, key: [llm.model], limit: 9/s}]"))
	if err == nil || !strings.Contains(err.Error(), "declare it too") {
		t.Errorf("mixing them with the built-in ones gives %v", err)
	}
}
