package redisstore

import (
	"time"

	"github.com/mete/mete/internal/fleet/failover"
)

// Remote is the store with no lease, breaker or failure policy before it.
func (s *Store) Remote() failover.Remote { return s.remote }

// WithoutHeartbeat leaves the test's calls as the only ones. A breaker that
// opens then stays open.
func (s *Store) WithoutHeartbeat() *Store {
	s.node.Failover().Close()
	s.remote.stopChecking()
	return s
}

// SpendAdditions leaves a full Redis so many log entries or holds to add.
func (s *Store) SpendAdditions(left int64) {
	s.remote.lanes.all[0].additions.Store(mostAdditions - left)
}

// Nodes is the size of the fleet, as last seen.
func (s *Store) Nodes() int { return s.node.Failover().Nodes() }

// Down reports whether a breaker is open.
func (s *Store) Down() bool { return s.node.Failover().Down() }

// MisjudgeClock moves what the store believes of Redis's clock, as if that had
// jumped the other way.
func (s *Store) MisjudgeClock(by time.Duration) {
	s.remote.lanes.of(0).clock.origin.Add(by.Microseconds())
}

// RewriteCursor parses a cursor, and writes it out again.
func RewriteCursor(text string) (string, error) {
	c, err := parseCursor(text)
	return c.String(), err
}
