package hint

import (
	"strings"
	"testing"
)

func TestChooseGuessesOnlyWhenClose(t *testing.T) {
	choices := []string{"burst", "key", "limit"}
	for word, want := range map[string]string{
		"brust":                  `did you mean "burst"?`,
		"LIMIT":                  `did you mean "limit"?`,
		"keys":                   `did you mean "key"?`,
		"by":                     "use one of: burst, key, limit",
		strings.Repeat("x", 500): "use one of: burst, key, limit",
	} {
		if got := Choose(word, choices); got != want {
			t.Errorf("Choose(%q) = %s, want %s", word, got, want)
		}
	}
}

func TestQuoteIsShortAndInert(t *testing.T) {
	want := `"\x1b` + strings.Repeat("é", 29) + `..."`
	if got := Quote("\x1b" + strings.Repeat("é", 100)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPrintable(t *testing.T) {
	if got, want := Printable("é \"a\"\x1b[2J\n\u202e\xff"), `é "a"\x1b[2J\n\u202e\xff`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
