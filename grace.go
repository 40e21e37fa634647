package mete

import "time"

// Grace is how long after its hold has ended a charge with [Charge.HasGrace] can
// still be settled or renewed.
const Grace = time.Hour

// holdSpan returns for how many microseconds a hold's record is kept. Grace is given
// only while the budget is under half full, so that holds which nobody settles cannot
// crowd out keys.
func (m *Memory) holdSpan(hold time.Duration, hasGrace bool) int64 {
	if hasGrace && !m.table.HalfFull() {
		hold += Grace
	}
	return hold.Microseconds()
}
