package lab

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/redisstore"
)

var deepMonth = mete.CalendarWindow(deepBurst, mete.Month)

// monthly charges a monthly quota, and records it if it has a book.
func monthly(store mete.Store, name, book string, keys []string) remote {
	base := mete.NewKey(name)
	return remote{name, func(ctx context.Context, i int) error {
		charges := [1]mete.Charge{{Key: base.With(keys[i]), Limit: deepMonth, Cost: 1}}
		if book != "" {
			charges[0].Label = mete.Label{Book: book, Text: keys[i]}
		}
		var decisions [1]mete.Decision
		err := store.Take(ctx, charges[:], decisions[:])
		return admitted(decisions[0].Allowed() && !decisions[0].Degraded, err)
	}}
}

// BenchmarkRedisRecord's ratios are a recorded take's figure over a plain one's.
func BenchmarkRedisRecord(b *testing.B) {
	for name, callers := range map[string]int{"64-callers": 64, "one-caller": 1} {
		b.Run(name, func(b *testing.B) {
			s, keys := oneServer(b), shuffledKeys(10_000)
			relay(b, s.servers, callers, len(keys), monthly(s.store, "recorded", "book", keys), monthly(s.store, "plain", "", keys))
		})
	}
}

// BenchmarkRedisExport reads 1,000,000 records while eight callers decide: those of
// the open month, and those of a month whose keys have all moved on to the next.
func BenchmarkRedisExport(b *testing.B) {
	s, keys := oneServer(b), shuffledKeys(1_000_000)
	now := time.Now().UTC()
	thisMonth := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.UTC)
	lastMonth := thisMonth.AddDate(0, -1, 0)
	for _, at := range []time.Time{lastMonth, now} {
		store := must(redisstore.New(s.client, redisstore.WithTimeout(time.Minute),
			redisstore.WithClock(func() time.Time { return at })))
		monthly(store, "recorded", "book", keys).touch(b, len(keys))
		_ = store.Close() // the client stays open, so it cannot fail
	}
	b.Logf("Redis holds %.0f bytes a key", s.info("memory", "used_memory")/float64(len(keys)))

	for name, q := range map[string]mete.RecordQuery{
		"open":   {Book: "book"},
		"closed": {Book: "book", From: lastMonth, To: thisMonth},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				s.exportUnderLoad(b, q, keys)
			}
		})
	}
}

func (s site) exportUnderLoad(b *testing.B, q mete.RecordQuery, keys []string) {
	const callers, busyKeys = 8, 10_000
	decide := monthly(s.store, "plain", "", keys)
	decide.touch(b, busyKeys)
	var before, during []lap
	for range 4 {
		before = append(before, decide.run(b, s.servers, callers, busyKeys))
	}

	heapBefore, start := liveHeap(), time.Now()
	var records int
	var took time.Duration
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		for more := true; more; more = q.Cursor != "" {
			page, next, err := s.store.Records(context.Background(), q)
			if err != nil {
				b.Error(err)
				return
			}
			records += len(page)
			q.Cursor = next
		}
		took = time.Since(start)
	}()
	for len(during) == 0 || !done.Load() {
		during = append(during, decide.run(b, s.servers, callers, busyKeys))
	}
	if records != len(keys) {
		b.Fatalf("exported %d records of %d", records, len(keys))
	}
	b.ReportMetric(float64(records)/took.Seconds(), "records/s")
	b.ReportMetric(medianLap(during).p99/medianLap(before).p99, "p99-ratio")
	b.ReportMetric(medianLap(during).p99, "p99-µs")
	b.ReportMetric((liveHeap()-heapBefore)/1e6, "heap-growth-MB")
	b.ReportMetric(0, "ns/op")
	runtime.KeepAlive(keys)
}
