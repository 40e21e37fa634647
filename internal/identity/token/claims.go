package token

import (
	"encoding/json"
	"strconv"
	"strings"
)

func rowOf(claims map[string]any, paths []string) []string {
	row := make([]string, len(paths))
	for i, path := range paths {
		value, _ := claimAt(claims, path)
		row[i] = textOf(value)
	}
	return row
}

// claimAt returns the member of that name or, failing one, follows a dot into an
// object. It tries each dot, since a name such as https://app.example/org has its own.
func claimAt(object map[string]any, path string) (value any, found bool) {
	value, found = object[path]
	if found {
		return value, true
	}
	for i, char := range path {
		if char != '.' {
			continue
		}
		inner, isObject := object[path[:i]].(map[string]any)
		if !isObject {
			continue
		}
		value, found = claimAt(inner, path[i+1:])
		if found {
			return value, true
		}
	}
	return nil, false
}

// textOf spells a claim as an attribute. A list is its items with commas between,
// so a list of one is that item. Null, an object and a list that has either are absent.
func textOf(claim any) string {
	list, isList := claim.([]any)
	if !isList {
		return scalarText(claim)
	}
	items := make([]string, len(list))
	for i, item := range list {
		items[i] = scalarText(item)
		if items[i] == "" {
			return ""
		}
	}
	return strings.Join(items, ",")
}

func scalarText(claim any) string {
	switch claim := claim.(type) {
	case string:
		return claim
	case bool:
		return strconv.FormatBool(claim)
	case json.Number:
		return numberText(claim)
	}
	return ""
}

// numberText gives 1000, 1000.0 and 1e3 one spelling, and keeps every digit of a long id.
func numberText(number json.Number) string {
	const exactBelow = 1 << 53
	value, err := number.Float64()
	fitsFloat := err == nil && -exactBelow < value && value < exactBelow
	if !fitsFloat {
		return number.String()
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}
