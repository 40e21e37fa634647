package mete

import (
	"time"

	"github.com/mete/mete/internal/count/table"
)

// Grace is how long after its hold has ended a charge with [Charge.HasGrace] can
// still be settled or renewed.
const Grace = time.Hour

// holdSpan returns for how many microseconds a hold's record is kept. Grace is given
// only while the budget or the room's own share is under half full, so that holds which
// nobody settles cannot crowd out keys.
func (m *Memory) holdSpan(room table.Room, hold time.Duration, hasGrace bool) int64 {
	if hasGrace && m.table.Roomy(room) {
		hold += Grace
	}
	return hold.Microseconds()
}
