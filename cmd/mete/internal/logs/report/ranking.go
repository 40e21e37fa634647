package report

import (
	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/words"
)

// A ranking is a list of names with bars, the longest first.
type ranking struct {
	Title, Unit, Class string
	Rows               []row
	More               replay.Distinct // the names that it leaves out
}

type row struct {
	Name, When string
	Size       int64
	Text       string // the size, as it is shown
	Over       bool   // a peak that is over the limit
}

func newRanking(title string, of replay.Ranking) ranking {
	r := ranking{Title: title, Unit: "requests", More: of.More}
	if of.AtLeast {
		r.Unit += ", at least"
	}
	for _, e := range of.Top {
		r.Rows = append(r.Rows, row{Name: e.Name, Size: e.Requests, Text: humanize.Comma(e.Requests)})
	}
	return r
}

// highest names the keys at the right of a spread.
func highest(p *replay.Peaks) ranking {
	r := ranking{Title: "Highest peaks", Unit: span(p), Class: "peaks"}
	r.More = replay.Distinct{Count: p.Keys - int64(len(p.Highest)), Estimated: p.SampledOneIn > 1}
	if p.SampledOneIn > 1 {
		r.Unit += ", at least; from a sample of the keys"
	}
	for _, e := range p.Highest {
		text := words.Amount(e.Peak, p.Dollars)
		r.Rows = append(r.Rows, row{Name: e.Name, When: moment(e.At), Size: e.Peak, Text: text, Over: e.Peak > p.Limit})
	}
	return r
}

// Width returns the length of a row's bar, in percent of the first's.
func (r ranking) Width(of row) int {
	return max(1, int(100*float64(of.Size)/float64(max(1, r.Rows[0].Size))))
}
