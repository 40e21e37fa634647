// Package words writes figures for people to read.
package words

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/notation"
)

// Plural writes a count with its noun, as in "1,200 keys".
func Plural(n int64, noun string) string { return english.Plural(int(n), noun, "") }

// Share writes a percentage. It never rounds some to none, nor most to all.
func Share(part, whole int64) string {
	percent := 100 * float64(part) / float64(max(whole, 1))
	switch {
	case part > 0 && percent < 0.1:
		return "<0.1%"
	case part < whole && percent > 99.9:
		return ">99.9%"
	default:
		return fmt.Sprintf("%.1f%%", percent)
	}
}

// Period writes a time to follow "per" or "in any": "minute", or "5 minutes".
func Period(d time.Duration) string { return strings.TrimPrefix(notation.FormatPeriod(d), "1 ") }

// Limit writes a limit's terms, as in "100 per minute" or "5 at once".
func Limit(l mete.Limit) string {
	count := humanize.Comma(l.Count())
	switch {
	case l.Algorithm() == mete.AlgConcurrency:
		return count + " at once"
	case l.Calendar() != 0:
		return count + " per " + l.Calendar().String()
	}
	return count + " per " + Period(l.Period())
}
