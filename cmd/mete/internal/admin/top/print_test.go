package top

import (
	"encoding/json/jsontext"
	"strings"
	"testing"
)

func TestJSONIsValidAndSafeForATerminal(t *testing.T) {
	const unprintable = "\x7f\u202e\U000e0001"
	var out strings.Builder
	err := printJSON(&out, Report{Rules: []Rule{{Rule: unprintable}}})
	if err != nil || !jsontext.Value(out.String()).IsValid() || strings.ContainsAny(out.String(), unprintable) {
		t.Errorf("got %q, %v", &out, err)
	}
}
