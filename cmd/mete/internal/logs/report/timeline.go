package report

import (
	"fmt"
	"html/template"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/logs/chart"
	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/words"
)

// The heights in every chart.
const (
	top    = 22
	bottom = 162
	labels = bottom + 18
)

const (
	maxColumns = 120
	// minColumns keeps a log of one second from being one wide block.
	minColumns = 10

	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

// A figure is a chart, the unit of its axis, and what it shows in words.
type figure struct {
	Marks     template.HTML
	Unit, Alt string
}

func newFigure(c *chart.Canvas, unit, alt string) figure {
	return figure{template.HTML(c.String()), unit, alt} // a canvas escapes its text
}

// roundSeconds returns a round length of time that is at least least, and a multiple of unit.
func roundSeconds(least, unit int64) int64 {
	for _, s := range []int64{1, 2, 5, 10, 15, 30, minute, 2 * minute, 5 * minute, 10 * minute, 15 * minute, 30 * minute,
		hour, 2 * hour, 3 * hour, 6 * hour, 12 * hour, day, 2 * day, 7 * day, 14 * day} {
		if s >= least && s%unit == 0 {
			return s
		}
	}
	if day%unit == 0 {
		unit = day
	}
	return (least + unit - 1) / unit * unit
}

// columns joins a timeline's bins into few enough to see, which start at round times.
func columns(t *replay.Timeline) replay.Timeline {
	seconds := roundSeconds(int64(len(t.Offered))*t.BinSeconds/maxColumns+1, t.BinSeconds)
	per := seconds / t.BinSeconds
	lead := (t.Start.Unix()%seconds + seconds) % seconds / t.BinSeconds
	n := max(minColumns, (lead+int64(len(t.Offered))+per-1)/per)
	joined := replay.Timeline{
		Start: time.Unix(t.Start.Unix()-lead*t.BinSeconds, 0).UTC(), BinSeconds: seconds,
		Offered: make([]int64, n), Admitted: make([]int64, n),
	}
	for i := range t.Offered {
		joined.Offered[(lead+int64(i))/per] += t.Offered[i]
		joined.Admitted[(lead+int64(i))/per] += t.Admitted[i]
	}
	return joined
}

// timeline draws columns as high as what was offered, and blue as far as it was admitted.
func timeline(bins *replay.Timeline) figure {
	t := columns(bins)
	n, most := float64(len(t.Offered)), slices.Max(t.Offered)
	axis := chart.NewAxis(float64(most), top, bottom)
	var c chart.Canvas
	c.Grid(axis)
	for i, offered := range t.Offered {
		left, right, admitted := (float64(i)+0.1)/n, (float64(i)+0.9)/n, t.Admitted[i]
		start := time.Unix(t.Start.Unix()+int64(i)*t.BinSeconds, 0).UTC()
		tip := fmt.Sprintf("%s: %s offered, %s admitted", start.Format("2 Jan "+time.TimeOnly), humanize.Comma(offered), humanize.Comma(admitted))
		// A single request stays visible beside millions.
		y := float64(bottom)
		if admitted > 0 {
			y = min(axis.Y(float64(admitted)), y-1)
			c.Box("allowed", chart.Point{X: left, Y: y}, chart.Point{X: right, Y: bottom}, tip)
		}
		if offered > admitted {
			c.Box("refused", chart.Point{X: left, Y: min(axis.Y(float64(offered)), y-1)}, chart.Point{X: right, Y: y}, tip)
		}
	}
	labelTimes(&c, t.Start.Unix(), int64(len(t.Offered))*t.BinSeconds)
	unit := "requests per " + words.Period(time.Duration(t.BinSeconds)*time.Second)
	return newFigure(&c, unit, fmt.Sprintf("Offered and admitted %s. The most offered is %s, and the most admitted %s.",
		unit, humanize.Comma(most), humanize.Comma(slices.Max(t.Admitted))))
}

func labelTimes(c *chart.Canvas, start, length int64) {
	gap := roundSeconds(length/7+1, 1)
	for at := start + (gap-start%gap)%gap; at < start+length; at += gap {
		format := "15:04"
		switch {
		case length > 365*day:
			format = "Jan 2006"
		case gap < minute:
			format = time.TimeOnly
		case at%day == 0:
			format = "2 Jan"
		}
		tick(c, float64(at-start)/float64(length), time.Unix(at, 0).UTC().Format(format), length > 4*gap && at/gap%2 != 0)
	}
}

// tick labels a place along the bottom. A narrow page hides the minor labels.
func tick(c *chart.Canvas, x float64, label string, minor bool) {
	class := "middle"
	if minor {
		class += " minor"
	}
	c.Line("tick", chart.Point{X: x, Y: bottom}, chart.Point{X: x, Y: bottom + 4})
	c.Text(class, chart.Point{X: x, Y: labels}, 0, label)
}
