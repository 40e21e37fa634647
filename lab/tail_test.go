package lab

import (
	"io"
	"math/bits"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
)

// BenchmarkTail times every decision of one caller while the table works. The
// control decides on one key, so its stalls are the machine's own.
func BenchmarkTail(b *testing.B) {
	const many, logs = 10_000_000, 1_000_000
	bucket, log := mete.TokenBucket(1, time.Hour), mete.SlidingLog(100, time.Hour)
	watch := new(stallWatch)

	b.Run("control", func(b *testing.B) {
		s := newTailStore(b, bucket, mete.DefaultMaxMemory)
		one := func(int) { s.take(0) }
		b.Run("alone", func(b *testing.B) { watch.during(b, one, func() { time.Sleep(2 * time.Second) }) })
		b.Run("beside-a-busy-core", func(b *testing.B) {
			watch.during(b, one, func() {
				for start, spent := time.Now(), time.Duration(0); spent < 2*time.Second; {
					spent = time.Since(start)
				}
			})
		})
	})
	watch.control = watch.longest
	// Logs are objects on the heap, so their growth starts collections. This is
	// what those cost a caller whose table does nothing.
	b.Run("beside-the-collector", func(b *testing.B) {
		s := newTailStore(b, bucket, mete.DefaultMaxMemory)
		heap := make([]*[64]byte, logs)
		for i := range heap {
			heap[i] = new([64]byte)
		}
		watch.during(b, func(int) { s.take(0) }, func() {
			for range 10 {
				time.Sleep(50 * time.Millisecond)
				runtime.GC()
			}
		})
		runtime.KeepAlive(heap)
	})
	for _, c := range []struct {
		name  string
		limit mete.Limit
		keys  int
	}{{"buckets", bucket, many}, {"logs", log, logs}} {
		b.Run(c.name, func(b *testing.B) {
			s := newTailStore(b, c.limit, 1<<30)
			busy := func(i int) { s.take(i * 7919 % (c.keys / 50)) }
			b.Run("growing", func(b *testing.B) { watch.tail(b, s.take, func(i int) bool { return i < c.keys }) })
			b.Run("saving", func(b *testing.B) {
				watch.during(b, busy, func() {
					for start := time.Now(); time.Since(start) < 2*time.Second; {
						must(0, s.Save(io.Discard))
					}
				})
			})
			b.Run("sweeping", func(b *testing.B) {
				before := s.Bytes()
				s.skipped.Add(int64(2 * time.Hour))
				watch.during(b, busy, func() {
					for range 10 {
						time.Sleep(100 * time.Millisecond)
						s.Sweep()
					}
				})
				if s.Bytes() > before/2 {
					b.Fatalf("%d of %d bytes are left", s.Bytes(), before)
				}
			})
		})
	}
	b.Run("full", func(b *testing.B) {
		const keys = 6_000_000 // more than fit
		s := newTailStore(b, bucket, mete.DefaultMaxMemory)
		// The clock runs as in a replay, and an hour brings all those keys.
		flood := func(i int) { s.skipped.Add(int64(time.Hour / keys)); s.take(i) }
		for i := range keys - 500_000 {
			flood(i)
		}
		start := time.Now()
		b.Run("refusing", func(b *testing.B) {
			watch.tail(b, func(i int) { s.take(-1 - i) }, func(i int) bool { return i < 2_000_000 })
		})
		b.Run("turning-over", func(b *testing.B) {
			watch.tail(b, func(i int) { flood(keys + i) }, func(i int) bool {
				return i < 3_000_000 && (i%1024 != 0 || time.Since(start) < 8*time.Second)
			})
		})
	})
}

// tailStore is a store whose clock can skip ahead.
type tailStore struct {
	*mete.Memory
	skipped atomic.Int64
	take    func(key int)
}

func newTailStore(b *testing.B, limit mete.Limit, budget int64) *tailStore {
	debug.FreeOSMemory() // as in a new process, whose pages all fault
	s, start := new(tailStore), time.Now()
	s.Memory = must(mete.NewMemory(mete.WithMaxMemory(budget),
		mete.WithClock(func() time.Time { return start.Add(time.Since(start) + time.Duration(s.skipped.Load())) })))
	ctx, root, text := b.Context(), mete.NewLocalKey("k"), make([]byte, 0, 20)
	charges, decisions := []mete.Charge{{Limit: limit, Cost: 1}}, make([]mete.Decision, 1)
	s.take = func(key int) {
		charges[0].Key = root.With(string(strconv.AppendInt(text, int64(key), 10)))
		_ = s.Take(ctx, charges, decisions) // a full table is one of the cases
	}
	return s
}

// stallWatch times calls, and keeps the longest.
type stallWatch struct {
	longest time.Duration
	control time.Duration // the control's longest call, once it has run
}

// during times calls for as long as meanwhile runs.
func (watch *stallWatch) during(b *testing.B, call func(i int), meanwhile func()) {
	var done atomic.Bool
	go func() { meanwhile(); done.Store(true) }()
	watch.tail(b, call, func(int) bool { return !done.Load() })
}

// tail times calls for as long as more holds. Quantiles are rounded up, by an
// eighth at most.
func (watch *stallWatch) tail(b *testing.B, call func(i int), more func(i int) bool) {
	var counts [64 * 8]int
	var longest, last time.Duration
	var calls, stalls int
	for start := time.Now(); more(calls); calls++ {
		call(calls)
		took := time.Since(start) - last
		shift := max(bits.Len64(uint64(took))-4, 0)
		counts[shift*8+int(took>>shift)]++
		if last, longest = last+took, max(longest, took); took > time.Millisecond {
			stalls++
		}
	}
	quantile := func(q float64) float64 {
		i := 0
		for seen := counts[0]; float64(seen) < q*float64(calls); seen += counts[i] {
			i++
		}
		shift := max(i/8-1, 0)
		return float64((i - shift*8 + 1) << shift)
	}
	b.ReportMetric(float64(last)/float64(calls), "ns/op")
	b.ReportMetric(quantile(0.99)/1e3, "p99-µs")
	b.ReportMetric(quantile(0.9999)/1e3, "p99.99-µs")
	b.ReportMetric(float64(longest)/1e3, "max-µs")
	b.ReportMetric(float64(stalls), "over-1ms")
	watch.longest = max(watch.longest, longest)
	if watch.control > 0 {
		b.ReportMetric(float64(max(longest-watch.control, 0))/1e3, "beyond-control-µs")
	}
}
