package chart

import (
	"strings"
	"testing"
)

func TestAxisEndsOnARoundCount(t *testing.T) {
	for most, want := range map[float64]float64{0: 1, 1: 1, 3: 3, 5: 6, 9: 10, 20: 20, 136: 150, 2001: 3000} {
		if a := NewAxis(most, 10, 110); a.Max != want || a.Y(0) != 110 || a.Y(want) != 10 {
			t.Errorf("%v: got %+v, want a top of %v", most, a, want)
		}
	}
}

func TestShort(t *testing.T) {
	for count, want := range map[float64]string{
		0:    "0",
		150:  "150",
		1000: "1k",
		1500: "1.5k",
		1e6:  "1M",
		2e7:  "20M",
		1e9:  "1G",
		1e15: "1P",
	} {
		if got := Short(count); got != want {
			t.Errorf("%v: got %s, want %s", count, got, want)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	const markup = `"><b>`
	var c Canvas
	c.Text(markup, Point{}, 0, markup)
	c.Box("", Point{}, Point{1, 1}, markup)
	if got := c.String(); strings.Count(got, "&#34;&gt;&lt;b&gt;") != 3 {
		t.Error(got)
	}
}
