package storetest

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/mete/mete"
)

func testPeriods(b *bench) {
	b.take(daily(10, "a", 3))
	b.take(daily(10, "a", 4))
	b.take(daily(10, "a", 4)) // refused
	b.take(daily(10, "idle", 1))
	peek := daily(10, "peek", 1)
	peek.Peek = true
	b.take(peek)
	other := daily(10, "other", 1)
	other.Label.Book = "another"
	b.take(other)
	first := []row{{"a", 0, 7, 0}, {"idle", 0, 1, 0}}
	b.at(day-us).expectRows("the current period", current, first...)

	b.at(day).expectRows("a period with no usage", current)
	b.take(daily(10, "a", 2))
	b.grant(daily(10, "a", 0), 5, "id")
	second := row{"a", day, 2, 5}
	b.expectRows("the next period", current, second)
	b.expectRows("the closed period", starting(0, day), first...)
	b.expectRows("periods from just after its start", starting(us, 2*day), second)
	oneKey := everyDay
	oneKey.Key = daily(10, "a", 0).Key
	oneKey.Text = "a"
	b.expectRows("one key", oneKey, first[0], second)

	b.at(day+mete.RecordLife-us).expectRows("as their life ends", starting(0, day), first...)
	b.at(day+mete.RecordLife).expectRows("after it", everyDay, second)
}

func testPeriodBounds(b *bench) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		b.Fatal(err)
	}
	date := func(month time.Month, day int) time.Time { return time.Date(2030, month, day, 0, 0, 0, 0, paris) }
	b.at(date(time.March, 31).Add(12 * hour).Sub(origin)) // a Sunday of 23 hours
	for text, want := range map[string]struct {
		limit      mete.Limit
		start, end time.Time
	}{
		"day":       {mete.CalendarWindow(9, mete.Day), date(3, 31), date(4, 1)},
		"week":      {mete.CalendarWindow(9, mete.Week), date(3, 25), date(4, 1)},
		"month":     {mete.CalendarWindow(9, mete.Month), date(3, 1), date(4, 1)},
		"reset day": {mete.CalendarWindow(9, mete.Month).WithResetDay(31), date(3, 31), date(4, 30)},
	} {
		c := daily(9, text, 1)
		c.Limit = want.limit.WithTimezone(paris)
		b.take(c)
		got := b.records(mete.RecordQuery{Book: book, Key: c.Key, Text: text})
		if len(got) != 1 || !got[0].Start.Equal(want.start) || !got[0].End.Equal(want.end) {
			b.Errorf("%s: got %v, want from %v to %v", text, got, want.start, want.end)
		}
	}
}

func testTurningRecordsOn(b *bench) {
	unrecorded := func(subject string, cost int64) mete.Charge {
		c := daily(10, subject, cost)
		c.Label = mete.Label{}
		return c
	}
	b.take(unrecorded("a", 4))
	b.grant(unrecorded("a", 0), 2, "id")
	b.take(unrecorded("spent", 10))
	b.expectRows("with no label", current)
	equal(b, "used", b.take(daily(10, "a", 1)).Used, 5)
	equal(b, "a spent key", b.take(daily(10, "spent", 1)).Outcome, mete.Limited)
	b.expectRows("with one", current, row{"a", 0, 5, 2}, row{"spent", 0, 10, 0})
	equal(b, "without it again", figuresOf(b.take(unrecorded("a", 1))), figures{mete.Allowed, 10, 6, 2, 6})
	b.at(day).take(unrecorded("a", 1))
	b.expectRows("the next period", current)
}

func testResetsKeepRecords(b *bench) {
	c := daily(10, "a", 10)
	receipt := b.take(c).Receipt
	b.reset(c)
	b.expectRows("after a reset", current, row{"a", 0, 10, 0})
	equal(b, "the limit", figuresOf(b.take(daily(10, "a", 2))), figures{mete.Allowed, 10, 2, 0, 8})
	b.expectRows("after more", current, row{"a", 0, 12, 0})
	b.amend(mete.Amendment{Key: c.Key, Limit: c.Limit, Change: -7, Receipt: receipt})
	b.expectRows("after a refund from before the reset", current, row{"a", 0, 5, 0})
	b.at(day).reset(c)
	b.expectRows("after a reset in the next period", everyDay, row{"a", 0, 5, 0})
}

func testLateCorrections(b *bench) {
	hold := func(subject string, cost int64) mete.Settlement {
		c := daily(100, subject, cost)
		c.Holder = mete.NewHolder()
		c.Hold = 2 * hour
		b.take(c)
		return mete.Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder}
	}
	leased := daily(100, "leased", 50)
	receipt := b.at(day - hour).take(leased).Receipt
	less, more, unknown := hold("less", 10), hold("more", 10), hold("unknown", 0)
	unknown.Cost = 8
	b.settleAs(unknown)

	b.at(day).take(daily(100, "leased", 5))
	d := b.amend(mete.Amendment{Key: leased.Key, Limit: leased.Limit, Change: -20, Receipt: receipt})
	equal(b, "used in the new period", d.Used, 5)
	less.Cost = 4
	b.settleAs(less)
	b.settleAs(less)
	more.Cost = 13 // the limit counts the 3 in the new period, and so does the record
	b.settleAs(more)
	b.expectRows("records", everyDay,
		row{"leased", 0, 30, 0}, row{"leased", day, 5, 0}, row{"less", 0, 4, 0},
		row{"more", 0, 10, 0}, row{"more", day, 3, 0}, row{"unknown", 0, 8, 0})
}

func testLateUsage(b *bench) {
	late := func(subject string, units int64, end time.Duration) mete.Decision {
		c := daily(10, subject, 0)
		receipt := origin.Add(end).UnixMicro()
		return b.amend(mete.Amendment{Key: c.Key, Limit: c.Limit, Change: units, Receipt: receipt, Label: c.Label})
	}
	b.take(daily(10, "known", 1))
	b.at(day).take(daily(10, "known", 2))
	equal(b, "used now, after usage of a closed period", late("known", 4, day).Used, 2)
	equal(b, "used now, by a new key", late("new", 5, day).Used, 0)
	equal(b, "used now, after usage of this period", late("new", 6, 2*day).Used, 6)
	b.expectRows("records", everyDay,
		row{"known", 0, 5, 0}, row{"known", day, 2, 0}, row{"new", 0, 5, 0}, row{"new", day, 6, 0})
}

// testRecordsModel runs seeded random histories, and checks the records against a
// sum of what each call was told.
func testRecordsModel(t *testing.T, open Open) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := accounts{bench: newBench(t, open), Rand: rand.New(rand.NewPCG(seed, 1)), sums: map[period]*sum{}}
			for range 200 {
				h.step()
			}
			var want []row
			for p, s := range h.sums {
				if s.used != 0 || s.granted != 0 {
					want = append(want, row{p.text, p.start, s.used, s.granted})
				}
			}
			h.expectRows("records", everyDay, want...)
		})
	}
}

type accounts struct {
	*bench
	*rand.Rand
	sums map[period]*sum
	open []openCharge
}

type period struct {
	text  string
	start time.Duration
}

type sum struct {
	used, granted int64
	live          int64 // the part of used that the limit counts
	ids           map[string]bool
}

// An openCharge is yet to be corrected.
type openCharge struct {
	mete.Charge
	receipt int64
	sum     *sum
}

func (h *accounts) sumNow(text string) *sum {
	p := period{text, h.now().Sub(origin).Truncate(day)}
	if h.sums[p] == nil {
		h.sums[p] = &sum{ids: map[string]bool{}}
	}
	return h.sums[p]
}

func (s *sum) add(units int64) {
	s.used += units
	s.live = max(s.live+units, 0)
}

func (h *accounts) step() {
	h.elapsed.Add(h.Int64N(int64(hour)))
	c := daily(20+10*h.Int64N(3), fmt.Sprint(h.IntN(3)), 1+h.Int64N(15))
	s := h.sumNow(c.Label.Text)
	switch roll := h.IntN(20); {
	case roll < 1:
		h.reset(c)
		s.live = 0
	case roll < 3:
		id := fmt.Sprint(h.IntN(2))
		_, repeated := h.grant(c, c.Cost, id)
		equal(h.bench, "repeated", repeated, s.ids[id])
		if !s.ids[id] {
			s.granted += c.Cost
		}
		s.ids[id] = true
	case roll < 9 && len(h.open) > 0:
		h.correct()
	default:
		h.charge(c, s)
	}
}

func (h *accounts) charge(c mete.Charge, s *sum) {
	if h.IntN(2) == 0 {
		c.Holder = mete.NewHolder()
		c.Hold = 30 * day
	}
	d := h.take(c)
	fits := s.live+c.Cost <= c.Limit.Count()+s.granted
	if fits {
		s.add(c.Cost)
		h.open = append(h.open, openCharge{c, d.Receipt, s})
	}
	equal(h.bench, "admitted", d.Allowed(), fits)
	equal(h.bench, "used", d.Used, s.live)
	equal(h.bench, "granted", d.Granted, s.granted)
}

func (h *accounts) correct() {
	i := h.IntN(len(h.open))
	c := h.open[i]
	h.open[i] = h.open[0]
	h.open = h.open[1:]
	change := h.Int64N(2*c.Cost+1) - c.Cost
	if c.Hold > 0 {
		h.settleAs(mete.Settlement{Key: c.Key, Limit: c.Limit, Holder: c.Holder, Cost: c.Cost + change})
	} else {
		h.amend(mete.Amendment{Key: c.Key, Limit: c.Limit, Change: change, Receipt: c.receipt})
	}
	if change > 0 {
		h.sumNow(c.Label.Text).add(change)
	} else {
		c.sum.add(change)
	}
}
