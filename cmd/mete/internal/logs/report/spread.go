package report

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/logs/chart"
	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/internal/text/notation"
)

// spread draws how many keys had each peak, and the limit among them.
func spread(p *replay.Peaks) figure {
	s := newLogScales(p)
	var c chart.Canvas
	s.drawGrid(&c)
	for _, bin := range p.Bins {
		if bin.Keys > 0 {
			s.drawBin(&c, bin, p.Limit)
		}
	}
	s.labelPeaks(&c)
	s.drawLimit(&c, p.Limit)

	when := span(p)
	alt := fmt.Sprintf("%s of %s (%s) asked for more than %s %s.", humanize.Comma(p.Over),
		words.Plural(p.Keys, "key"), words.Share(p.Over, p.Keys), words.Amount(p.Limit, p.Dollars), when)
	if len(p.Statuses) > 0 {
		alt += " Only requests with status " + words.Statuses(p.Statuses) + " count, and only keys that had one."
	}
	if p.SampledOneIn > 1 {
		alt += fmt.Sprintf(" This is estimated from one key in %s.", humanize.Comma(p.SampledOneIn))
	}
	return newFigure(&c, "most asked "+when, alt)
}

// span says over what time a peak is measured.
func span(p *replay.Peaks) string {
	period := time.Duration(math.Round(p.PeriodSeconds*1e6)) * time.Microsecond
	switch {
	case period == 0:
		return "at once"
	case p.Calendar != "":
		return "in one calendar " + p.Calendar
	case p.FixedWindows:
		return "in one fixed window of " + notation.FormatPeriod(period)
	}
	return "in any " + words.Period(period)
}

// logScales place peaks across a chart, and numbers of keys up it. Both are
// logarithmic, since the few keys that matter are far out in the tail.
type logScales struct {
	from, to float64 // the peaks at the left and right edges
	decades  float64 // of keys
	dollars  bool    // peaks are millionths of one
}

// oneKey is the height, in decades, of a single key's bar.
const oneKey = 0.4

func newLogScales(p *replay.Peaks) logScales {
	var mostKeys, highest int64
	lowest := min(1, p.Limit)
	for _, bin := range p.Bins {
		if bin.Keys > 0 {
			mostKeys = max(mostKeys, bin.Keys)
			lowest = min(lowest, bin.From)
			highest = bin.To
		}
	}
	return logScales{
		from:    float64(lowest) - 0.5,
		to:      1.3 * float64(max(highest, p.Limit, 8)),
		decades: max(1, math.Ceil(math.Log10(float64(mostKeys)))),
		dollars: p.Dollars,
	}
}

func (s logScales) x(peak float64) float64 {
	return math.Log((peak+1)/(s.from+1)) / math.Log((s.to+1)/(s.from+1))
}

func (s logScales) y(keys float64) float64 {
	axis := chart.Axis{Max: s.decades + oneKey, Top: top, Bottom: bottom}
	return axis.Y(math.Log10(keys) + oneKey)
}

func (s logScales) drawGrid(c *chart.Canvas) {
	c.Level("grid", bottom)
	for decade := range int(s.decades) + 1 {
		keys := math.Pow10(decade)
		c.GridLine(s.y(keys), keys)
	}
}

func (s logScales) drawBin(c *chart.Canvas, bin replay.PeakBin, limit int64) {
	class := "bin"
	if bin.From > limit {
		class = "bin over"
	}
	tip := words.Plural(bin.Keys, "key") + " peaked at " + words.Amount(bin.From, s.dollars)
	if bin.To > bin.From {
		tip += " to " + words.Amount(bin.To, s.dollars)
	}
	topLeft := chart.Point{X: s.x(float64(bin.From) - 0.5), Y: s.y(float64(bin.Keys))}
	bottomRight := chart.Point{X: s.x(float64(bin.To) + 0.5), Y: bottom}
	c.Box(class, topLeft, bottomRight, tip)
}

// labelPeaks marks the powers of ten, and on a short scale 2 and 5 times each.
func (s logScales) labelPeaks(c *chart.Canvas) {
	for decade := 0; math.Pow10(decade) <= s.to; decade++ {
		power := math.Pow10(decade)
		minor := (s.to > 1e6 || s.dollars) && decade%3 != 0
		tick(c, s.x(power), s.label(power), minor)
		for _, peak := range []float64{2 * power, 5 * power} {
			if peak <= s.to && s.to < 1e4 {
				tick(c, s.x(peak), s.label(peak), s.to > 100)
			}
		}
	}
}

func (s logScales) label(peak float64) string {
	if s.dollars {
		return words.Amount(int64(peak), true)
	}
	return chart.Short(peak)
}

// drawLimit puts the line's label on the side that has more room.
func (s logScales) drawLimit(c *chart.Canvas, limit int64) {
	x := s.x(float64(limit) + 0.5)
	c.Line("limit", chart.Point{X: x, Y: 2}, chart.Point{X: x, Y: bottom})
	at := chart.Point{X: x, Y: 13}
	label := "limit " + words.Amount(limit, s.dollars)
	if x > 0.5 {
		c.Text("limit end", at, -6, label)
	} else {
		c.Text("limit", at, 6, label)
	}
}
