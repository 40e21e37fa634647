package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/words"
)

// refusals say in words when requests were refused, for a reader who cannot hover.
type refusals struct {
	Summary   string
	Stretches []stretch
}

// A stretch is a run of columns that each have a refusal.
type stretch struct {
	from, to time.Time
	Requests int64
}

// When gives the start of its first column, and the end of its last.
func (s stretch) When() string {
	end := moment(s.to)
	if s.from.Format(time.DateOnly) == s.to.Format(time.DateOnly) {
		end = s.to.Format(time.TimeOnly)
	}
	return moment(s.from) + " to " + end
}

func newRefusals(t *replay.Timeline, in wording) refusals {
	all := stretches(t)
	if len(all) == 0 {
		return refusals{}
	}
	worst := slices.MaxFunc(all, func(a, b stretch) int { return cmp.Compare(a.Requests, b.Requests) })
	summary := fmt.Sprintf("%s %s from %s", in.Refused, humanize.Comma(worst.Requests), worst.When())
	if len(all) > 1 {
		summary = fmt.Sprintf("%s in %d stretches. The worst has %s, from %s",
			in.Refused, len(all), humanize.Comma(worst.Requests), worst.When())
	}
	most := slices.Max(t.Refused)
	if most < worst.Requests || len(all) > 1 {
		column := words.Period(time.Duration(t.BinSeconds) * time.Second)
		start := startOf(t, slices.Index(t.Refused, most))
		summary += fmt.Sprintf(". The worst column has %s, in the %s from %s", humanize.Comma(most), column, moment(start))
	}
	return refusals{summary + ".", all}
}

func stretches(t *replay.Timeline) (all []stretch) {
	for i, refused := range t.Refused {
		if refused == 0 {
			continue
		}
		if i == 0 || t.Refused[i-1] == 0 {
			all = append(all, stretch{from: startOf(t, i)})
		}
		last := &all[len(all)-1]
		last.to = startOf(t, i+1)
		last.Requests += refused
	}
	return all
}
