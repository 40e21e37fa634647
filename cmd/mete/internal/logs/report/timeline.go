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
func columns(t *replay.Timeline) *replay.Timeline {
	bins := int64(len(t.Offered))
	seconds := roundSeconds(bins*t.BinSeconds/maxColumns+1, t.BinSeconds)
	binsPerColumn := seconds / t.BinSeconds
	sinceRound := (t.Start.Unix()%seconds + seconds) % seconds
	emptyBins := sinceRound / t.BinSeconds // at the start of the first column
	count := max(minColumns, (emptyBins+bins+binsPerColumn-1)/binsPerColumn)
	joined := replay.NewTimeline(time.Unix(t.Start.Unix()-emptyBins*t.BinSeconds, 0), seconds, count)
	for i := range bins {
		column := (emptyBins + i) / binsPerColumn
		joined.Offered[column] += t.Offered[i]
		joined.Admitted[column] += t.Admitted[i]
		joined.Refused[column] += t.Refused[i]
	}
	return joined
}

// A timeFigure is a timeline, with what cannot be read off its columns.
type timeFigure struct {
	figure
	Title  string
	Strays []string
	refusals
}

// timeline draws columns as high as what was offered, in the colours of its verdicts.
func timeline(bins *replay.Timeline, in wording) timeFigure {
	t := columns(bins)
	most := slices.Max(t.Offered)
	axis := chart.NewAxis(float64(most), top, bottom)
	var c chart.Canvas
	c.Grid(axis)
	for i := range t.Offered {
		drawColumn(&c, axis, t, i, in)
	}
	labelTimes(&c, t.Start.Unix(), int64(len(t.Offered))*t.BinSeconds)
	unit := "requests per " + words.Period(time.Duration(t.BinSeconds)*time.Second)
	title := "Offered and " + in.allowed
	alt := fmt.Sprintf("%s %s. The most offered is %s, and the most %s %s.",
		title, unit, humanize.Comma(most), in.allowed, humanize.Comma(slices.Max(t.Admitted)))
	return timeFigure{newFigure(&c, unit, alt), title, strays(bins), newRefusals(t, in)}
}

// period is the time that the requests cover, without the strays.
func period(s *replay.Summary) string {
	from, to := s.First, s.Last
	t := s.Timeline
	if t.Before.Requests > 0 {
		from = t.Start
	}
	if t.After.Requests > 0 {
		to = startOf(t, len(t.Offered)).Add(-time.Second)
	}
	return between(from, to)
}

// strays says what a timeline leaves out.
func strays(t *replay.Timeline) (sentences []string) {
	add := func(c replay.Counts, when string) {
		if c.Requests > 0 {
			sentences = append(sentences, fmt.Sprintf("Not drawn: %s dated long %s the rest (%s refused).",
				words.Plural(c.Requests, "request"), when, humanize.Comma(c.Refused)))
		}
	}
	add(t.Before, "before")
	add(t.After, "after")
	return sentences
}

func startOf(t *replay.Timeline, bin int) time.Time {
	return time.Unix(t.Start.Unix()+int64(bin)*t.BinSeconds, 0).UTC()
}

// drawColumn gives each part at least a pixel, so that a single request stays
// visible beside millions.
func drawColumn(c *chart.Canvas, axis chart.Axis, t *replay.Timeline, i int, in wording) {
	offered, admitted, refused := t.Offered[i], t.Admitted[i], t.Refused[i]
	left := (float64(i) + 0.1) / float64(len(t.Offered))
	right := (float64(i) + 0.9) / float64(len(t.Offered))
	tip := fmt.Sprintf("%s: %s offered, %s %s",
		moment(startOf(t, i)), humanize.Comma(offered), humanize.Comma(admitted), in.allowed)
	var sum int64
	base := float64(bottom)
	stack := func(class string, n int64) {
		if n == 0 {
			return
		}
		sum += n
		y := min(axis.Y(float64(sum)), base-1)
		c.Box(class, chart.Point{X: left, Y: y}, chart.Point{X: right, Y: base}, tip)
		base = y
	}
	stack("allowed", admitted)
	stack(in.Tone, refused)
	stack("unavailable", offered-admitted-refused)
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
