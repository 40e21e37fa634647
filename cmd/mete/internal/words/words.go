// Package words writes figures for people to read.
package words

import (
	"fmt"
	"math/big"
	"strconv"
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

// Amount writes so many of a rule's units, as in "1,200" or "$1,200.50".
func Amount(n int64, dollars bool) string { return BigAmount(big.NewInt(n), dollars) }

// BigAmount is [Amount] for a figure that can pass 64 bits.
func BigAmount(n *big.Int, dollars bool) string {
	if !dollars {
		return humanize.BigComma(n)
	}
	whole, millionths := new(big.Int).QuoRem(n, big.NewInt(1e6), new(big.Int))
	fraction := strings.TrimPrefix(notation.FormatUnits(millionths.Int64(), true), "$0")
	return "$" + humanize.BigComma(whole) + fraction
}

// Statuses writes HTTP statuses, as in "401 or 403".
func Statuses(statuses []int) string {
	each := make([]string, len(statuses))
	for i, status := range statuses {
		each[i] = strconv.Itoa(status)
	}
	return strings.Join(each, " or ")
}

// Limit writes a limit's terms, as in "100 per minute", "$5 per day" or "5 at once".
func Limit(l mete.Limit, dollars bool) string {
	count := Amount(l.Count(), dollars)
	switch {
	case l.Algorithm() == mete.AlgConcurrency:
		return count + " at once"
	case l.Calendar() != 0:
		return count + " per " + l.Calendar().String()
	}
	return count + " per " + Period(l.Period())
}
