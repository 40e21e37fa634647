package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/chart"
)

const second = time.Second

// bursts gives each algorithm the same requests, and draws a stroke for each.
func bursts() picture {
	const (
		top   = 112 // of the first row
		pitch = 46  // from row to row
		left  = 160
	)
	rows := []struct {
		limit mete.Limit
		habit string
	}{
		{mete.TokenBucket(10, time.Minute), "a burst, then a drip"},
		{mete.LeakyBucket(10, time.Minute).WithQueue(4), "evenly (queue: 4)"},
		{mete.FixedWindow(10, time.Minute), "afresh each minute"},
		{mete.SlidingLog(10, time.Minute), "frees a minute later"},
		{mete.SlidingWindow(10, time.Minute), "frees a bit after that"},
		{mete.SlidingCounter(10, time.Minute), "frees by an estimate"},
	}
	offered := slices.Concat(every(second, 48*second, 74*second), every(second, 100*second, 135*second))
	shown := span{40 * second, 160 * second}
	bottom := float64(top + pitch*len(rows) + 20)

	var c chart.Canvas
	strokes := func(class string, times []time.Duration, from, to float64) {
		for _, t := range times {
			c.Line(class, shown.at(t, from), shown.at(t, to))
		}
	}
	row := func(y float64, name, habit string, times []time.Duration) {
		c.Level("grid", y)
		c.Text("plain bold", chart.Point{Y: y - 7}, 20-left, name)
		c.Text("", chart.Point{Y: y + 9}, 20-left, habit)
		c.Text("plain bold end", chart.Point{X: 1, Y: y}, 80, strconv.Itoa(mostInAMinute(times)))
	}
	c.Text("allowed", chart.Point{Y: 54}, 20-left, "Above the line: let through.")
	c.Text("refused", chart.Point{Y: 54}, 200-left, "Below: refused.")
	c.Text("end", chart.Point{X: 1, Y: 68}, 80, "Most in")
	c.Text("end", chart.Point{X: 1, Y: 84}, 80, "any minute")
	strokes("mark", []time.Duration{time.Minute, 2 * time.Minute}, top-34, bottom)
	row(top, "Requests", "one a second", offered)
	strokes("", offered, top-18, top)
	var most []string
	for i, r := range rows {
		y := float64(top + pitch*(i+1))
		gone, refused := run(r.limit, offered)
		row(y, string(r.limit.Algorithm()), r.habit, gone)
		strokes("allowed", gone, y-18, y)
		strokes("refused", refused, y+2, y+8)
		most = append(most, fmt.Sprintf("%s %d", r.limit.Algorithm(), mostInAMinute(gone)))
	}
	shown.label(&c, 20*second, bottom+16)
	return picture{
		title: "The same two bursts under 10 per minute",
		alt: "Two bursts of requests under each algorithm at 10 per minute. " +
			"The most let through in any minute: " + strings.Join(most, ", ") + ".",
		left: left, right: 100, height: int(bottom) + 34, canvas: &c,
	}
}

// boundary counts what a burst gets through as a fixed window ends.
func boundary() picture {
	const left = 48
	offered := every(second/2, 55*second, 65*second)
	shown := span{45 * second, 75 * second}
	axis := chart.NewAxis(20, 96, 256)

	var c chart.Canvas
	c.Text("", chart.Point{Y: 54}, 20-left, "Requests admitted so far, of a burst that lasts ten seconds")
	c.Grid(axis)
	c.Box("wash", shown.at(55*second, axis.Top), shown.at(65*second, axis.Bottom), "")
	c.Line("mark", shown.at(time.Minute, axis.Top-26), shown.at(time.Minute, axis.Bottom))
	c.Text("end", shown.at(time.Minute, axis.Top-12), -8, "one window ends")
	c.Text("", shown.at(time.Minute, axis.Top-12), 8, "the next starts at zero")
	climb := func(class string, limit mete.Limit) int {
		gone, _ := run(limit, offered)
		points := []chart.Point{{Y: axis.Bottom}}
		for i, t := range gone {
			points = append(points, shown.at(t, axis.Y(float64(i+1))))
		}
		end := chart.Point{X: 1, Y: axis.Y(float64(len(gone)))}
		c.Steps(class, append(points, end))
		c.Text(class+" bold", chart.Point{X: 1, Y: end.Y + 4}, 10, fmt.Sprintf("%s: %d", limit.Algorithm(), len(gone)))
		return len(gone)
	}
	fixed := climb("refused", mete.FixedWindow(10, time.Minute))
	sliding := climb("allowed", mete.SlidingLog(10, time.Minute))
	shown.label(&c, 5*second, axis.Bottom+20)
	return picture{
		title: "At its boundary, a fixed window of 10 per minute admits twice that",
		alt: fmt.Sprintf("A ten-second burst across the end of a minute, at 10 per minute: "+
			"fixed-window admits %d, and sliding-log %d.", fixed, sliding),
		left: left, right: 140, height: 294, canvas: &c,
	}
}

// warmup sets a cold bucket's first seconds below a plain one's.
func warmup() picture {
	const left = 52
	shown := span{0, 15 * second}
	offered := every(time.Millisecond, shown.from, shown.to)

	var c chart.Canvas
	c.Text("", chart.Point{Y: 54}, 20-left, "Requests admitted in each second, to a client that asks without end")
	bars := func(top float64, name string, limit mete.Limit) (counts []int) {
		axis := chart.Axis{Max: 200, Step: 100, Top: top, Bottom: top + 100}
		c.Grid(axis)
		c.Text("plain bold end", chart.Point{X: 1, Y: top + 18}, 0, name)
		gone, _ := run(limit, offered)
		for _, t := range every(second, shown.from, shown.to) {
			n := within(gone, t, t+second)
			y := axis.Y(float64(n))
			c.Box("allowed", shown.at(t+second/10, y), shown.at(t+second*9/10, axis.Bottom), "")
			c.Text("middle", shown.at(t+second/2, y-5), 0, strconv.Itoa(n))
			counts = append(counts, n)
		}
		return counts
	}
	bucket := mete.TokenBucket(100, second)
	plain := bars(90, "100/s without warm-up", bucket)
	warmed := bars(214, "100/s with warmup: 10s", bucket.WithWarmup(10*second))
	shown.label(&c, 5*second, 334)
	return picture{
		title: "Warm-up turns the opening burst into a ramp",
		alt: fmt.Sprintf("A token bucket of 100 per second admits %d in its first second. "+
			"With a warm-up of ten seconds it admits %d, and rises to %d a second.",
			plain[0], warmed[0], warmed[10]),
		left: left, right: 32, height: 352, canvas: &c,
	}
}
