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

// Trim gives back the room that Double left over.
func (t *Table[N, W]) Trim(now int64) {
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		at := s.Clamp(now)
		s.Narrow.trim(at)
		s.Wide.trim(at)
		s.Unlock()
	}
}

func (m *Map[V]) trim(now int64) {
	size := max(denseSize(m.taken), 3*min(m.taken, sparse))
	if size < len(m.slots) {
		m.rebuild(size, now)
	}
}
