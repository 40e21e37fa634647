package words

import "testing"

func TestShareNeverRoundsToNoneOrAll(t *testing.T) {
	for part, want := range map[int64]string{
		0:       "0.0%",
		1:       "<0.1%",
		12_345:  "12.3%",
		99_999:  ">99.9%",
		100_000: "100.0%",
	} {
		if got := Share(part, 100_000); got != want {
			t.Errorf("%d: got %s, want %s", part, got, want)
		}
	}
	if got := Share(0, 0); got != "0.0%" {
		t.Errorf("of nothing: got %s", got)
	}
}
