package table

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"
)

func newTable(maxBytes int64) *Table[int64, []byte] {
	table := New[int64](maxBytes, func(b *[]byte) int64 { return int64(len(*b)) })
	table.seed = 0xd1342543de82ef95 // so that every run places the keys alike
	return table
}

func TestLiveValuesAreNeverLost(t *testing.T) {
	for _, maxBytes := range []int64{2 << 10, 100 << 10, 4 << 20} {
		r, table, want := rand.New(rand.NewPCG(1, 1)), newTable(maxBytes), map[ID]int64{}
		refused := 0
		for now := range int64(60_000) {
			now *= 100
			id := ID{r.Uint64N(5000), 1 + r.Uint32N(2)} // pairs that differ only in the tag
			h := table.Hash(id)
			m := &table.Shard(table.Index(h)).Narrow
			slot := m.Find(h)
			if expiry := want[id]; expiry > now && (slot == nil || slot.Value != expiry) {
				t.Fatalf("budget %d: %v is %+v at %d, want it live until %d", maxBytes, id, slot, now, expiry)
			}
			if slot == nil && !m.Reserve(true, 0, now) {
				refused++
				continue
			}
			slot = m.Put(h, now)
			want[id] = now + 1 + r.Int64N(2_000_000)
			slot.Expiry, slot.Value = want[id], want[id]
			if table.Bytes() > maxBytes {
				t.Fatalf("%d bytes in a budget of %d", table.Bytes(), maxBytes)
			}
			if r.IntN(8) == 0 {
				m.Delete(h)
				delete(want, id)
				if m.Find(h) != nil {
					t.Fatalf("%v is there after Delete", id)
				}
			}
			if r.IntN(5000) == 0 {
				table.Sweep(now)
			}
		}
		table.Sweep(1 << 40)
		if table.Bytes() != 0 || (refused > 0) != (maxBytes < 1<<20) {
			t.Errorf("budget %d: %d refused, and %d bytes left after all expired", maxBytes, refused, table.Bytes())
		}
	}
}

func TestTheSweepTimerDoesNotKeepATableAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := newTable(1 << 20)
		table.SweepInBackground(func() int64 { return 0 })
		table.Shard(0).Lock()
		table.Shard(0).Narrow.Put(Hash{1, 1}, 0).Expiry = 1 << 50
		table.Shard(0).Unlock()
		time.Sleep(time.Minute)
		ref := weak.Make(table)
		runtime.GC()
		if ref.Value() != nil {
			t.Error("the table is still reachable")
		}
	})
}

// put adds a key if the budget has room for it.
func put(table *Table[int64, []byte], id ID, now, expiry int64) bool {
	h := table.Hash(id)
	m := &table.Shard(table.Index(h)).Narrow
	ok := m.Reserve(true, 0, now)
	if ok {
		m.Put(h, now).Expiry = expiry
	}
	return ok
}

func TestPartsHoldEachKeyOnceWhileTheTableChanges(t *testing.T) {
	for _, keys := range []int{1, 3, 40, 1000, 30_000} {
		r, table, visits := rand.New(rand.NewPCG(1, 2)), newTable(2<<20), map[ID]int{}
		for range keys {
			id := ID{r.Uint64(), 1}
			put(table, id, 1, 100)
			visits[id] = 0
		}
		for part := range table.Parts() {
			table.Each(part, 1, func(id ID, _ Room, _ *Slot[int64]) {
				if id.Lo == 1 {
					visits[id]++
				}
			}, nil)
			for range keys / 100 {
				put(table, ID{r.Uint64(), 2}, 1, 100)
			}
		}
		for id, n := range visits {
			if n != 1 || len(visits) != keys {
				t.Fatalf("%d keys: %v was visited %d times, among %d", keys, id, n, len(visits))
			}
		}
	}
}

func TestKeysThatComeAndGoLeaveNoGarbage(t *testing.T) {
	// The first budget is ample. The second is full, with a quarter of it expired.
	for _, maxBytes := range []int64{512 << 10, 100 << 10} {
		r, table := rand.New(rand.NewPCG(1, 3)), newTable(maxBytes)
		var now int64
		for put(table, ID{r.Uint64(), 1}, now, 1) && table.Bytes() < 200<<10 {
		}
		live := int64(table.Shard(0).Narrow.taken) * 3 / 4
		refused := 0
		churn := func() {
			for range 20_000 {
				now += grace
				if !put(table, ID{r.Uint64(), 1}, now, now+live*grace) {
					refused++
				}
			}
		}
		if allocations := testing.AllocsPerRun(4, churn); allocations > 0 || refused > 0 {
			t.Errorf("budget %d: %v allocations, and %d keys refused", maxBytes, allocations, refused)
		}
	}
}
