package engine

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// maxGrantID is the most bytes of a grant's ID.
const maxGrantID = 128

// GrantResult is the answer to [Engine.Grant].
type GrantResult struct {
	// Standing is the key's, with the grant.
	Standing
	// ID is the one that was given, or else a random one.
	ID string
	// Repeated reports that the window had a grant with that ID, so nothing changed.
	Repeated bool
}

// Grant adds units to one key's current fixed window, on top of whatever its plan is or
// becomes. The attributes and also are as for [Engine.Reset].
func (e *Engine) Grant(
	ctx context.Context, rule string, attributes map[string]string, units int64, id string, also ...mete.Limit,
) (GrantResult, error) {
	r := e.NewRequest(policy.ViaAPI)
	defer r.Release()
	named, err := r.entryOf(ctx, rule, attributes)
	if err != nil {
		return GrantResult{}, err
	}
	if err := checkGrant(named, units, id); err != nil {
		return GrantResult{}, err
	}
	if err := r.findWindow(ctx, named, also); err != nil {
		return GrantResult{}, err
	}
	if id == "" { // so that a store can send it again
		id = rand.Text()
	}
	own := mete.Grant{Key: named.Key, Limit: named.Limit, Units: units, ID: id, Label: named.Label, Room: named.Room}
	others, err := r.otherGrants(named.rule, own, also)
	if err != nil {
		return GrantResult{}, err
	}

	answer := GrantResult{ID: id}
	named.Decision, answer.Repeated, err = e.grant(ctx, named.rule, own)
	if err != nil {
		return answer, err
	}
	for _, other := range others { // after a repeat too, since the first try may have failed here
		if _, _, err := e.grant(ctx, named.rule, other); err != nil {
			return answer, err
		}
	}
	answer.Standing = named.standing()
	return answer, nil
}

func (e *Engine) grant(ctx context.Context, rule *policy.Rule, g mete.Grant) (mete.Decision, bool, error) {
	d, repeated, err := e.stores.Grant(ctx, g, rule.OnNode)
	if err != nil {
		return d, false, fmt.Errorf("granting under rule %q: %w", rule.Name, err)
	}
	e.lookAgain(g.Key, &g.Limit, &d)
	if d.Unrecorded {
		e.Lost().AddNoRecord(g.Units)
	}
	return d, repeated, nil
}

func checkGrant(e *entry, units int64, id string) error {
	const onlyWindows = "a grant adds to a fixed or calendar window, and rule %q is %s"
	switch algorithm := e.Limit.Algorithm(); {
	case algorithm == "":
		return policy.Invalidf(onlyWindows, e.rule.Name, "unlimited")
	case algorithm != mete.AlgFixedWindow:
		return policy.Invalidf(onlyWindows, e.rule.Name, algorithm)
	case units < 1 || units > mete.MaxUnits:
		return policy.Invalidf("a grant's units must be 1 or more, and below 10^15, not %d", units)
	case len(id) > maxGrantID:
		return policy.Invalidf("a grant's id has at most %d bytes", maxGrantID)
	}
	return nil
}

// otherGrants repeats a grant wherever else the key may be counted: in the windows of
// plans with other boundaries, and in the tally that starts its ban. Those have no label,
// so that only a window that comes into use goes on record.
func (r *Request) otherGrants(rule *policy.Rule, own mete.Grant, also []mete.Limit) ([]mete.Grant, error) {
	limits, err := r.limitsOf(rule, also)
	if err != nil {
		return nil, err
	}
	var others []mete.Grant
	listed := map[mete.Key]bool{own.Key.Under(own.Limit): true}
	for _, key := range keysOf(rule, own.Key) {
		for _, limit := range append(limits, own.Limit) {
			state := key.Under(limit)
			if listed[state] || limit.Algorithm() != mete.AlgFixedWindow {
				continue
			}
			listed[state] = true
			others = append(others, mete.Grant{Key: key, Limit: limit, Units: own.Units, ID: own.ID, Room: own.Room})
		}
	}
	return others, nil
}
