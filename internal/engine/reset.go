package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mete/mete"
)

// Cleared says what [Engine.Reset] found. With neither, there was nothing to clear.
type Cleared struct{ Usage, Ban bool }

// Reset forgets one key's usage under a rule and all its overrides, and lifts
// its ban. The attributes name the key, as for [Engine.Key].
//
// Windows with other boundaries have other usage. So if the rule takes its
// period or calendar from callers, give those attributes too, or the limits
// that resulted ([Applied.Limit]) as also.
//
// Leases, failover shares and usage of [ScopeNode] are cleared only in this
// process. An error that does not wrap [mete.ErrInvalid] is the store's, and
// the key may then be cleared in part; it is safe to try again.
func (e *Engine) Reset(ctx context.Context, rule string, attributes map[string]string, also ...mete.Limit) (Cleared, error) {
	r := e.NewRequest(ViaAPI)
	defer r.Release()
	found, key, err := r.lookUp(rule, attributes)
	if err != nil {
		return Cleared{}, err
	}
	limits, err := r.limitsOf(found, also)
	if err != nil || len(limits) == 0 {
		return Cleared{}, err
	}
	store := e.storeOf(found.scope == ScopeNode)
	keys := []mete.Key{key}
	if found.ban > 0 && len(found.statuses) > 0 {
		keys = append(keys, tallyKey(key))
	}

	// A failure stops nothing: in an outage, this node's share is what refuses.
	cleared, err := inspect(ctx, store, keys, limits, found.ban)
	done := map[mete.Key]bool{}
	for _, key := range keys {
		for _, limit := range limits {
			if state := key.Under(limit); !done[state] {
				done[state] = true
				err = cmp.Or(err, store.Reset(ctx, key, limit))
			}
		}
	}
	if err != nil {
		return Cleared{}, err
	}
	return cleared, nil
}

// limitsOf returns each limit that the rule can have given to the request.
func (r *Request) limitsOf(rule *rule, also []mete.Limit) ([]mete.Limit, error) {
	own := []mete.Limit{rule.limit}
	for i := range rule.overrides {
		own = append(own, rule.overrides[i].limit)
	}
	if given := rule.limit; rule.limited {
		if _, err := r.callersLimit(rule, &given); err != nil {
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
		listed[limit], limits = true, append(limits, limit)
	}
	return limits, nil
}

// inspect finds what there is to clear. It tries every limit, since usage that
// has drained at one rate may remain at another.
func inspect(ctx context.Context, store mete.Store, keys []mete.Key, limits []mete.Limit, ban time.Duration) (found Cleared, err error) {
	peek := func(key mete.Key, limit mete.Limit, ban time.Duration) mete.Decision {
		var d [1]mete.Decision
		if err == nil { // FailRefuse makes an outage an error, and not a share's answer
			err = store.Take(ctx, []mete.Charge{{Key: key, Limit: limit, Ban: ban, Peek: true, OnFailure: mete.FailRefuse}}, d[:])
		}
		return d[0]
	}
	for _, limit := range limits {
		// Under initial or warmup, a new key is not full either.
		if left := peek(keys[0], limit, 0).Remaining; left < limit.Capacity() && left != peek(mete.NewHolder(), limit, 0).Remaining {
			found.Usage = true
			break
		}
	}
	if ban > 0 {
		found.Ban = peek(keys[len(keys)-1], limits[0], ban).Banned
	}
	if err != nil {
		err = fmt.Errorf("reading the key: %w", err)
	}
	return found, err
}
