package sheet

import (
	"encoding/binary"

	"github.com/mete/mete/internal/count/algo"
)

// A saved sheet is laid out in docs/reference/state.md. Later versions must read what
// earlier ones wrote.

// form is the varint that tells a sheet from the forms of an [algo.State].
const form = 3

// Begins reports whether b begins with a sheet, and not with a state.
func Begins(b []byte) bool {
	first, _ := binary.Varint(b)
	return first == form
}

// Append appends the sheet, which is kept until expiry.
func (s *Sheet) Append(b []byte, expiry int64) []byte {
	book := s.Book()
	b = algo.AppendInts(b, form, expiry, int64(s.Shape), s.Current)
	b = append(algo.AppendInts(b, int64(len(book))), book...)
	b = append(algo.AppendInts(b, int64(len(s.Text))), s.Text...)
	b = algo.AppendInts(b, int64(len(s.Periods)))
	for _, p := range s.Periods {
		b = algo.AppendInts(b, p.Start, p.End-p.Start, p.Used, p.Granted)
	}
	b = algo.AppendInts(b, int64(len(s.grants)))
	for _, id := range s.grants {
		b = append(b, id[:]...)
	}
	return b
}

// Decode sets s to the sheet that b begins with, and returns the rest of b. It
// takes memory in proportion to the bytes that it reads.
func (s *Sheet) Decode(b []byte) (expiry int64, rest []byte, ok bool) {
	d := algo.Decoder{Rest: b}
	*s = Sheet{}
	ok = d.Next() == form
	expiry = d.Next()
	s.Shape = uint64(d.Next())
	s.Current = d.Next()
	book := d.Bytes(d.Count(1))
	text := d.Bytes(d.Count(1))
	s.Name(string(book), string(text))

	const leastPeriodBytes = 4
	s.Periods = make([]Period, d.Count(leastPeriodBytes))
	var lastEnd int64
	for i := range s.Periods {
		p := &s.Periods[i]
		p.Start = d.Next()
		p.End = p.Start + d.Next()
		p.Used = d.Next()
		p.Granted = d.Next()
		ok = ok && p.isSound() && p.End > lastEnd
		lastEnd = p.End
	}
	s.grants = make([]GrantID, d.Count(int(GrantBytes)))
	for i := range s.grants {
		copy(s.grants[i][:], d.Bytes(int(GrantBytes)))
	}
	return expiry, d.Rest, ok && algo.IsTime(expiry) && !d.Failed
}

func (p *Period) isSound() bool {
	inRange := min(p.Used, p.Granted) >= 0 && max(p.Used, p.Granted) <= algo.MaxUsed
	return inRange && algo.IsTime(p.Start) && algo.IsTime(p.End) && p.Start < p.End
}
