package storetest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete"
)

// RunBookkeeper runs the suite for grants and records. The stores that open
// returns must be [mete.Bookkeeper]s.
func RunBookkeeper(t *testing.T, open Open) {
	for _, test := range []struct {
		name string
		run  func(*bench)
	}{
		{"grants", testGrants},
		{"grants on a limit of 0", testGrantsOnZero},
		{"concurrent repeats of a grant", testConcurrentGrants},
		{"bad input", testBadBookkeeping},
		{"periods", testPeriods},
		{"bounds of periods", testPeriodBounds},
		{"turning records on and off", testTurningRecordsOn},
		{"resets", testResetsKeepRecords},
		{"late corrections", testLateCorrections},
		{"late usage", testLateUsage},
		{"paging", testPaging},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(newBench(t, open)) })
	}
	t.Run("model", func(t *testing.T) { testRecordsModel(t, open) })
}

const book = "book"

func (b *bench) books() mete.Bookkeeper {
	b.Helper()
	books, ok := b.store.(mete.Bookkeeper)
	if !ok {
		b.Fatalf("%T is no Bookkeeper", b.store)
	}
	return books
}

// daily is a recorded charge to the subject's limit of n a day.
func daily(n int64, subject string, cost int64) mete.Charge {
	c := one(mete.CalendarWindow(n, mete.Day), subject)
	c.Cost = cost
	c.Label = mete.Label{Book: book, Text: subject}
	return c
}

func (b *bench) grant(c mete.Charge, units int64, id string) (d mete.Decision, repeated bool) {
	b.Helper()
	g := mete.Grant{Key: c.Key, Limit: c.Limit, Units: units, ID: id, Label: c.Label}
	d, repeated, err := b.books().Grant(b.Context(), g)
	if err != nil {
		b.Fatalf("Grant: %v", err)
	}
	return d, repeated
}

func (b *bench) reset(c mete.Charge) {
	b.Helper()
	equal(b, "Reset", b.store.Reset(b.Context(), c.Key, c.Limit), nil)
}

// A row is a record whose period is counted from the origin.
type row struct {
	text          string
	start         time.Duration
	used, granted int64
}

func compareRows(a, b row) int {
	return cmp.Or(cmp.Compare(a.text, b.text), cmp.Compare(a.start, b.start))
}

// records returns every page of the query.
func (b *bench) records(q mete.RecordQuery) (all []mete.Record) {
	b.Helper()
	for {
		page, next, err := b.books().Records(b.Context(), q)
		if err != nil {
			b.Fatalf("Records: %v", err)
		}
		all = append(all, page...)
		if next == "" {
			return all
		}
		q.Cursor = next
	}
}

// expectRows passes over records of nothing, which a store may keep or not.
func (b *bench) expectRows(what string, q mete.RecordQuery, want ...row) {
	b.Helper()
	var got []row
	for _, r := range b.records(q) {
		if r.Used != 0 || r.Granted != 0 {
			got = append(got, row{r.Text, r.Start.Sub(origin), r.Used, r.Granted})
		}
	}
	slices.SortFunc(got, compareRows)
	slices.SortFunc(want, compareRows)
	if !slices.Equal(got, want) {
		b.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func starting(from, to time.Duration) mete.RecordQuery {
	return mete.RecordQuery{Book: book, From: origin.Add(from), To: origin.Add(to)}
}

var (
	current  = mete.RecordQuery{Book: book}
	everyDay = starting(0, 500*day)
)

type figures struct {
	outcome                         mete.Outcome
	limit, used, granted, remaining int64
}

func figuresOf(d mete.Decision) figures {
	return figures{d.Outcome, d.Limit, d.Used, d.Granted, d.Remaining}
}

func testGrants(b *bench) {
	for i, limit := range []mete.Limit{mete.FixedWindow(10, day), mete.CalendarWindow(10, mete.Day)} {
		start := time.Duration(2*i) * day
		c := one(limit, "a")
		c.Cost = 12
		equal(b, "more than the count", b.at(start).take(c).Outcome, mete.Never)
		d, repeated := b.grant(c, 5, "first")
		equal(b, "a grant", figuresOf(d), figures{mete.Allowed, 10, 0, 5, 15})
		equal(b, "repeated", repeated, false)
		equal(b, "the reset of an unused window", d.ResetAfter, 0)
		equal(b, "within the grant", figuresOf(b.take(c)), figures{mete.Allowed, 10, 12, 5, 3})
		equal(b, "the retry", b.take(c).RetryAfter, day)

		d, repeated = b.grant(c, 7, "first")
		equal(b, "a repeat", figuresOf(d), figures{mete.Allowed, 10, 12, 5, 3})
		equal(b, "repeated", repeated, true)
		b.grant(c, 1, "")
		d, _ = b.grant(c, 1, "")
		equal(b, "granted after two with no ID", d.Granted, 7)
		d, _ = b.grant(one(limit, "b"), 2, "first")
		equal(b, "granted to another key under the same ID", d.Granted, 2)

		c.Limit = limit.WithCount(20)
		equal(b, "on a larger plan", figuresOf(b.take(c)), figures{mete.Allowed, 20, 24, 7, 3})
		b.reset(c)
		d, _ = b.grant(c, 5, "first")
		equal(b, "a repeat after a reset", figuresOf(d), figures{mete.Allowed, 20, 0, 7, 27})

		equal(b, "the next window", figuresOf(b.at(start+day).take(c)), figures{mete.Allowed, 20, 12, 0, 8})
		b.grant(c, 1, "second")
		d, _ = b.grant(c, 5, "first")
		equal(b, "granted under an earlier window's ID", d.Granted, 6)
	}
}

func testGrantsOnZero(b *bench) {
	c := daily(0, "a", 3)
	equal(b, "before the grant", b.take(c).Outcome, mete.Never)
	b.grant(c, 5, "trial")
	c.Holder = mete.NewHolder()
	c.Hold = hour
	equal(b, "after it", figuresOf(b.take(c)), figures{mete.Allowed, 0, 3, 5, 2})
	d := b.settleAs(mete.Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Cost: 1})
	equal(b, "settled", figuresOf(d), figures{mete.Allowed, 0, 1, 5, 4})
	d = b.amend(mete.Amendment{Key: c.Key, Limit: c.Limit, Change: 6})
	equal(b, "in debt", figuresOf(d), figures{mete.Allowed, 0, 7, 5, 0})
	b.expectRows("the record", current, row{"a", 0, 7, 5})
}

func testConcurrentGrants(b *bench) {
	c := daily(10, "a", 0)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := range 10 {
				g := mete.Grant{Key: c.Key, Limit: c.Limit, Units: 3, ID: fmt.Sprint(i), Label: c.Label}
				_, _, err := b.books().Grant(b.Context(), g)
				equal(b, "Grant", err, nil)
			}
		})
	}
	callers.Wait()
	b.expectRows("ten IDs", current, row{"a", 0, 0, 30})
}

func testBadBookkeeping(b *bench) {
	c := daily(10, "a", 1)
	window := mete.FixedWindow(10, hour)
	for what, g := range map[string]mete.Grant{
		"no units":                {Limit: c.Limit},
		"negative units":          {Limit: c.Limit, Units: -1},
		"too many units":          {Limit: c.Limit, Units: mete.MaxUnits + 1},
		"a bucket":                {Limit: mete.TokenBucket(10, hour), Units: 1},
		"a label and no calendar": {Limit: window, Units: 1, Label: c.Label},
	} {
		g.Key = c.Key
		_, _, err := b.books().Grant(b.Context(), g)
		equal(b, "invalid: a grant with "+what, errors.Is(err, mete.ErrInvalid), true)
	}
	for what, q := range map[string]mete.RecordQuery{
		"no book":          {},
		"a negative page":  {Book: book, Max: -1},
		"To before From":   starting(day, 0),
		"a made-up cursor": {Book: book, Cursor: "?!"},
	} {
		_, _, err := b.books().Records(b.Context(), q)
		equal(b, "invalid: a query with "+what, errors.Is(err, mete.ErrInvalid), true)
	}
	c.Limit = window
	err := b.store.Take(b.Context(), []mete.Charge{c}, make([]mete.Decision, 1))
	equal(b, "invalid: a charge with a label and no calendar", errors.Is(err, mete.ErrInvalid), true)
	b.expectRows("records", everyDay)
}

func testPaging(b *bench) {
	var want []row
	for start := time.Duration(0); start < 3*day; start += day {
		for i := range int64(100) {
			text := fmt.Sprintf("\x00\xff{%d}:, \n", i)
			b.at(start).take(daily(1000, text, i+1))
			want = append(want, row{text, start, i + 1, 0})
		}
	}
	for _, most := range []int{0, 1, 7, 300} {
		q := everyDay
		q.Max = most
		b.expectRows(fmt.Sprint("pages of ", most), q, want...)
	}
}
