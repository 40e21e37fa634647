package storetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/mete/mete"
)

// testModel runs seeded random histories, and checks every figure of every
// decision against the model. Figures are checked by what they promise: a retry
// time is right if the cost fits then, and not a microsecond sooner.
func testModel(t *testing.T, open Open) {
	for seed := range uint64(120) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, seed, open)
			for i := 0; i < 80 && !t.Failed(); i++ {
				h.step()
			}
		})
	}
}

type history struct {
	*bench
	*rand.Rand
	extreme bool // use the whole of every range
	budgets []*budget
	retry   time.Duration // the last that was given
}

// newHistory has one budget or two, and goes through the algorithms and ranges
// as the seed rises.
func newHistory(t *testing.T, seed uint64, open Open) *history {
	h := &history{bench: newBench(t, open), Rand: rand.New(rand.NewPCG(seed, 0)), extreme: seed%4 >= 2}
	for i := range 1 + seed%2 {
		limit := rates(1, sec)[(seed/4+i*seed/24)%6]
		h.budgets = append(h.budgets, &budget{key: mete.NewKey(fmt.Sprint(i)).With("s"), limit: h.vary(limit, true)})
	}
	return h
}

type budget struct {
	model
	key      mete.Key
	limit    mete.Limit
	receipts []receipt
	holders  []holding
	tenants  []mete.Key // if it is shared; the zero Key is a caller with none
}

type holding struct{ holder, tenant mete.Key }

type receipt struct{ token, cost, at, expiry int64 }

// spread returns a number from 1 to most, of any magnitude.
func (h *history) spread(most int64) int64 {
	if h.IntN(8) == 0 {
		return most
	}
	return min(int64(math.Pow(float64(most)+1, h.Float64())), most)
}

// vary returns a random limit with the algorithm of l, and with its windows too
// unless reshape is set.
func (h *history) vary(l mete.Limit, reshape bool) mete.Limit {
	mostUnits, mostPeriod := int64(20), 10*sec
	if h.extreme {
		mostUnits, mostPeriod = mete.MaxUnits, 400*day
	}
	for {
		period, buckets := l.Period(), l.Buckets()
		if reshape || isBucket(l) || l.Algorithm() == mete.AlgSlidingLog {
			period, buckets = time.Duration(h.spread(mostPeriod.Microseconds()))*us, int(h.spread(100))
		}
		next := mete.NewLimit(l.Algorithm(), h.spread(mostUnits), period)
		switch l.Algorithm() {
		case mete.AlgTokenBucket:
			next = next.WithBurst(h.spread(mostUnits))
		case mete.AlgLeakyBucket:
			next = next.WithQueue(h.spread(mostUnits) - 1)
		case mete.AlgSlidingWindow:
			next = next.WithBuckets(buckets)
		}
		if next.Err() == nil {
			return next
		}
	}
}

// pause lets time pass, often up to a boundary, and picks a budget.
func (h *history) pause() *budget {
	b := h.budgets[h.IntN(len(h.budgets))]
	pause := []time.Duration{0, h.retry - us, h.retry, time.Duration(h.spread(2*b.limit.Period().Microseconds())) * us,
		time.Duration(h.Int64N(b.limit.Period().Microseconds()/5)) * us}[h.IntN(5)]
	h.elapsed.Add(int64(min(max(pause, 0), 400*day)))
	h.retry = 0
	return b
}

func (h *history) step() {
	b := h.pause()
	now := h.now().UnixMicro()
	switch n := h.IntN(40); {
	case n < 2:
		b.limit = h.vary(b.limit, false)
	case n < 3:
		equal(h.bench, "Reset", h.store.Reset(h.Context(), b.key, b.limit), nil)
		b.model, b.receipts = model{}, nil
	case n < 5:
		cost := h.spread(min(2*b.limit.Capacity(), mete.MaxUnits))
		d := h.amend(mete.Amendment{Key: b.key, Limit: b.limit, Change: cost})
		b.charged(d, now, cost)
		h.checkFigures(b, d, now)
	case n < 10 && len(b.receipts) > 0:
		r := &b.receipts[max(len(b.receipts)-int(h.spread(6)), 0)]
		n := h.Int64N(r.cost + 1)
		d := h.amend(mete.Amendment{Key: b.key, Limit: b.limit, Change: -n, Receipt: r.token})
		r.cost -= n
		if n > 0 {
			b.refund(b.limit, now, n, r.at, r.expiry)
		}
		h.checkFigures(b, d, now)
	default:
		h.request(now, n < 14)
	}
}

func (b *budget) charged(d mete.Decision, now, cost int64) {
	b.charge(b.limit, now, cost)
	b.receipts = append(b.receipts, receipt{d.Receipt, cost, now, b.expiry})
}

func (h *history) charges(peek bool) (charges []mete.Charge) {
	for _, b := range h.budgets {
		most := min(b.limit.Capacity()+1, mete.MaxUnits)
		cost := []int64{1, h.spread(most), h.Int64N(most + 1), h.Int64N(most/4 + 1)}[h.IntN(4)]
		charges = append(charges, mete.Charge{Key: b.key, Limit: b.limit, Cost: cost, Peek: peek})
	}
	return charges
}

func (h *history) request(now int64, peek bool) {
	charges := h.charges(peek)
	decisions := h.takeAll(charges...)
	for i, b := range h.budgets {
		d, cost := decisions[i], charges[i].Cost
		want := mete.Limited
		if cost > b.limit.Capacity() {
			want = mete.Never
		} else if b.fits(b.limit, now, cost) {
			want = mete.Allowed
		}
		var delay int64
		if want == mete.Allowed && b.limit.Algorithm() == mete.AlgLeakyBucket {
			delay = drainTime(b.limit, b.usage(b.limit, now))
		}
		if d.Outcome != want || d.Delay.Microseconds() != delay || (d.RetryAfter != 0) != (want == mete.Limited) ||
			want == mete.Limited && !b.firstFits(now, d.RetryAfter, cost) {
			h.Errorf("%v, cost %d at %d: got %+v, want %v with a delay of %d µs", b.limit, cost, now, d, want, delay)
		}
		if mete.Combine(decisions).Allowed() && !peek && cost > 0 {
			b.charged(d, now, cost)
		}
		h.checkFigures(b, d, now)
	}
	h.retry = mete.Combine(decisions).RetryAfter
}

// firstFits reports whether the cost fits after the wait, and not before.
func (b *budget) firstFits(now int64, wait time.Duration, cost int64) bool {
	then := now + wait.Microseconds()
	return b.fits(b.limit, then, cost) && (wait == 0 || !b.fits(b.limit, then-1, cost))
}

func (h *history) checkFigures(b *budget, d mete.Decision, now int64) {
	used := ceil(b.usage(b.limit, now)).Int64()
	if d.Limit != b.limit.Count() || d.Used != used || d.Remaining < 0 ||
		d.Remaining > 0 && !b.fits(b.limit, now, d.Remaining) || b.fits(b.limit, now, d.Remaining+1) ||
		!b.firstFits(now, d.MoreAfter, min(d.Remaining+1, b.limit.Capacity())) ||
		!b.firstFits(now, d.ResetAfter, b.limit.Capacity()) {
		h.Errorf("%v at %d: got %+v, with %s used", b.limit, now, d, b.usage(b.limit, now).FloatString(6))
	}
}
