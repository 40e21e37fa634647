// Package alloctest counts allocations for tests of code that uses a sync.Pool.
package alloctest

import "testing"

// Least returns the fewest allocations that one of many calls to f made. A mean
// would not do: under the race detector a pool drops a quarter of what it is given.
func Least(f func()) float64 {
	least := testing.AllocsPerRun(1, f)
	for range 50 {
		least = min(least, testing.AllocsPerRun(1, f))
	}
	return least
}
