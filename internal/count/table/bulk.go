package table

// Filling a table by a map's usual small steps copies each value five times or
// more. Whoever fills one at a stroke calls Double before each Put, and Trim at
// the end.

// Double doubles the map if it is full, even beyond the budget.
func (m *Map[V]) Double(now int64) {
	if m.taken >= m.room {
		m.rebuild(max(2*len(m.slots), 4), now)
	}
}

// Trim gives back the room that Double left over. While the table is over its
// budget, it also gives back the room to grow, and then packs maps fuller than
// they fill by themselves, so that they take no new key.
func (t *Table[N, W]) Trim(now int64) {
	t.shrink(now, func(s *Shard[N, W]) (int, int) {
		return s.Narrow.snugSize(s.Narrow.taken), s.Wide.snugSize(s.Wide.taken)
	})
	for _, percentFull := range []int{90, 95} {
		t.shrink(now, func(s *Shard[N, W]) (int, int) {
			if t.budget.has(0) {
				return len(s.Narrow.slots), len(s.Wide.slots)
			}
			return s.Narrow.taken*100/percentFull + 1, s.Wide.taken*100/percentFull + 1
		})
	}
}

func (t *Table[N, W]) shrink(now int64, sizes func(*Shard[N, W]) (narrow, wide int)) {
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		at := s.Clamp(now)
		narrow, wide := sizes(s)
		s.Narrow.shrink(narrow, at)
		s.Wide.shrink(wide, at)
		s.Unlock()
	}
}

func (m *Map[V]) shrink(size int, now int64) {
	if size < len(m.slots) {
		m.rebuild(size, now)
	}
}

// snugSize is the size of a map that has just grown to hold so many keys.
func (m *Map[V]) snugSize(keys int) int { return max(m.denseSize(keys), 3*min(keys, sparse)) }
