package wire

import (
	"bytes"
	"math"
	"strconv"
)

// scale returns a valid JSON number times 10^shift, cut towards zero. It works
// on the digits, since a float64 would lose the last ones. exact says that
// nothing was cut, and ok that the result fits.
func scale(number []byte, shift int) (n int64, exact, ok bool) {
	digits, negative := bytes.CutPrefix(number, []byte("-"))
	if e := bytes.IndexAny(digits, "eE"); e >= 0 {
		exponent, err := strconv.ParseInt(string(digits[e+1:]), 10, 16)
		if err != nil {
			return 0, false, false
		}
		digits = digits[:e]
		shift += int(exponent)
	}
	whole, _, _ := bytes.Cut(digits, []byte("."))
	places := len(whole) + shift // digits left before the point
	exact = true
	for _, c := range digits {
		if c == '.' {
			continue
		}
		d := int64(c - '0')
		switch {
		case places <= 0:
			exact = exact && d == 0
		case n > (math.MaxInt64-d)/10:
			return 0, false, false
		default:
			n = n*10 + d
			places--
		}
	}
	for ; places > 0 && n != 0; places-- {
		if n > math.MaxInt64/10 {
			return 0, false, false
		}
		n *= 10
	}
	if negative {
		n = -n
	}
	return n, exact, true
}
