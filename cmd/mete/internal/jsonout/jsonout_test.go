package jsonout

import (
	"strings"
	"testing"
)

func TestClientsTextIsWrittenSafelyAndInOrder(t *testing.T) {
	value := map[string]any{"d": []int(nil), "c": "\u2028", "b": "<b>", "a": "x\xff"}
	const want = `{"a":"x` + "\uFFFD" + `","b":"\u003cb\u003e","c":"\u2028","d":[]}` + "\n"
	for range 20 { // a map's order is random
		var got strings.Builder
		if err := Write(&got, value); err != nil || got.String() != want {
			t.Fatalf("got %q, %v; want %q", &got, err, want)
		}
	}
}
