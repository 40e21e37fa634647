package mete

import "time"

// Sweep does now what the timer would.
func (k *Keyed) Sweep() { k.memory.Sweep() }

// SetWall replaces the wall clock that the real clock follows.
func (m *Memory) SetWall(read func() time.Time) { m.clock.wall.read = read }
