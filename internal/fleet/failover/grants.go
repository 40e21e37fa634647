package failover

import (
	"context"

	"github.com/mete/mete"
)

// Grant is [mete.Bookkeeper.Grant]. Only the remote can make one, so it fails in an outage.
func (s *Store) Grant(ctx context.Context, g mete.Grant) (d mete.Decision, repeated bool, err error) {
	err = s.call(ctx, g.Key, func(ctx context.Context) (err error) {
		d, repeated, err = s.Remote.Grant(ctx, g)
		return err
	})
	if err != nil {
		return unavailable(&g.Limit), false, err
	}
	s.exhausted.noteCorrection(g.Key, &g.Limit, 0, &d)
	s.remainders.note(g.Key, &g.Limit, &d, false)
	return d, repeated, nil
}

// withGrants returns the limit, raised by the grants that this node has seen of the key.
func (s *Store) withGrants(key mete.Key, l *mete.Limit) *mete.Limit {
	rest, _ := s.remainderOf(key, l)
	return raised(l, rest.granted)
}

func raised(l *mete.Limit, granted int64) *mete.Limit {
	if granted == 0 {
		return l
	}
	more := l.WithCount(min(l.Count()+granted, mete.MaxUnits))
	return &more
}
