package engine

import (
	"context"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// Survey visits a page of a rule's current records, and returns the cursor of the next.
// Each is given as the rule would apply to a request that has the key and nothing else,
// so no lookup is asked. Its Limit is zero if that request would have none, or another
// period. visit must not keep it.
func (e *Engine) Survey(ctx context.Context, name, cursor string, visit func(*Applied)) (next string, err error) {
	r := e.NewRequest(policy.ViaAPI)
	defer r.Release()
	rule, err := r.ruleNamed(name)
	if err != nil {
		return "", err
	}
	page, next, err := r.readRecords(ctx, rule, mete.RecordQuery{Book: rule.Name, Cursor: cursor})
	if err != nil {
		return "", err
	}
	r.costless = true
	r.now = e.now()
	var a Applied
	for i := range page {
		record := &page[i]
		key, err := r.recordedKey(rule, record.Key)
		if err != nil {
			continue // it was recorded when the rule had another key, and limits nobody now
		}
		a = Applied{Rule: rule.Name, Index: rule.Number, Key: key, Shadow: rule.Shadow, request: r, rule: rule}
		a.Limit = r.limitEnding(rule, record.End)
		a.Decision = mete.Decision{Used: record.Used, Granted: record.Granted, ResetAfter: record.End.Sub(r.now)}
		visit(&a)
	}
	return next, nil
}

// recordedKey gives the request a record's values. They are real ones, whatever they look like.
func (r *Request) recordedKey(rule *policy.Rule, parts []KeyPart) (mete.Key, error) {
	for i, attr := range rule.Key {
		if attr != policy.AttrIP {
			r.put(attr, parts[i].Value)
			continue
		}
		if err := r.readClient(parts[i].Value); err != nil {
			return mete.Key{}, err
		}
	}
	key, _ := r.key(rule) // no part is absent
	return key, nil
}

// limitEnding returns the request's limit if its window ends then, and else the zero Limit.
func (r *Request) limitEnding(rule *policy.Rule, end time.Time) mete.Limit {
	var e entry
	err := r.setPrice(&e, rule)
	if err != nil || e.unlimited || e.Limit.Calendar() == 0 {
		return mete.Limit{}
	}
	if _, own := windowAt(&e.Limit, r.now); !own.Equal(end) {
		return mete.Limit{}
	}
	return e.Limit
}

// Look returns the store's own figures for a rule's key under a limit, and charges nothing.
func (e *Engine) Look(ctx context.Context, rule *policy.Rule, key mete.Key, limit mete.Limit) (mete.Decision, error) {
	d, err := inspector{e.stores, rule}.look(ctx, mete.Charge{Key: key, Limit: limit})
	if err == nil && !isFromStore(&d) {
		return d, errNoAnswer
	}
	return d, err
}
