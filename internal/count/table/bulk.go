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
		s.Narrow.trim(s.Clamp(now))
		s.Wide.trim(s.Clamp(now))
		s.Unlock()
	}
}

func (m *Map[V]) trim(now int64) {
	if size := max(m.taken+m.taken*2/9, min(3*m.taken, 3*sparse)); size < len(m.slots) {
		m.rebuild(size, now)
	}
}
