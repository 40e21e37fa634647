package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/fleet"
)

// Cleared says what [Engine.Reset] found. With neither, there was nothing to clear.
type Cleared struct{ Usage, Ban bool }

// Reset forgets one key's usage under a rule and all its overrides, and lifts
// its ban. Its record and its grants stay. The attributes name the key, as for
// [Engine.Key].
//
// Windows with other boundaries have other usage. So if the rule takes its
// period or calendar from callers, give those attributes too, or the limits
// that resulted ([Applied.Limit]) as also.
//
// Leases, failover shares and usage on the node are cleared only in this
// process. An error that does not wrap [mete.ErrInvalid] is the store's, and
// the key may then be cleared in part; it is safe to try again.
func (e *Engine) Reset(
	ctx context.Context, rule string, attributes map[string]string, also ...mete.Limit,
) (Cleared, error) {
	r := e.NewRequest(policy.ViaAPI)
	defer r.Release()
	found, key, err := r.lookUp(rule, attributes)
	if err != nil {
		return Cleared{}, err
	}
	// The limit may be in the row of a value that was given.
	from := &found.From
	needs := r.policy.Needs(from.Limit, from.Burst, from.Timezone, from.ResetDay)
	if err := r.askForNamed(ctx, found, needs); err != nil {
		return Cleared{}, err
	}
	limits, err := r.limitsOf(found, also)
	if err != nil || len(limits) == 0 {
		return Cleared{}, err
	}
	keys := keysOf(found, key)

	// A failure stops nothing: in an outage, this node's share is what refuses.
	cleared, err := inspector{e.stores, found}.inspect(ctx, keys, limits)
	done := map[mete.Key]bool{}
	for _, key := range keys {
		for _, limit := range limits {
			if state := key.Under(limit); !done[state] {
				done[state] = true
				err = cmp.Or(err, e.stores.Reset(ctx, key, limit, found.OnNode))
			}
		}
	}
	if err != nil {
		return Cleared{}, err
	}
	return cleared, nil
}

// limitsOf returns each limit that the rule can have given to the request.
func (r *Request) limitsOf(rule *policy.Rule, also []mete.Limit) ([]mete.Limit, error) {
	own := []mete.Limit{rule.Limit}
	for i := range rule.Overrides {
		own = append(own, rule.Overrides[i].Limit)
	}
	if given := rule.Limit; rule.Limited {
		if _, err := r.callersRate(rule, &given); err != nil {
			return nil, err
		}
		own = append(own, given)
	}
	all := slices.Concat(also, own)
	for _, limit := range own {
		if err := r.callersCalendar(rule, &limit); err != nil {
			return nil, err
		}
		all = append(all, limit)
	}
	var limits []mete.Limit
	listed := map[mete.Limit]bool{{}: true} // the zero Limit is what unlimited leaves
	for _, limit := range all {
		if listed[limit] {
			continue
		}
		if err := limit.Err(); err != nil {
			return nil, err
		}
		listed[limit] = true
		limits = append(limits, limit)
	}
	return limits, nil
}

// An inspector reads the keys of one rule.
type inspector struct {
	stores *fleet.Coordinator
	rule   *policy.Rule
}

// inspect finds what there is to clear. It tries every limit, since usage that
// has drained at one rate may remain at another.
func (in inspector) inspect(ctx context.Context, keys []mete.Key, limits []mete.Limit) (found Cleared, err error) {
	for _, limit := range limits {
		found.Usage, err = in.hasUsage(ctx, keys[0], limit)
		if err != nil {
			return found, err
		}
		if found.Usage {
			break
		}
	}
	if in.rule.Ban == 0 {
		return found, nil
	}
	banKey := keys[len(keys)-1] // the tally's, if there is one
	d, err := in.look(ctx, mete.Charge{Key: banKey, Limit: limits[0], Ban: in.rule.Ban})
	found.Ban = d.Banned
	return found, err
}

func (in inspector) hasUsage(ctx context.Context, key mete.Key, limit mete.Limit) (bool, error) {
	own, err := in.look(ctx, mete.Charge{Key: key, Limit: limit})
	free := own.Remaining - own.Granted
	if err != nil || free >= limit.Capacity() && own.Used == 0 {
		return false, err
	}
	// Under initial or warmup, a new key is not full either.
	fresh, err := in.look(ctx, mete.Charge{Key: mete.NewHolder(), Limit: limit})
	return free != fresh.Remaining || own.Used != fresh.Used, err
}

// look peeks at a key. An outage is an error, and not a share's answer.
func (in inspector) look(ctx context.Context, c mete.Charge) (mete.Decision, error) {
	c.Peek = true
	e := &fleet.Entry{Charge: c, OnFailure: mete.FailRefuse, OnNode: in.rule.OnNode}
	if err := in.stores.Take(ctx, []*fleet.Entry{e}); err != nil {
		return mete.Decision{}, fmt.Errorf("reading the key: %w", err)
	}
	return e.Decision, nil
}
