package rules

import (
	"context"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine"
)

// A Standing is how much of one rule's limit a key has used.
//
//	Rule       string         the rule's name
//	Unlimited  bool           whether Limit and Remaining mean nothing, and are 0
//	Shadow     bool           whether the rule is not enforced
//	Counted    bool           whether there are figures beyond Limit
//	Limit      int64          the plan's count, without grants
//	Used       int64          with debt, so it can exceed Limit and Granted
//	Granted    int64          what grants have added to this window
//	Remaining  int64          the largest cost that would be admitted now
//	ResetAfter time.Duration  when the whole capacity is free again
//
// An unlimited plan is Counted only under [Rule.Record].
type Standing = engine.Standing

// Standings returns the standing of each rule that applies to the request, in the order of
// the set. It charges nothing, needs no cost attribute, and is not observed.
//
// An error wraps [mete.ErrInvalid] or [ErrIdentity], or else is the store's. In that
// last case the standings are returned too, and those that it hid are not Counted.
func (e *Engine) Standings(ctx context.Context, r *Request) ([]Standing, error) {
	return e.core().Standings(ctx, r.core())
}

// GrantResult is the answer to [Engine.Grant]. It embeds the key's [Standing], and adds:
//
//	ID       string  the one that was given, or else a random one
//	Repeated bool    whether the window had a grant with that ID, so that nothing changed
type GrantResult = engine.GrantResult

// Grant adds units to one key's current fixed window, on top of whatever its plan is
// or becomes. The attributes and also name the key and its window, as for
// [Engine.Reset]. A repeated id, of at most 128 bytes, changes nothing while the window
// lasts.
//
// An error that does not wrap [mete.ErrInvalid] is an outage, and the grant may then
// have been made. It is safe to try again with the same id, which the answer has.
func (e *Engine) Grant(
	ctx context.Context, rule string, attributes map[string]string, units int64, id string, also ...mete.Limit,
) (GrantResult, error) {
	return e.core().Grant(ctx, rule, attributes, units, id, also...)
}

// A RecordQuery picks from one rule's records.
//
//	Rule       string             the rule's name
//	Attributes map[string]string  name one key, as for Engine.Key; with none, all keys are picked
//	Period     string             "2027-01" or "2027-01-15", for the periods that start then; "" for the current ones
//	Cursor     string             empty, or what the last page returned
//	Max        int                about how many records a page has; 0 leaves it to the store
type RecordQuery = engine.RecordQuery

// A Record is one key's usage in one period.
//
//	Key        []KeyPart  the attributes with their real values, in the rule's order
//	Start, End time.Time  in the rule's zone; End is exclusive
//	Used       int64      the limit's own count, and whatever resets forgave
//	Granted    int64      the sum of the period's grants
type Record = engine.Record

// Records returns a page of the records of a rule with [Rule.Record], in no particular
// order, and the cursor of the next page. That is empty after the last; a page may be
// empty sooner.
//
// It tells one key's current usage under any rule, with a zero Start and End unless
// the limit is a fixed window. An error that does not wrap [mete.ErrInvalid] is an outage.
func (e *Engine) Records(ctx context.Context, q RecordQuery) (page []Record, next string, err error) {
	return e.core().Records(ctx, q)
}
