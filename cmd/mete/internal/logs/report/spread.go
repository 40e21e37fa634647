package report

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/logs/chart"
	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/words"
)

// spread draws how many keys had each peak, and the limit among them. Both
// scales are logarithmic, since the few keys that matter are far out in the tail.
func spread(p *replay.Peaks) figure {
	var most, highest int64
	lowest := min(1, p.Limit)
	for _, bin := range p.Bins {
		if bin.Keys > 0 {
			most, lowest, highest = max(most, bin.Keys), min(lowest, bin.From), bin.To
		}
	}
	from, to := float64(lowest)-0.5, 1.3*float64(max(highest, p.Limit, 8))
	x := func(peak float64) float64 { return math.Log((peak+1)/(from+1)) / math.Log((to+1)/(from+1)) }
	// The axis starts below 1, so that a single key has a bar.
	const floor = 0.4
	decades := max(1, math.Ceil(math.Log10(float64(most))))
	axis := chart.Axis{Max: decades + floor, Top: top, Bottom: bottom}
	y := func(keys float64) float64 { return axis.Y(math.Log10(keys) + floor) }

	var c chart.Canvas
	c.Level("grid", bottom)
	for d := range int(decades) + 1 {
		c.Level("grid", y(math.Pow10(d)))
		c.Text("end", chart.Point{Y: y(math.Pow10(d)) + 4}, -8, chart.Short(math.Pow10(d)))
	}
	for _, bin := range p.Bins {
		if bin.Keys == 0 {
			continue
		}
		class, peak := "bin allowed", humanize.Comma(bin.From)
		if bin.From > p.Limit {
			class = "bin refused"
		}
		if bin.To > bin.From {
			peak += " to " + humanize.Comma(bin.To)
		}
		c.Box(class, chart.Point{X: x(float64(bin.From) - 0.5), Y: y(float64(bin.Keys))}, chart.Point{X: x(float64(bin.To) + 0.5), Y: bottom},
			words.Plural(bin.Keys, "key")+" peaked at "+peak)
	}
	for d := 0; math.Pow10(d) <= to; d++ {
		tick(&c, x(math.Pow10(d)), chart.Short(math.Pow10(d)), to > 1e6 && d%3 != 0)
		for _, peak := range []float64{2 * math.Pow10(d), 5 * math.Pow10(d)} {
			if peak <= to && to < 1e4 {
				tick(&c, x(peak), chart.Short(peak), to > 100)
			}
		}
	}
	at, class, dx := x(float64(p.Limit)+0.5), "limit", 6.0
	if at > 0.5 {
		class, dx = "limit end", -6
	}
	c.Line("limit", chart.Point{X: at, Y: 2}, chart.Point{X: at, Y: bottom})
	c.Text(class, chart.Point{X: at, Y: 13}, dx, "limit "+humanize.Comma(p.Limit))

	when := "at once"
	if p.PeriodSeconds > 0 {
		when = "in any " + words.Period(time.Duration(math.Round(p.PeriodSeconds*1e6))*time.Microsecond)
	}
	alt := fmt.Sprintf("%s of %s (%s) asked for more than %s %s.", humanize.Comma(p.Over), words.Plural(p.Keys, "key"), words.Share(p.Over, p.Keys), humanize.Comma(p.Limit), when)
	if p.SampledOneIn > 1 {
		alt += fmt.Sprintf(" This is estimated from one key in %s.", humanize.Comma(p.SampledOneIn))
	}
	return newFigure(&c, "most asked "+when, alt)
}
