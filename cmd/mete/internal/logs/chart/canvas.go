// Package chart draws the marks of small charts as SVG. A style sheet colours
// them, by class.
package chart

import (
	"fmt"
	"html"
	"math"
	"strconv"
	"strings"
)

// A Canvas collects marks. x runs from 0 to 1 across it and y is in pixels
// from its top, so a chart takes any width and its text keeps its size.
// All text is escaped.
type Canvas struct{ svg strings.Builder }

// A Point is a place on a canvas.
type Point struct{ X, Y float64 }

// String returns the marks, to go inside an svg element.
func (c *Canvas) String() string { return c.svg.String() }

// Line draws a straight line.
func (c *Canvas) Line(class string, from, to Point) {
	c.add("line", class, "", `x1="%s" y1="%s" x2="%s" y2="%s"`,
		across(from.X), pixels(from.Y), across(to.X), pixels(to.Y))
}

// Box draws a rectangle between two opposite corners. A tip shows on hover.
func (c *Canvas) Box(class string, a, b Point, tip string) {
	if tip != "" {
		tip = "<title>" + html.EscapeString(tip) + "</title>"
	}
	c.add("rect", class, tip, `x="%s" y="%s" width="%s" height="%s"`,
		across(min(a.X, b.X)), pixels(min(a.Y, b.Y)), across(math.Abs(a.X-b.X)), pixels(math.Abs(a.Y-b.Y)))
}

// Text writes text whose baseline is at the point, moved dx pixels to the right.
func (c *Canvas) Text(class string, at Point, dx float64, text string) {
	c.add("text", class, html.EscapeString(text), `x="%s" y="%s" dx="%s"`, across(at.X), pixels(at.Y), pixels(dx))
}

// Steps draws a line that keeps each point's height until the next point.
// Its stroke needs vector-effect: non-scaling-stroke.
func (c *Canvas) Steps(class string, points []Point) {
	if len(points) == 0 {
		return
	}
	var d strings.Builder
	fmt.Fprintf(&d, "M%s %s", pixels(1000*points[0].X), pixels(points[0].Y))
	for i := 1; i < len(points); i++ {
		p := points[i]
		if p.Y != points[i-1].Y || i == len(points)-1 {
			fmt.Fprintf(&d, "H%sV%s", pixels(1000*p.X), pixels(p.Y))
		}
	}
	// A path takes no percentages, so it is stretched instead.
	c.svg.WriteString(`<svg viewBox="0 0 1000 1" height="1" preserveAspectRatio="none" overflow="visible">`)
	c.add("path", class, "", `d="%s"`, &d)
	c.svg.WriteString("</svg>\n")
}

func (c *Canvas) add(element, class, content, attributes string, values ...any) {
	attributes = fmt.Sprintf(attributes, values...)
	fmt.Fprintf(&c.svg, "<%s class=\"%s\" %s>%s</%s>\n", element, html.EscapeString(class), attributes, content,
		element)
}

func across(x float64) string { return pixels(100*x) + "%" }

// pixels rounds twice, so that processors which differ in a float's last bit agree.
func pixels(v float64) string {
	millionths := math.Round(v * 1e6)
	hundredths := math.Round(millionths / 1e4)
	return strconv.FormatFloat(hundredths/100, 'f', -1, 64)
}
