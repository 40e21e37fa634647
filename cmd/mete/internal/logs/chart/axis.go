package chart

import (
	"strings"

	"github.com/dustin/go-humanize"
)

// An Axis places counts from 0 to Max between two heights.
type Axis struct {
	Max, Step   float64
	Top, Bottom float64
}

// NewAxis returns an axis with room for most, in at most four round, whole steps.
func NewAxis(most, top, bottom float64) Axis {
	for power := 1.0; ; power *= 10 {
		for _, step := range []float64{power, 2 * power, 5 * power} {
			for n := 1.0; n <= 4; n++ {
				if n*step >= most {
					return Axis{Max: n * step, Step: step, Top: top, Bottom: bottom}
				}
			}
		}
	}
}

// Y returns the height of a count.
func (a Axis) Y(count float64) float64 { return a.Bottom - (a.Bottom-a.Top)*count/a.Max }

// Grid draws a line at each of the axis's steps, with its count on the left.
func (c *Canvas) Grid(a Axis) {
	for count := 0.0; count <= a.Max; count += a.Step {
		c.GridLine(a.Y(count), count)
	}
}

// GridLine draws one line of a grid, with its count on the left.
func (c *Canvas) GridLine(y, count float64) {
	c.Level("grid", y)
	c.Text("end", Point{0, y + 4}, -8, Short(count))
}

// Level draws a line across the canvas.
func (c *Canvas) Level(class string, y float64) { c.Line(class, Point{0, y}, Point{1, y}) }

// Short writes a count in a few characters, such as 1.5k.
func Short(count float64) string {
	return strings.ReplaceAll(humanize.SIWithDigits(count, 1, ""), " ", "")
}
