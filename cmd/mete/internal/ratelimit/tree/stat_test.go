package tree

import "testing"

func TestADetailedNameTakesASharedPatternSentAsItIsForAnExactValue(t *testing.T) {
	leaf := Leaf{Domain: "shop", DetailedMetric: true, Levels: []Level{
		{Key: "file", Value: "a*", Shared: true},
		{Key: "user", ValueVaries: true},
	}}
	for value, want := range map[string]string{"ab": "shop.file_a*.user", "a*": "shop.file_a*.user_"} {
		got := leaf.StatName([]Entry{{"file", value}, {"user", ""}}, false)
		if got != want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}
