package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// A Standing is how much of one rule's limit a key has used.
type Standing struct {
	Rule string
	// Unlimited reports that Limit and Remaining mean nothing, and are 0.
	Unlimited bool
	// Shadow reports that the rule is not enforced.
	Shadow bool
	// Counted reports whether there are figures beyond Limit. An unlimited plan has
	// them only if its rule records usage.
	Counted bool
	// Limit leaves out grants. Used can exceed both, and Remaining is then 0.
	Limit, Used, Granted, Remaining int64
	// ResetAfter is when the whole capacity is free again.
	ResetAfter time.Duration
}

var errNoAnswer = errors.New("the store gave no answer")

// Standings returns the standing of each rule that applies to the request, in the order of
// the set. It charges nothing, and needs no cost. In an outage it returns the standings
// too, since some may be Counted.
func (e *Engine) Standings(ctx context.Context, r *Request) ([]Standing, error) {
	wasPeek := r.Peek
	r.Peek = true
	r.costless = true
	defer func() {
		r.Peek = wasPeek
		r.costless = false
	}()

	matching, err := r.matchVerified(ctx)
	if err != nil {
		return nil, err
	}
	if r.verified.outage != nil {
		return nil, r.verified.outage
	}
	if err := r.charge(matching); err != nil {
		return nil, err
	}
	outage := r.bill.read(ctx)
	if errors.Is(outage, mete.ErrInvalid) {
		return nil, outage
	}
	return r.standings(matching), outage
}

// standings lists the bill's entries, and the unlimited plans that have none.
func (r *Request) standings(matching []int32) []Standing {
	list := make([]Standing, 0, len(matching))
	entries := r.bill.entries
	for _, number := range matching {
		rule := &r.policy.Rules[number]
		hasEntry := len(entries) > 0 && entries[0].rule == rule && entries[0].role != asTally
		switch {
		case hasEntry:
			list = append(list, entries[0].standing())
			entries = entries[1:]
		case r.isUnlimited(rule):
			list = append(list, Standing{Rule: rule.Name, Unlimited: true, Shadow: rule.Shadow})
		}
	}
	return list
}

// isUnlimited reports whether the request has the rule's key, and no limit under it.
func (r *Request) isUnlimited(rule *policy.Rule) bool {
	var e entry
	err := r.strictestPrice(&e, rule)
	_, hasKey := r.key(rule)
	return err == nil && hasKey && e.unlimited
}

// read gets the figures of entries that only peek. They must be the store's own, and
// not those of a lease or of this node's share.
func (b *bill) read(ctx context.Context) error {
	for i := range len(b.entries) {
		e := &b.entries[i]
		e.Lease = false
		e.Shadow = false
		e.Overflow = false
		e.OnFailure = mete.FailRefuse
		if e.hasTally() {
			b.addTally(i)
		}
	}
	if err := b.take(ctx); err != nil {
		return err
	}
	for i := range b.entries {
		e := &b.entries[i]
		if !e.Decision.Counted() || e.Decision.Degraded {
			return fmt.Errorf("reading the usage of rule %q: %w", e.rule.Name, cmp.Or(b.cause, errNoAnswer))
		}
	}
	return nil
}

func (e *entry) standing() Standing {
	s := Standing{Rule: e.rule.Name, Unlimited: e.unlimited, Shadow: e.rule.Shadow, Limit: e.Limit.Count()}
	if d := &e.Decision; d.Counted() && !d.Degraded {
		s.Counted = true
		s.Used = d.Used
		s.Granted = d.Granted
		s.Remaining = d.Remaining
		s.ResetAfter = d.ResetAfter
	}
	if e.unlimited {
		s.Limit = 0
		s.Remaining = 0
	}
	return s
}
