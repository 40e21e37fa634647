package notation

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/hint"
)

// Dollars are counted in whole millionths.
const (
	dollar         = 1_000_000
	dollarDecimals = 6
)

var (
	errNeedsSign = errors.New("the rule counts dollars, so an amount needs its $; write it like $500 or $0.50")
	errStraySign = errors.New("the rule does not count dollars; remove the $, or give the rule cost: llm.dollars")
)

// IsDollars reports whether an amount is written with its $.
func IsDollars(text string) bool { return strings.HasPrefix(text, "$") }

// ParseUnits reads an amount of a rule's units, as a person gives it: in a limit,
// or to a command. dollars is whether the rule counts those.
func ParseUnits(text string, dollars bool) (int64, error) {
	if err := CheckUnit(text, dollars); err != nil {
		return 0, err
	}
	return ParseAmount(text)
}

// ParseAmount reads a count or, after a $, dollars. It is for text whose rule is not
// yet known, and [CheckUnit] must follow.
func ParseAmount(text string) (int64, error) {
	if IsDollars(text) {
		return ParseDollars(text)
	}
	return ParseCount(text)
}

// CheckUnit refuses an amount or a rate that lacks its $, or has a stray one. The
// error does not repeat the text.
func CheckUnit(text string, dollars bool) error {
	text = fold(text)
	switch {
	case text == "unlimited" || IsDollars(text) == dollars:
		return nil
	case dollars:
		return errNeedsSign
	}
	return errStraySign
}

// ParseDollars reads an amount such as $0.50 as millionths. The $ is optional.
func ParseDollars(text string) (int64, error) {
	whole, fraction, hasPoint := strings.Cut(strings.TrimPrefix(text, "$"), ".")
	if whole == "" && hasPoint {
		whole = "0"
	}
	dollars, err := ParseCount(whole)
	isDecimal := strings.Trim(fraction, "0123456789") == "" && hasPoint == (fraction != "")
	fraction = strings.TrimRight(fraction, "0")
	switch {
	case err != nil || !isDecimal:
		return 0, fmt.Errorf("%s is not an amount of dollars; write it like $500 or $0.50", hint.Quote(text))
	case len(fraction) > dollarDecimals:
		return 0, fmt.Errorf("%s is finer than a millionth of a dollar; use at most six decimals", hint.Quote(text))
	case dollars > mete.MaxUnits/dollar:
		return 0, fmt.Errorf("%s is too large; use less than $1,000,000,000", hint.Quote(text))
	}
	millionths, err := strconv.ParseInt(fraction+strings.Repeat("0", dollarDecimals-len(fraction)), 10, 64)
	return dollars*dollar + millionths, err
}

// FormatUnits writes an amount of a rule's units, so that [ParseUnits] reads it back.
func FormatUnits(n int64, dollars bool) string {
	if !dollars {
		return strconv.FormatInt(n, 10)
	}
	sign, size := "", uint64(n)
	if n < 0 {
		sign, size = "-", -size
	}
	if size%dollar == 0 {
		return fmt.Sprintf("%s$%d", sign, size/dollar)
	}
	fraction := fmt.Sprintf("%06d", size%dollar)
	return fmt.Sprintf("%s$%d.%s%s", sign, size/dollar, fraction[:2], strings.TrimRight(fraction[2:], "0"))
}
