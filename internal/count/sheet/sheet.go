// Package sheet is what a store in memory keeps beside one key's fixed window:
// the record of each period, and the IDs of the window's grants. It has no clock
// or lock. Times are microseconds since the Unix epoch.
package sheet

import (
	"cmp"
	"slices"
	"strings"
	"unique"
	"unsafe"

	"github.com/mete/mete/internal/count/algo"
)

// Life is how long a period is kept after its end: 400 days.
const Life = 400 * 24 * 3600 * 1_000_000

// A Sheet is one key's, under one calendar or period.
type Sheet struct {
	// Text is what the key is called in its book.
	Text string
	// Shape tells the key's calendar from its others.
	Shape uint64
	// Periods are in time order. The current one lacks what its window still counts.
	Periods []Period
	// Current is the End of the period that the key's window counts for.
	Current int64

	book   unique.Handle[string]
	grants []GrantID
}

// A Period is the usage from Start up to End.
type Period struct{ Start, End, Used, Granted int64 }

// A GrantID is the digest of a grant's ID.
type GrantID [16]byte

// Add adds to the period's figures. Usage stays in the range of a window's own.
func (p *Period) Add(used, granted int64) {
	p.Used = min(max(p.Used+used, 0), algo.MaxUsed)
	p.Granted = min(p.Granted+granted, algo.MaxUsed)
}

// IsKept reports whether the period is still within its [Life].
func (p *Period) IsKept(now int64) bool { return now < p.End+Life }

// Book returns the name of the sheet's book, which is empty if it has only grants.
func (s *Sheet) Book() string {
	if s.book == (unique.Handle[string]{}) {
		return ""
	}
	return s.book.Value()
}

// Name copies the texts, which may be parts of a whole request.
func (s *Sheet) Name(book, text string) {
	s.book = unique.Make(book)
	if s.Text != text {
		s.Text = strings.Clone(text)
	}
}

// Include adds the period unless it is there, and drops those that are past their life.
func (s *Sheet) Include(start, end, now int64) {
	s.Periods = slices.DeleteFunc(s.Periods, func(p Period) bool { return !p.IsKept(now) })
	i, found := s.search(end)
	if !found {
		// Unlike Insert, Concat does not double the memory.
		s.Periods = slices.Concat(s.Periods[:i], []Period{{Start: start, End: end}}, s.Periods[i:])
	}
}

func (s *Sheet) search(end int64) (int, bool) {
	return slices.BinarySearchFunc(s.Periods, end, func(p Period, end int64) int { return cmp.Compare(p.End, end) })
}

// Add adds to the period of the window that ends then, if there is one. A restore
// can move a window's end back into its period.
func (s *Sheet) Add(end, used, granted int64) {
	i, _ := s.search(end)
	if i < len(s.Periods) && s.Periods[i].Start < end {
		s.Periods[i].Add(used, granted)
	}
}

// HasGrant reports whether the ID was added.
func (s *Sheet) HasGrant(id GrantID) bool { return slices.Contains(s.grants, id) }

// AddGrant remembers the ID.
func (s *Sheet) AddGrant(id GrantID) { s.grants = append(s.grants, id) }

// ForgetGrants drops the IDs of a window that has ended.
func (s *Sheet) ForgetGrants() { s.grants = nil }

// The memory of a sheet's parts.
const (
	EmptyBytes  = int64(unsafe.Sizeof(Sheet{}))
	PeriodBytes = int64(unsafe.Sizeof(Period{}))
	GrantBytes  = int64(unsafe.Sizeof(GrantID{}))
)

// Bytes returns the memory that the sheet takes. A book's name is shared.
func (s *Sheet) Bytes() int64 {
	if s == nil {
		return 0
	}
	return EmptyBytes + int64(len(s.Text)) + PeriodBytes*int64(cap(s.Periods)) + GrantBytes*int64(cap(s.grants))
}
