package rulestore_test

import (
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/internal/node/rulestore"
	"github.com/mete/mete/rules"
)

func TestADiffConfirmsNoGuessAtACallersSecret(t *testing.T) {
	set := rules.Set{
		Attributes: []rules.Attribute{{Name: "api_key"}, {Name: "tenant"}},
		Rules:      []rules.Rule{{Match: rules.Match{"api_key": {"s3cret"}, "tenant": {"acme"}}}},
	}
	diff := func() string {
		return rulestore.Diff("old", "", "new", "match: {api_key: s3cret, tenant: acme}\n", set)
	}
	first, second := diff(), diff()
	if strings.Contains(first, "s3cret") || !strings.Contains(first, "acme") || first == second {
		t.Errorf("want only the key hidden, and in another way each time:\n%s%s", first, second)
	}
}
