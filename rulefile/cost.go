package rulefile

import (
	"go.yaml.in/yaml/v4"

	"github.com/mete/mete/rules"
)

var costFields = table[string]{
	"response_header": func(header *string, e entry) error { return into(header, name, e) },
}

// cost reads a number, an attribute's name, or {response_header: X-Cost}.
func cost(e entry) (rules.Cost, error) {
	if e.value.Kind != yaml.MappingNode {
		return plainCost(e)
	}
	header, err := costFields.read(e)
	return rules.CostFromResponse(header), err
}
