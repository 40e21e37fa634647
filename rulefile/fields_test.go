package rulefile

import (
	"encoding/json/v2"
	"maps"
	"os"
	"slices"
	"testing"
)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// The tests in e2e/ hold the schema's values to the loader's.
func TestSchemaHasTheLoadersFields(t *testing.T) {
	type object struct {
		Properties           map[string]any    `json:"properties"`
		AdditionalProperties any               `json:"additionalProperties"`
		Definitions          map[string]object `json:"definitions"`
	}
	text, err := os.ReadFile("../docs/rules.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	var file object
	if err := json.Unmarshal(text, &file); err != nil {
		t.Fatal(err)
	}
	objects := maps.Clone(file.Definitions)
	objects["file"] = file
	for name, want := range map[string][]string{
		"file":      sortedKeys(setFields),
		"client":    sortedKeys(clientFields),
		"jwt":       sortedKeys(jwtFields),
		"llm":       sortedKeys(llmFields),
		"price":     sortedKeys(priceFields),
		"lookup":    sortedKeys(lookupFields),
		"attribute": sortedKeys(attributeFields),
		"rule":      sortedKeys(ruleFields),
		"override":  sortedKeys(overrideFields),
		"from":      sortedKeys(fromFields),
		"adaptive":  sortedKeys(adaptiveFields),
	} {
		got := sortedKeys(objects[name].Properties)
		if !slices.Equal(got, want) || objects[name].AdditionalProperties != false {
			t.Errorf("the schema's %s has %v, and must have only %v", name, got, want)
		}
	}
}
