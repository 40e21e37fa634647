package keytext

import (
	"slices"
	"testing"
)

func TestTheStoredFormIsFixed(t *testing.T) {
	for want, values := range map[string][]string{
		"acme":                   {"acme"},
		"acme\x1feu":             {"acme", "eu"},
		"a\x1e\x1fb\x1f\x1e\x1e": {"a\x1fb", "\x1e"},
		"\x1e":                   {""},
		"\x1f":                   {"", ""},
	} {
		if got := string(Append(nil, values)); got != want {
			t.Errorf("%q is written as %q, want %q", values, got, want)
		}
	}
}

func FuzzValuesSurviveTheRoundTrip(f *testing.F) {
	f.Add("", "")
	f.Add("acme", "eu")
	f.Add("\x1e", "\x1f\x1e")
	f.Add("a\x1f", "\xff\x00")
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, values := range [][]string{{a}, {a, b}, {b, "", a}} {
			text := string(Append(nil, values))
			if got := Split(text); text == "" || !slices.Equal(got, values) {
				t.Fatalf("%q is written as %q, and read as %q", values, text, got)
			}
		}
		if IsOwn(a) != (string(Append(nil, []string{a})) == a) {
			t.Fatalf("IsOwn(%q) is %v", a, IsOwn(a))
		}
	})
}
