package failover

import (
	"context"
	"errors"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
)

// keepReports follows a local decision. Usage that has happened is kept for
// write-back even if no share judged it, unless the remote may have it already.
func (s *Store) keepReports(ctx context.Context, entries []*entry.Entry, cause error) {
	for _, e := range entries {
		switch {
		case !e.Owed() || e.Shadow:
		case !errors.Is(cause, ErrNotRun):
			e.Unconfirmed = cause
		case !e.Charged():
			s.keepReport(ctx, e)
		}
	}
}

// keepReport counts a report in the share, whatever that has left.
func (s *Store) keepReport(ctx context.Context, e *entry.Entry) {
	report := mete.Amendment{Key: e.Key, Limit: e.Limit, Change: e.Cost, Room: e.Room, Label: e.Label}
	e.Decision.Receipt = s.amendShare(ctx, report).Receipt
}
