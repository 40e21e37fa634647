package mete_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/mete/mete"
)

func snapshot(m *mete.Memory) []byte {
	var b bytes.Buffer
	err := m.Save(&b)
	return must(b.Bytes(), err)
}

func memoryAt(elapsed time.Duration, opts ...mete.Option) *mete.Memory {
	return must(mete.NewMemory(append([]mete.Option{mete.WithClock((&fakeClock{elapsed}).now), mete.WithMaxMemory(1 << 20)}, opts...)...))
}

func restoredAt(t *testing.T, saved []byte, elapsed time.Duration, opts ...mete.Option) *mete.Memory {
	t.Helper()
	m := memoryAt(elapsed, opts...)
	equal(t, "Restore", m.Restore(bytes.NewReader(saved)), nil)
	return m
}

// everyState has a charge for each form of state, and uses up its limit.
func everyState() []mete.Charge {
	var charges []mete.Charge
	add := func(name string, l mete.Limit, cost int64) {
		key := mete.NewKey(name)
		charges = append(charges, mete.Charge{Key: key, Limit: l, Cost: cost, Holder: key.With("holder"), Hold: 30 * time.Minute})
	}
	add("bucket", mete.TokenBucket(3, time.Hour), 3)
	add("leaky", mete.LeakyBucket(3, time.Hour), 1)
	add("window", mete.FixedWindow(3, time.Hour), 3)
	add("log", mete.SlidingLog(3, time.Hour), 3)
	add("sub-windows", mete.SlidingWindow(3, time.Hour), 3)
	add("counter", mete.SlidingCounter(3, time.Hour), 3)
	add("wide bucket", mete.TokenBucket(1e14, 24*time.Hour), 1e14)
	add("warm-up", mete.TokenBucket(3, time.Hour).WithWarmup(time.Hour), 1)
	add("month", mete.CalendarWindow(3, mete.Month), 3)
	add("slots", mete.Concurrency(3), 3)
	return charges
}

var bannedCharge = mete.Charge{Key: mete.NewKey("banned"), Limit: mete.TokenBucket(1, time.Second), Cost: 1, Ban: time.Hour, StartsBan: true}

// usedUp returns a store with every state and a ban, charged at 10 minutes.
func usedUp(t *testing.T, clock *fakeClock) *mete.Memory {
	clock.elapsed = 10 * time.Minute
	m := memoryAt(0, mete.WithClock(clock.now))
	for _, c := range append(everyState(), bannedCharge) {
		equal(t, "the first take under "+c.Limit.String(), must(takeOne(t, m, c)).Outcome, mete.Allowed)
	}
	equal(t, "banned", must(takeOne(t, m, bannedCharge)).Banned, true)
	return m
}

// probe peeks at every state, settles its hold for nothing and peeks again.
func probe(t *testing.T, m *mete.Memory) []mete.Decision {
	decisions := []mete.Decision{must(takeOne(t, m, bannedCharge))}
	for _, c := range everyState() {
		peek := mete.Charge{Key: c.Key, Limit: c.Limit, Cost: c.Cost, Peek: true, Holder: c.Key.With("other"), Hold: time.Minute}
		settled := make([]mete.Decision, 1)
		decisions = append(decisions, must(takeOne(t, m, peek)))
		equal(t, "Settle", m.Settle(t.Context(), []mete.Settlement{{Key: c.Key, Limit: c.Limit, Holder: c.Holder}}, settled), nil)
		decisions = append(decisions, settled[0], must(takeOne(t, m, peek)))
	}
	for i := range decisions {
		decisions[i].Receipt = 0 // a time, which moves with the clock
	}
	return decisions
}

func sameDecisions(t *testing.T, got, want []mete.Decision) {
	t.Helper()
	for i := range want {
		equal(t, fmt.Sprint("decision ", i), got[i], want[i])
	}
}

func TestTimeSpentDownCountsAsElapsed(t *testing.T) {
	for _, down := range []time.Duration{0, time.Microsecond, 25 * time.Minute, 55 * time.Minute, 48 * time.Hour, 1000 * time.Hour} {
		clock := new(fakeClock)
		m := usedUp(t, clock)
		saved := snapshot(m)
		clock.elapsed += down
		sameDecisions(t, probe(t, restoredAt(t, saved, clock.elapsed)), probe(t, m))
	}
}

func TestClockBeforeTheSaveKeepsUsage(t *testing.T) {
	m := usedUp(t, new(fakeClock))
	saved := snapshot(m)
	want := probe(t, m)
	for _, elapsed := range []time.Duration{9 * time.Minute, -9000 * time.Hour} {
		again := snapshot(restoredAt(t, saved, elapsed))
		sameDecisions(t, probe(t, restoredAt(t, again, elapsed)), want)
	}
}

// The fixture is never written again: every later version must open it.
func TestFirstFormatOpens(t *testing.T) {
	saved := must(os.ReadFile("testdata/format1.state"))
	got := probe(t, restoredAt(t, saved, 10*time.Minute))
	sameDecisions(t, got, probe(t, usedUp(t, new(fakeClock))))
	equal(t, "the ban's retry", got[0].RetryAfter, time.Hour)
}

func TestRestartsChangeNoDecision(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, limit := range append(rates(40, time.Minute), mete.Concurrency(40), mete.TokenBucket(40, time.Minute).WithWarmup(time.Minute)) {
		clock := new(fakeClock)
		steady, restarted := memoryAt(0, mete.WithClock(clock.now)), memoryAt(0)
		for i := range 500 {
			saved := snapshot(restarted)
			clock.elapsed += time.Duration(random.IntN(2e6)) * time.Microsecond
			restarted = restoredAt(t, saved, clock.elapsed)
			c := mete.Charge{Limit: limit, Cost: random.Int64N(4), Holder: mete.NewHolder(), Hold: time.Duration(1+random.IntN(90)) * time.Second}
			equal(t, fmt.Sprint(limit, " take ", i), must(takeOne(t, restarted, c)), must(takeOne(t, steady, c)))
		}
	}
}

func TestInitialAppliesOnlyWithoutSavedState(t *testing.T) {
	limit := mete.TokenBucket(10, 10*time.Hour).WithInitial(4)
	m := memoryAt(0)
	must(takeOne(t, m, mete.Charge{Key: mete.NewKey("used"), Limit: limit, Cost: 3}))
	m = restoredAt(t, snapshot(m), time.Hour)
	for name, want := range map[string]int64{"used": 2, "new": 4} {
		equal(t, name, must(takeOne(t, m, mete.Charge{Key: mete.NewKey(name), Limit: limit})).Remaining, want)
	}
}

type saveWriter func([]byte) (int, error)

func (w saveWriter) Write(p []byte) (int, error) { return w(p) }

func TestStateChargedDuringASaveSurvivesAnEarlierClock(t *testing.T) {
	clock := new(fakeClock)
	m := memoryAt(0, mete.WithClock(clock.now))
	c := mete.Charge{Limit: mete.TokenBucket(1, time.Hour), Cost: 1}
	var saved bytes.Buffer
	equal(t, "Save", m.Save(saveWriter(func(p []byte) (int, error) {
		clock.elapsed = time.Second
		must(takeOne(t, m, c)) // would deadlock if a write held a lock
		return saved.Write(p)
	})), nil)
	equal(t, "retry", must(takeOne(t, restoredAt(t, saved.Bytes(), -time.Hour), c)).RetryAfter, time.Hour)
}

// takeEach takes from n keys under 1 per hour, and counts the given outcome.
func takeEach(t *testing.T, m *mete.Memory, n int, outcome mete.Outcome) (count int) {
	for i := range n {
		if d, _ := takeOne(t, m, mete.Charge{Key: mete.NewKey(fmt.Sprint(i)), Limit: rates(1, time.Hour)[i%6], Cost: 1}); d.Outcome == outcome {
			count++
		}
	}
	return count
}

func TestManyKeys(t *testing.T) {
	const n = 10_000
	m := memoryAt(0, mete.WithMaxMemory(64<<20))
	takeEach(t, m, n, mete.Allowed)
	saved := snapshot(m)
	equal(t, "keys kept under a smaller budget", takeEach(t, restoredAt(t, saved, 0, mete.WithMaxMemory(1<<10)), n, mete.Limited), n)

	m = restoredAt(t, saved, 0)
	equal(t, "a failed write", m.Save(saveWriter(func([]byte) (int, error) { return 0, io.ErrClosedPipe })), io.ErrClosedPipe)

	saved[100] ^= 1
	m = memoryAt(0, mete.WithMaxMemory(64<<20))
	equal(t, "damage is reported", errors.Is(m.Restore(bytes.NewReader(saved)), mete.ErrDamaged), true)
	if kept := takeEach(t, m, n, mete.Limited); kept < n/2 || kept == n {
		t.Errorf("%d of %d keys kept past one damaged block", kept, n)
	}
}

func TestEveryCutAndEveryChangedByteIsDamage(t *testing.T) {
	saved := snapshot(usedUp(t, new(fakeClock)))
	for i := range saved {
		changed := slices.Clone(saved)
		changed[i] ^= 0x82
		for _, input := range [][]byte{saved[:i], changed} {
			if err := memoryAt(0).Restore(bytes.NewReader(input)); !errors.Is(err, mete.ErrDamaged) {
				t.Fatalf("byte %d: %v", i, err)
			}
		}
	}
}

// framed returns a block with a right checksum.
func framed(prefix string, payload []byte) []byte {
	b := append(binary.BigEndian.AppendUint64([]byte(prefix), uint64(len(payload))), payload...)
	b = binary.BigEndian.AppendUint64(b, uint64(new(fakeClock).now().UnixMicro()))
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
}

func TestLaterFormatIsNotDamage(t *testing.T) {
	err := memoryAt(0).Restore(bytes.NewReader(framed("metestat\x00\x00\x00\x03", []byte("more"))))
	if !errors.Is(err, errors.ErrUnsupported) || errors.Is(err, mete.ErrDamaged) {
		t.Error(err)
	}
}

// The input is tried as a file, and as a block's states behind good checksums.
func FuzzRestore(f *testing.F) {
	const headerBytes, frameBytes = 32, 20
	saved := must(os.ReadFile("testdata/format1.state"))
	f.Add(saved)
	f.Add(saved[headerBytes+8 : len(saved)-8-frameBytes-12])
	f.Add(binary.AppendVarint(append(make([]byte, 12), 4, 0, 0, 0, 0), 1<<50)) // a log that lies about its size
	books := memoryAt(0)
	takeFrom(books, recorded("a", 1))
	f.Add(snapshot(books))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, file := range [][]byte{input, slices.Concat(saved[:headerBytes], framed("", input))} {
			m := memoryAt(0)
			if err := m.Restore(bytes.NewReader(file)); err != nil && !errors.Is(err, mete.ErrDamaged) && !errors.Is(err, errors.ErrUnsupported) {
				t.Fatal(err)
			}
			if m.Bytes() > 1000+50*int64(len(file)) {
				t.Fatalf("%d bytes of state from %d of input", m.Bytes(), len(file))
			}
			restoredAt(t, snapshot(m), 0)
		}
	})
}

func ExampleMemory_Save() {
	before, _ := mete.NewMemory()
	quota, _ := mete.NewShared(before, "reports", mete.TokenBucket(1, time.Hour))
	_, _ = quota.Take(context.Background(), "acme", 1)
	var file bytes.Buffer
	_ = before.Save(&file)

	after, _ := mete.NewMemory()
	_ = after.Restore(&file)
	quota, _ = mete.NewShared(after, "reports", mete.TokenBucket(1, time.Hour))
	d, _ := quota.Take(context.Background(), "acme", 1)
	fmt.Println(d.Outcome)
	// Output: limited
}
