package algo

import (
	"math"
	"math/bits"
)

// Packing fits a plain bucket's state in one word, so that a caller can swap it
// atomically and needs no lock. The high bits are At, counted from base, and
// the low ones the level, in the largest unit that keeps it whole. The word is
// never 0 after a charge.
type Packing struct {
	limit     Limit
	base      int64  // the time from which the word counts
	unit      int64  // of the word's level, in those of a State's
	drain     uint64 // units in a microsecond
	pour      uint64 // units in one charge
	most      uint64 // the highest level that admits a charge
	levelBits uint8
	timeBits  uint8 // the rest of the word
}

// maxLevelBits leaves the time eight seconds at the least.
const maxLevelBits = 41

// Packing returns a packing for times from base on, if l has one.
func (l *Limit) Packing(base int64) (Packing, bool) {
	if !l.isPlainBucket() || l.Count == 0 {
		return Packing{}, false
	}
	unit := gcd(l.Count, l.Period)
	p := Packing{limit: *l, base: base, unit: unit, drain: uint64(l.Count / unit), pour: uint64(l.Period / unit)}
	// A level above what fits in the word, or in a Head, is left to Step.
	top := min(1<<maxLevelBits-1, uint64(math.MaxInt64/unit))
	if p.pour > top || p.drain > top {
		return Packing{}, false
	}
	p.most = top - p.pour
	if most := mul(l.ahead(), int64(p.pour)); most.less(uint128{0, p.most}) {
		p.most = most.lo
	}
	p.levelBits = uint8(bits.Len64(max(p.most+p.pour, p.drain)))
	p.timeBits = 64 - p.levelBits
	return p, true
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Covers reports whether the word has room for the time.
func (p *Packing) Covers(now int64) bool { return uint64(now-p.base)>>(64-p.levelBits) == 0 }

// Pack returns the word for a head that the limit has just charged, or 0.
func (p *Packing) Pack(h Head) uint64 {
	level := uint64(h.Used) / uint64(p.unit)
	exact := level*uint64(p.unit) == uint64(h.Used)
	if !exact || level > p.most+p.pour || !p.Covers(h.At) {
		return 0
	}
	return uint64(h.At-p.base)<<p.levelBits | level
}

// Unpack is the inverse of Pack.
func (p *Packing) Unpack(word uint64) Head {
	at, level := p.split(word)
	return p.limit.bucketHead(p.base+at, uint128{0, level * uint64(p.unit)})
}

// split takes the word apart. Masking a shift by 63 changes nothing, but spares
// the compiler's check for a longer one.
func (p *Packing) split(word uint64) (at int64, level uint64) {
	return int64(word >> (p.levelBits & 63)), word & (1<<(p.levelBits&63) - 1)
}

// Step returns the word after a charge of one unit, or 0 if the charge is
// refused or its result does not fit. A stale time is clamped. It is just
// small enough to be inlined, which Allow's speed depends on.
func (p *Packing) Step(word uint64, now int64) uint64 {
	at, level := p.split(word)
	to := uint64(max(now-p.base, at))
	level -= min(level, p.drain*(to-uint64(at)))
	if level > p.most || to>>(p.timeBits&63) != 0 {
		return 0
	}
	return to<<(p.levelBits&63) | (level + p.pour)
}
