package fleet

import (
	"cmp"
	"context"
	"errors"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
)

var errUnanswered = errors.New("mete: the store gave neither a decision nor an error")

// takePlain asks a store that knows no policies, and then applies them.
func (c *Coordinator) takePlain(ctx context.Context, p place, entries []*Entry) error {
	var err error
	if p == inMemory {
		err = c.takeInMemory(entries)
	} else {
		err = entry.Take(ctx, c.store, entries)
	}
	if err != nil && errors.Is(err, mete.ErrInvalid) {
		return err
	}
	for _, e := range entries {
		if e.OnFailure.Overrules(&e.Decision) {
			return c.overrule(ctx, p, entries, err)
		}
	}
	return err
}

// overrule lets policies decide what the store could not, which may change the
// request's verdict. A refund that fails leaves a limit too strict, never too loose.
func (c *Coordinator) overrule(ctx context.Context, p place, entries []*Entry, cause error) error {
	storeAdmitted := entry.Outcome(entries) == mete.Allowed
	standing := make([]*Entry, 0, few)
	for i, e := range entries {
		if !e.OnFailure.Overrules(&e.Decision) {
			if !e.Owed() { // or else it is recorded already, and for good
				standing = append(standing, e)
			}
			continue
		}
		c.Undo(ctx, entries[i:i+1])
		degraded := e.Decision.Degraded
		e.Decision = e.OnFailure.Decide(&e.Charge)
		e.Decision.Degraded = e.Decision.Degraded || degraded
	}

	outcome := entry.Outcome(entries)
	if outcome == mete.Allowed {
		if storeAdmitted || len(standing) == 0 {
			return nil
		}
		return c.takePlain(ctx, p, standing) // what was in their way is gone
	}
	c.Undo(ctx, standing)
	if outcome != mete.Unavailable {
		return nil
	}
	return cmp.Or(cause, errUnanswered)
}
