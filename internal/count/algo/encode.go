package algo

import (
	"encoding/binary"
	"math/bits"
)

// A saved state is a run of signed varints, laid out in docs/reference/state.md. Later
// versions must read what earlier ones wrote.

// What follows the head of a saved state.
const (
	headOnly = iota
	wideWithoutLog
	wideWithLog
)

// maxTime is far beyond any expiry, and keeps sums of times from wrapping.
const maxTime = 1 << 60

// Append appends the state that is this head alone.
func (h Head) Append(b []byte) []byte { return h.append(b, headOnly) }

func (h Head) append(b []byte, form int64) []byte {
	return AppendInts(b, form, h.At, h.Expiry-h.At, h.Used, h.Aux)
}

// Append appends the state, with the entries of its log that still count.
func (s *State) Append(b []byte) []byte {
	if s.Log == nil {
		return AppendInts(s.append(b, wideWithoutLog), s.High, s.Cold)
	}
	b = AppendInts(s.append(b, wideWithLog), s.High, s.Cold)
	var last entry
	for i := s.Aux; i < s.High; i++ {
		e := *s.entry(i)
		b = AppendInts(b, e.at-last.at, e.units-last.units)
		last = e
	}
	return b
}

// AppendInts appends the values as varints.
func AppendInts(b []byte, values ...int64) []byte {
	for _, v := range values {
		b = binary.AppendVarint(b, v)
	}
	return b
}

// Decode sets s to the state that b begins with, and returns the rest of b. It
// takes memory in proportion to the bytes that it reads.
func (s *State) Decode(b []byte) (rest []byte, ok bool) {
	d := Decoder{Rest: b}
	*s = State{}
	form := d.Next()
	s.At = d.Next()
	s.Expiry = s.At + d.Next()
	s.Used = d.Next()
	s.Aux = d.Next()
	if form != headOnly {
		s.High = d.Next()
		s.Cold = d.Next()
	}
	knownForm := form == headOnly || form == wideWithoutLog || form == wideWithLog
	ok = knownForm && IsTime(s.At) && IsTime(s.Expiry)
	if ok && form == wideWithLog {
		ok = s.decodeLog(&d)
	}
	return d.Rest, ok && !d.Failed
}

// IsTime reports whether t is in the range of saved times.
func IsTime(t int64) bool { return t > -maxTime && t < maxTime }

func (s *State) decodeLog(d *Decoder) bool {
	const leastEntryBytes = 2
	if s.Aux < 0 || s.High < s.Aux || s.High-s.Aux > int64(len(d.Rest)/leastEntryBytes) {
		return false
	}
	entries := max(s.High-s.Aux, minRing)
	size := 1 << bits.Len64(uint64(entries-1)) // the next power of two
	s.Log = &Log{make([]entry, size)}
	var last entry
	for i := s.Aux; i < s.High; i++ {
		e := entry{last.at + d.Next(), last.units + d.Next()}
		outOfOrder := i > s.Aux && e.at < last.at
		if outOfOrder || !IsTime(e.at) {
			return false
		}
		*s.entry(i) = e
		last = e
	}
	return s.totalsRise() || s.slotsAddUp()
}

// totalsRise reports whether the entries can be a sliding log's.
func (s *State) totalsRise() bool {
	for i := s.Aux; i < s.High; i++ {
		if s.since(i) < s.since(i+1) {
			return false
		}
	}
	return s.logged() <= MaxUsed
}

// slotsAddUp reports whether the entries can be a concurrency limit's.
func (s *State) slotsAddUp() bool {
	left := s.Used
	for i := s.Aux; i < s.High; i++ {
		units := s.entry(i).units
		if units < 0 || units > left {
			return false
		}
		left -= units
	}
	return left == 0
}

// Decoder reads varints, and remembers whether one was bad.
type Decoder struct {
	Rest   []byte
	Failed bool
}

// Next reads a varint.
func (d *Decoder) Next() int64 {
	v, n := binary.Varint(d.Rest)
	if n <= 0 {
		d.Failed = true
		return 0
	}
	d.Rest = d.Rest[n:]
	return v
}

// Count reads how many items follow, each of at least so many bytes.
func (d *Decoder) Count(leastBytes int) int {
	n := d.Next()
	if n < 0 || n > int64(len(d.Rest)/leastBytes) {
		d.Failed = true
		return 0
	}
	return int(n)
}

// Bytes reads n bytes, which [Decoder.Count] has vouched for.
func (d *Decoder) Bytes(n int) []byte {
	b := d.Rest[:n]
	d.Rest = d.Rest[n:]
	return b
}
