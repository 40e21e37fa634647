package redisstore

import (
	"context"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
)

var grantHolders = mete.NewKey("grant")

// Grant implements [mete.Bookkeeper]. Like any call, it is never sent twice.
func (s *remote) Grant(ctx context.Context, g mete.Grant) (d mete.Decision, repeated bool, err error) {
	if err := mete.CheckGrant(g); err != nil {
		return mete.Decision{}, false, err
	}
	op := operation{code: opGrant, key: g.Key, limit: g.Limit, amount: g.Units, label: entry.KeepLabel(g.Label)}
	if g.ID != "" {
		op.holder = grantHolders.With(g.ID)
	}
	call := newCall()
	call.operations = append(call.operations, op)
	var answer [1]mete.Decision
	err = s.do(ctx, call, answer[:], nil)

	d = answer[0]
	repeated = d.Conflict
	d.Conflict = false
	return d, repeated, wrap(err)
}
