package main

import (
	"fmt"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/chart"
)

// every returns times at a steady pace, up to but not at the end.
func every(gap, from, to time.Duration) (times []time.Duration) {
	for t := from; t < to; t += gap {
		times = append(times, t)
	}
	return times
}

// run offers requests to a new limiter, on a clock that starts on the minute.
// It returns when the admitted ones go, after any delay, and when the rest came.
func run(limit mete.Limit, offered []time.Duration) (gone, refused []time.Duration) {
	start := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	var now time.Duration
	limiter := must(mete.New(limit, mete.WithClock(func() time.Time { return start.Add(now) })))
	for _, now = range offered {
		d := must(limiter.Take(1))
		if d.Allowed() {
			gone = append(gone, now+d.Delay)
		} else {
			refused = append(refused, now)
		}
	}
	return gone, refused
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// within counts the times from one up to but not at another.
func within(times []time.Duration, from, to time.Duration) (n int) {
	for _, t := range times {
		if from <= t && t < to {
			n++
		}
	}
	return n
}

func mostInAMinute(times []time.Duration) (most int) {
	for _, t := range times {
		most = max(most, within(times, t, t+time.Minute))
	}
	return most
}

// A span is the time that a canvas's width stands for.
type span struct{ from, to time.Duration }

func (s span) at(t time.Duration, y float64) chart.Point {
	return chart.Point{X: float64(t-s.from) / float64(s.to-s.from), Y: y}
}

func (s span) label(c *chart.Canvas, gap time.Duration, y float64) {
	for _, t := range every(gap, s.from, s.to+1) {
		c.Text("middle", s.at(t, y), 0, fmt.Sprintf("%d:%02d", t/time.Minute, t%time.Minute/time.Second))
	}
}
