package redisstore

import "io"

// SaveUnsent moves to w the usage and bans from an outage that Redis still cannot
// be given. Call it after the last request and before [Store.Close], which counts
// and logs them as lost. It writes nothing if there are none.
func (s *Store) SaveUnsent(w io.Writer) error { return wrap(s.node.SaveUnsent(w)) }

// RestoreUnsent takes on what [Store.SaveUnsent] wrote. Usage whose window is still
// current counts against this process's share. That goes to Redis once it answers,
// and so does recorded usage of periods that have closed.
// Delete the saved copy first: restoring it twice would charge it twice.
// The error wraps [mete.ErrDamaged] if the input was cut short or altered.
func (s *Store) RestoreUnsent(r io.Reader) error { return wrap(s.node.Failover().RestoreUnsent(r)) }
