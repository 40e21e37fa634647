package folder

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// The booleans of YAML 1.1, which envoyproxy/ratelimit reads.
var (
	yeses = strings.Fields("y Y yes Yes YES true True TRUE on On ON")
	noes  = strings.Fields("n N no No NO false False FALSE off Off OFF")
)

// scalar gives a node's value as nil, a bool, an int64, a float64 or a string.
// It gives a list or a map back as it is.
func scalar(n *yaml.Node) any {
	if n.Kind != yaml.ScalarNode {
		return n
	}
	mayBeBoolean := n.Style == 0 || n.Tag == "!!bool" // neither quoted nor tagged otherwise
	switch {
	case mayBeBoolean && slices.Contains(yeses, n.Value):
		return true
	case mayBeBoolean && slices.Contains(noes, n.Value):
		return false
	}
	switch n.ShortTag() {
	case "!!null":
		return nil
	case "!!int", "!!float":
		return number(n)
	case "!!binary":
		return decoded[string](n)
	}
	return n.Value
}

func number(n *yaml.Node) any {
	whole, err := strconv.ParseInt(strings.ReplaceAll(n.Value, "_", ""), 0, 64)
	if err != nil {
		return decoded[float64](n)
	}
	return whole
}

// decoded gives a node's value as a T, or its text if it is not what its tag says.
func decoded[T any](n *yaml.Node) any {
	var value T
	if err := n.Decode(&value); err != nil {
		return n.Value
	}
	return value
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
