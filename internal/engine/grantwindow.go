package engine

import (
	"context"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// findWindow keeps a grant out of a window that its key never uses. That could happen
// when each key has a calendar of its own, and the operator named only the key. seen
// has the limits that the key's requests are known to have had.
func (r *Request) findWindow(ctx context.Context, e *entry, seen []mete.Limit) error {
	attr := r.missingCalendar(e)
	if attr == policy.NoAttr {
		return nil
	}
	if i := slices.IndexFunc(seen, func(l mete.Limit) bool { return l.Calendar() != 0 }); i >= 0 {
		e.Limit = seen[i]
		return nil
	}
	a := &r.policy.Attributes[attr]
	unknown := policy.Invalidf("the window of rule %q depends on the attribute %q; give that too", e.rule.Name, a.Name)
	if a.GivenBy != 0 { // if its source knew the key, then the key has no such value
		if a.GivenBy&r.verified.knew == 0 {
			return unknown
		}
		return nil
	}
	if e.Label.Book == "" {
		return nil
	}
	open, _, err := r.engine.stores.Records(ctx, mete.RecordQuery{Book: e.Label.Book, Key: e.Key, Text: e.Label.Text})
	if err != nil {
		return err
	}
	for _, record := range open {
		if e.Limit.WindowEnd(record.Start).Equal(record.End) {
			return nil
		}
	}
	if len(open) > 0 {
		return unknown
	}
	return nil
}

// missingCalendar returns an absent attribute that could move the entry's window, or NoAttr.
func (r *Request) missingCalendar(e *entry) int {
	from := &e.rule.From
	switch {
	case e.Limit.Calendar() != 0 && from.Timezone != policy.NoAttr && !r.gives(from.Timezone):
		return from.Timezone
	case e.Limit.Calendar() == mete.Month && from.ResetDay != policy.NoAttr && !r.gives(from.ResetDay):
		return from.ResetDay
	}
	return policy.NoAttr
}
