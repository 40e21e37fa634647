package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/logs/replay"
)

func distinct(d replay.Distinct) string {
	if d.Estimated {
		return "≈" + humanize.Comma(d.Count)
	}
	return humanize.Comma(d.Count)
}

func millis(ms float64) string {
	switch {
	case ms >= 1000:
		return fmt.Sprintf("%.1f s", ms/1000)
	case ms >= 1:
		return fmt.Sprintf("%.0f ms", ms)
	}
	return humanize.FtoaWithDigits(ms, 3) + " ms"
}

// A wording has the words and the colour for a set of verdicts.
type wording struct {
	Allowed, Refused string // labels
	allowed          string // in a sentence
	Tone             string // the class of refusals
}

var together = wording{Allowed: "Admitted", Refused: "Refused", allowed: "admitted", Tone: "refused"}

// wordingOf does not call a rule's requests admitted, since another may have refused them.
func wordingOf(r replay.Rule) wording {
	if r.Shadow {
		return wording{Allowed: "Would allow", Refused: "Would refuse", allowed: "allowed", Tone: "would"}
	}
	return wording{Allowed: "Allowed by it", Refused: "Refused", allowed: "allowed", Tone: "refused"}
}

func moment(t time.Time) string { return t.UTC().Format("2 Jan " + time.TimeOnly) }

func between(from, to time.Time) string {
	const day = "2 Jan 2006, "
	from, to = from.UTC(), to.UTC()
	start, end := from.Format(day+time.TimeOnly), to.Format(day+time.TimeOnly)
	if start == end {
		return start + " UTC"
	}
	return start + " to " + strings.TrimPrefix(end, from.Format(day)) + " UTC"
}
