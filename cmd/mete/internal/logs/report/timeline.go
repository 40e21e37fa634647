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

const (
	maxColumns = 120
	// minColumns keeps a log of one second from being one wide block.
	minColumns = 10

	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

// The heights in every chart.
const (
	top    = 22
	bottom = 162
	labels = bottom + 18
)

// A figure is a chart, the unit of its axis, and what it shows in words.
type figure struct {
	Marks     template.HTML
	Unit, Alt string
}

func newFigure(c *chart.Canvas, unit, alt string) figure {
	return figure{template.HTML(c.String()), unit, alt} // a canvas escapes its text
}

var roundLengths = []int64{
	1, 2, 5, 10, 15, 30,
	minute, 2 * minute, 5 * minute, 10 * minute, 15 * minute, 30 * minute,
	hour, 2 * hour, 3 * hour, 6 * hour, 12 * hour,
	day, 2 * day, 7 * day, 14 * day,
}

// roundSeconds returns a round length of time that is at least least, and a multiple of unit.
func roundSeconds(least, unit int64) int64 {
	for _, s := range roundLengths {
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
	bins := int64(len(t.Offered))
	seconds := roundSeconds(bins*t.BinSeconds/maxColumns+1, t.BinSeconds)
	binsPerColumn := seconds / t.BinSeconds
	sinceRound := (t.Start.Unix()%seconds + seconds) % seconds
	emptyBins := sinceRound / t.BinSeconds // at the start of the first column
	count := max(minColumns, (emptyBins+bins+binsPerColumn-1)/binsPerColumn)
	joined := replay.Timeline{
		Start:      time.Unix(t.Start.Unix()-emptyBins*t.BinSeconds, 0).UTC(),
		BinSeconds: seconds,
		Offered:    make([]int64, count),
		Admitted:   make([]int64, count),
	}
	for i := range bins {
		column := (emptyBins + i) / binsPerColumn
		joined.Offered[column] += t.Offered[i]
		joined.Admitted[column] += t.Admitted[i]
	}
	return joined
}

// timeline draws columns as high as what was offered, and blue as far as it was admitted.
func timeline(bins *replay.Timeline) figure {
	t := columns(bins)
	most := slices.Max(t.Offered)
	axis := chart.NewAxis(float64(most), top, bottom)
	var c chart.Canvas
	c.Grid(axis)
	for i := range t.Offered {
		drawColumn(&c, axis, &t, i)
	}
	labelTimes(&c, t.Start.Unix(), int64(len(t.Offered))*t.BinSeconds)
	unit := "requests per " + words.Period(time.Duration(t.BinSeconds)*time.Second)
	alt := fmt.Sprintf("Offered and admitted %s. The most offered is %s, and the most admitted %s.",
		unit, humanize.Comma(most), humanize.Comma(slices.Max(t.Admitted)))
	return newFigure(&c, unit, alt)
}

// drawColumn gives each part at least a pixel, so that a single request stays
// visible beside millions.
func drawColumn(c *chart.Canvas, axis chart.Axis, t *replay.Timeline, i int) {
	offered, admitted := t.Offered[i], t.Admitted[i]
	left := (float64(i) + 0.1) / float64(len(t.Offered))
	right := (float64(i) + 0.9) / float64(len(t.Offered))
	start := time.Unix(t.Start.Unix()+int64(i)*t.BinSeconds, 0).UTC()
	tip := fmt.Sprintf("%s: %s offered, %s admitted",
		start.Format("2 Jan "+time.TimeOnly), humanize.Comma(offered), humanize.Comma(admitted))
	admittedY := float64(bottom)
	if admitted > 0 {
		admittedY = min(axis.Y(float64(admitted)), bottom-1)
		c.Box("allowed", chart.Point{X: left, Y: admittedY}, chart.Point{X: right, Y: bottom}, tip)
	}
	if offered > admitted {
		offeredY := min(axis.Y(float64(offered)), admittedY-1)
		c.Box("refused", chart.Point{X: left, Y: offeredY}, chart.Point{X: right, Y: admittedY}, tip)
	}
}

func labelTimes(c *chart.Canvas, start, length int64) {
	gap := roundSeconds(length/7+1, 1)
	firstRound := start + (gap-start%gap)%gap
	for at := firstRound; at < start+length; at += gap {
		format := "15:04"
		switch {
		case length > 365*day:
			format = "Jan 2006"
		case gap < minute:
			format = time.TimeOnly
		case at%day == 0:
			format = "2 Jan"
		}
		minor := length > 4*gap && at/gap%2 != 0 // every other one, if there are many
		tick(c, float64(at-start)/float64(length), time.Unix(at, 0).UTC().Format(format), minor)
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
