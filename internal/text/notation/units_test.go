package notation

import (
	"strings"
	"testing"
)

func TestDollarsAreWholeMillionths(t *testing.T) {
	for text, want := range map[string]int64{
		"$0": 0, "$500": 500e6, "$0.50": 500_000, "$0.000001": 1, "$1.005": 1_005_000, "$999999999.999999": 1e15 - 1,
	} {
		if n, err := ParseUnits(text, true); n != want || err != nil || FormatUnits(want, true) != text {
			t.Errorf("%s is %d, %v, and is written %s", text, n, err, FormatUnits(want, true))
		}
	}
	for text, want := range map[string]int64{"$.5": 500_000, "$1,000.25": 1000_250_000, "$2.50000000": 2_500_000} {
		if n, err := ParseUnits(text, true); n != want || err != nil {
			t.Errorf("%s is %d, %v", text, n, err)
		}
	}
	for text, want := range map[string]string{
		"500": "needs its $", "$": "like $500", "$.": "like $500", "$-1": "like $500", "$1.-5": "like $500",
		"$1,50": "like $500", "$1e3": "like $500", "$0.0000001": "six decimals", "$1000000000": "too large",
	} {
		if _, err := ParseUnits(text, true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
	if _, err := ParseUnits("$5", false); err == nil || !strings.Contains(err.Error(), "remove the $") {
		t.Errorf("a stray $: %v", err)
	}
}

func FuzzParseDollars(f *testing.F) {
	for _, text := range []string{"$0.50", "1,000.000001", "$.", "$999999999.999999"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, err := ParseDollars(text)
		if err != nil {
			return
		}
		if again, err := ParseUnits(FormatUnits(n, true), true); n < 0 || n >= 1e15 || again != n || err != nil {
			t.Errorf("%q is %d, and then %d, %v", text, n, again, err)
		}
	})
}
