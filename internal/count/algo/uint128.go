package algo

import (
	"math"
	"math/bits"
)

// uint128 holds a count times a time, which does not fit 64 bits.
type uint128 struct{ hi, lo uint64 }

func mul(a, b int64) uint128 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return uint128{hi, lo}
}

func (a uint128) plus(b uint128) uint128 {
	lo, carry := bits.Add64(a.lo, b.lo, 0)
	return uint128{a.hi + b.hi + carry, lo}
}

// minus stops at zero.
func (a uint128) minus(b uint128) uint128 {
	lo, borrow := bits.Sub64(a.lo, b.lo, 0)
	hi, borrow := bits.Sub64(a.hi, b.hi, borrow)
	keep := borrow - 1 // all ones, or none if b was greater; a branch here would be mispredicted
	return uint128{hi & keep, lo & keep}
}

func (a uint128) less(b uint128) bool { return a.hi < b.hi || a.hi == b.hi && a.lo < b.lo }

// divMod needs a quotient that fits 63 bits.
func (a uint128) divMod(d int64) (int64, int64) {
	q, r := bits.Div64(a.hi, a.lo, uint64(d))
	return int64(q), int64(r)
}

// ceilDiv saturates at 2^62 or so.
func (a uint128) ceilDiv(d int64) int64 {
	if a.hi >= uint64(d) {
		return math.MaxInt64 / 2
	}
	q, r := bits.Div64(a.hi, a.lo, uint64(d))
	roundUp := min(r, 1)
	return int64(min(q, math.MaxInt64/2) + roundUp)
}

// RefillsWithin reports whether an empty bucket is full again within span.
func (l *Limit) RefillsWithin(span int64) bool {
	return !mul(l.Count, span).less(mul(l.Capacity, l.Period))
}

// Drains returns the whole units that drain in span, saturating.
func (l *Limit) Drains(span int64) int64 {
	// The floor of x/d is the ceiling of (x+1)/d, less one.
	return mul(l.Count, span).plus(uint128{lo: 1}).ceilDiv(l.Period) - 1
}
