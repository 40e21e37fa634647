package replay

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/mete/mete/cmd/mete/internal/words"
)

const listed = 5 // of a ranking's names, in text

func (s *Summary) String() string {
	var b strings.Builder
	s.writeTotal(&b)
	s.writeRules(&b)
	for _, r := range s.Rules {
		if r.Evaluated && r.Refused > 0 && (len(r.Key) > 0 || len(r.WorstPaths.Top) > 0) {
			fmt.Fprintf(&b, "\n%s\n", r.title())
			if len(r.Key) > 0 {
				r.WorstKeys.write(&b, "REFUSED", "KEY")
			}
			r.WorstPaths.write(&b, "REFUSED", "PATH")
		}
	}
	s.writeTenants(&b)
	if c := s.Against; c != nil {
		fmt.Fprintf(&b, "\nThe old rules: %s\n", c.Old.verdicts(0))
		c.NewlyRefused.write(&b, "Newly refused")
		c.Freed.write(&b, "Freed")
	}
	if len(s.Notes) > 0 {
		fmt.Fprintf(&b, "\n%s\n", strings.Join(s.Notes, "\n"))
	}
	writeFaults(&b, s.Unreadable, "unreadable line")
	writeFaults(&b, s.Late, "too-late line")
	writeFaults(&b, s.Invalid, "invalid request")
	return b.String()
}

func (s *Summary) writeTotal(w io.Writer) {
	if s.Partial {
		fmt.Fprint(w, "PARTIAL: interrupted before the end of the log.\n")
	}
	fmt.Fprint(w, words.Plural(s.Requests, "request"))
	if s.Requests > 0 {
		fmt.Fprintf(w, " from %s to %s\n", s.First.Format(time.RFC3339), s.Last.Format(time.RFC3339))
		fmt.Fprint(w, s.verdicts(s.Delays.Requests))
	}
	fmt.Fprint(w, "\n\n")
}

func (c *Counts) verdicts(delayed int64) string {
	text := comma(c.Allowed) + " allowed"
	if delayed > 0 {
		text += " (" + comma(delayed) + " after a delay)"
	}
	text += ", " + comma(c.Refused) + " refused"
	if c.Unavailable > 0 {
		text += ", " + comma(c.Unavailable) + " unavailable"
	}
	return text
}

func (r *Rule) title() string {
	if r.Shadow {
		return r.Name + " (shadow)"
	}
	return r.Name
}

func (s *Summary) writeRules(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RULE\tAPPLIED TO\tREFUSED\tSHARE\tKEYS REFUSED\tPEAK ADMITTED\tDELAYED")
	for _, r := range s.Rules {
		switch {
		case !r.Evaluated:
			fmt.Fprintf(table, "%s\tnot evaluated\t-\t-\t-\t-\t-\n", r.title())
		case r.Requests == 0: // a rule that was never tried is not one that refused nobody
			fmt.Fprintf(table, "%s\t0\t-\t-\t-\t-\t-\n", r.title())
		default:
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s/s\t%s\n", r.title(), comma(r.Requests), comma(r.Refused),
				words.Share(r.Refused, r.Requests), r.KeysRefused.text(), comma(r.PeakPerSecond), r.Delays.text())
		}
	}
	_ = table.Flush() // w is in memory
}

func (d Distinct) text() string {
	if d.Estimated {
		return "about " + comma(d.Count)
	}
	return comma(d.Count)
}

func (d Delays) text() string {
	if d.Requests == 0 {
		return "0"
	}
	span := func(ms float64) time.Duration {
		exact := time.Duration(ms * float64(time.Millisecond))
		if ms < 10 {
			return exact.Round(time.Microsecond)
		}
		return exact.Round(time.Millisecond)
	}
	return fmt.Sprintf("%s (mean %s, longest %s)", comma(d.Requests), span(d.MeanMs), span(d.LongestMs))
}

func (r *Ranking) write(w io.Writer, counted, named string) {
	if len(r.Top) == 0 {
		return
	}
	bound := ""
	if r.AtLeast {
		bound = "at least "
	}
	width := max(len(counted), len(bound+comma(r.Top[0].Requests)))
	fmt.Fprintf(w, "  %*s  %s\n", width, counted, named)
	shown := r.Top[:min(len(r.Top), listed)]
	for _, e := range shown {
		fmt.Fprintf(w, "  %*s  %s\n", width, bound+comma(e.Requests), e.Name)
	}
	if more := r.More.plus(len(r.Top) - len(shown)); more.Count > 0 {
		fmt.Fprintf(w, "  %*s  and %s more\n", width, "", more.text())
	}
}

func (c *Change) write(w io.Writer, title string) {
	if c.Requests == 0 {
		fmt.Fprintf(w, "%s: none\n", title)
		return
	}
	fmt.Fprintf(w, "%s: %s of %s\n", title, words.Plural(c.Requests, "request"), c.Whose())
	c.Worst.write(w, "REQUESTS", "RULE: KEY")
}

// Whose says how many keys the requests have, as in "15 keys".
func (c *Change) Whose() string {
	text := c.Keys.text() + " " + english.PluralWord(int(c.Keys.Count), "key", "")
	if c.Keyless > 0 {
		text += " (" + comma(c.Keyless) + " lacked a required key)"
	}
	return text
}

func writeFaults(w io.Writer, f Faults, noun string) {
	if f.Count == 0 {
		return
	}
	fmt.Fprintf(w, "\n%s left out:\n  %s\n", words.Plural(f.Count, noun), strings.Join(f.First, "\n  "))
	if more := f.Count - int64(len(f.First)); more > 0 {
		fmt.Fprintf(w, "  and %s more\n", comma(more))
	}
}

func comma(n int64) string { return humanize.Comma(n) }
