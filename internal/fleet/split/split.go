// Package split makes one request all or nothing over stores that cannot decide
// together: Cluster slots, leases, or a node's own memory beside Redis.
//
// Groups of charges are taken one after another. Once one refuses, the rest are
// only asked for their verdicts and the earlier ones are refunded. Meanwhile
// other requests see those charges, so a limit is briefly too strict, and never
// too loose.
package split

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/detach"
)

// Take is [mete.Store.Take] over several stores. route puts the i-th charge in
// a group, whose charges its store decides together. Groups are taken in rising
// order, so the cheapest to refund should have the lowest number. Those with only
// shadows go last, where they cannot use up the others' time.
func Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision, route func(i int) (group int, store mete.Store)) error {
	if len(charges) == 0 {
		return nil
	}
	first, store := route(0)
	for i := 1; i < len(charges); i++ {
		if group, _ := route(i); group != first {
			return takeInTurn(ctx, charges, decisions, route)
		}
	}
	return store.Take(ctx, charges, decisions)
}

var errUnanswered = errors.New("mete: the store gave neither a decision nor an error")

// Complete gives each charge that a store left unanswered to its failure policy.
// err is what the store's Take returned, and the result is what it should have.
func Complete(charges []mete.Charge, decisions []mete.Decision, err error) error {
	unanswered := false
	for i := range charges {
		if decisions[i].Outcome == 0 {
			decisions[i] = charges[i].Fail()
			unanswered = true
		}
	}
	switch {
	case !unanswered || errors.Is(err, mete.ErrInvalid):
		return err
	case mete.Combine(decisions[:len(charges)]).Outcome != mete.Unavailable:
		return nil
	}
	return cmp.Or(err, errUnanswered)
}

// member is a charge's place in the request, and its group.
type member struct {
	index, group int
	store        mete.Store
}

func takeInTurn(ctx context.Context, charges []mete.Charge, decisions []mete.Decision, route func(int) (int, mete.Store)) error {
	if err := mete.CheckCharges(charges); err != nil {
		return err
	}
	members := make([]member, len(charges))
	for i := range members {
		members[i].index = i
		members[i].group, members[i].store = route(i)
	}
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.group, b.group) })
	if slices.ContainsFunc(charges, func(c mete.Charge) bool { return c.Shadow }) {
		members = shadowsLast(members, charges)
	}

	sorted, answers := make([]mete.Charge, len(charges)), make([]mete.Decision, len(charges))
	outcome := mete.Allowed
	var cause error
	for from, to := range groups(members) {
		for i := from; i < to; i++ {
			sorted[i] = charges[members[i].index]
			sorted[i].Refused = sorted[i].Refused || outcome != mete.Allowed
		}
		err := members[from].store.Take(ctx, sorted[from:to], answers[from:to])
		cause = cmp.Or(cause, Complete(sorted[from:to], answers[from:to], err))
		outcome = max(outcome, mete.Combine(answers[from:to]).Outcome)
	}
	if outcome != mete.Allowed {
		for from, to := range groups(members) {
			refund(ctx, members[from].store, sorted[from:to], answers[from:to])
		}
	}
	for i, m := range members {
		decisions[m.index] = answers[i]
	}
	if outcome != mete.Unavailable {
		return nil
	}
	return cause
}

func shadowsLast(members []member, charges []mete.Charge) []member {
	first, last := make([]member, 0, len(members)), []member(nil)
	for from, to := range groups(members) {
		if group := members[from:to]; slices.ContainsFunc(group, func(m member) bool { return !charges[m.index].Shadow }) {
			first = append(first, group...)
		} else {
			last = append(last, group...)
		}
	}
	return append(first, last...)
}

// groups yields the bounds of each run of members.
func groups(members []member) func(yield func(from, to int) bool) {
	return func(yield func(from, to int) bool) {
		for from, to := 0, 1; from < len(members); to++ {
			if to == len(members) || members[to].group != members[from].group {
				if !yield(from, to) {
					return
				}
				from = to
			}
		}
	}
}

// refund undoes the charges that were made. One that cannot be undone stays,
// which errs on the strict side.
func refund(ctx context.Context, store mete.Store, charges []mete.Charge, decisions []mete.Decision) {
	var undo []mete.Amendment
	var undone []*mete.Decision
	for i := range charges {
		if d := &decisions[i]; d.Receipt != 0 {
			undo, undone = append(undo, charges[i].Undo(*d)), append(undone, d)
			d.Receipt, d.Extra = 0, 0
		}
	}
	if len(undo) == 0 {
		return
	}
	// The refunds must go on when the caller gives up, and must not hold it up.
	after, finished := make([]mete.Decision, len(undo)), errors.New("finished")
	if detach.Run(ctx, func(ctx context.Context) error {
		_ = store.Amend(ctx, undo, after) // each decision tells
		return finished
	}) == nil {
		return
	}
	for i, d := range undone {
		if after[i].Allowed() {
			d.Remaining, d.MoreAfter, d.ResetAfter = after[i].Remaining, after[i].MoreAfter, after[i].ResetAfter
		}
	}
}
