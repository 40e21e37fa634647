package table

import "sync/atomic"

// budget is the memory that all of a table's maps share.
type budget struct {
	max    int64
	used   atomic.Int64
	growth func() // called when used has grown, under a shard's lock
	rooms  rooms
}

func (b *budget) has(bytes int64) bool { return b.used.Load()+bytes <= b.max }

func (b *budget) spend(bytes int64) {
	if bytes == 0 {
		return
	}
	b.used.Add(bytes)
	if bytes > 0 && b.growth != nil {
		b.growth()
	}
}
