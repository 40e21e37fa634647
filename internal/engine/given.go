package engine

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/notation"
)

// SetLimit gives a caller's attribute a limit as its value, for rules that name it in
// From.Limit. The error wraps [mete.ErrInvalid].
func (r *Request) SetLimit(name string, limit mete.Limit) error {
	attr, err := r.policy.Settable(name)
	if err != nil {
		return err
	}
	if !r.policy.IsCallers(attr) {
		return policy.Invalidf("the attribute %.64q is not the caller's, so it cannot be a limit", name)
	}
	r.willSet(attr)
	r.values[attr] = r.keepLimit(attr, limit)
	return nil
}

// keepLimit returns the value that stands for the limit.
func (r *Request) keepLimit(attr int, limit mete.Limit) match.Value {
	r.limits = resized(r.limits, len(r.values))
	r.limits[attr] = limit
	return match.Value{Present: true, IsLimit: true}
}

// givenLimit returns the rule's limit as an attribute replaces it.
func (r *Request) givenLimit(rule *policy.Rule, attr int) (limit mete.Limit, unlimited bool, err error) {
	if r.values[attr].IsLimit {
		limit, err = withLimit(rule, r.limits[attr])
		return limit, false, err
	}
	text := r.values[attr].Text
	if limit, seen := rule.Plans.Find(text); seen {
		return limit, false, nil
	}
	rate, err := parseRate(text)
	if err != nil || rate.Dollars != rule.Dollars { // the unit is the likelier fault
		err = cmp.Or(notation.CheckUnit(text, rule.Dollars), err)
	}
	if err != nil || rate.Unlimited {
		return rule.Limit, err == nil, err
	}
	limit, err = withRate(rule.Limit, rate)
	if err == nil && len(text) <= maxShown {
		rule.Plans.Add(text, limit)
	}
	return limit, false, err
}

// withLimit is [withRate] for a limit from Go, which is taken as an override's is.
func withLimit(rule *policy.Rule, given mete.Limit) (mete.Limit, error) {
	if err := given.Err(); err != nil {
		return given, err
	}
	_, adapts := given.Adaptive()
	_, hasInitial := given.Initial()
	switch {
	case given.Algorithm() != rule.Limit.Algorithm():
		return given, policy.Invalidf("it is %s, and the rule is %s", given.Algorithm(), rule.Limit.Algorithm())
	case adapts || hasInitial:
		return given, policy.Invalid("only the rule can set adaptive or initial")
	}
	limit := notation.Inherit(given, rule.Limit)
	return limit, limit.Err()
}

// parseRate reads a bare count without allocating.
func parseRate(text string) (notation.Rate, error) {
	if isDigits := strings.Trim(text, "0123456789") == ""; isDigits {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return notation.Rate{Count: n}, nil
		}
	}
	return notation.ParseLimit(text)
}

// SupplyLimit is [Request.Supply] for a limit. The zero Limit supplies nothing.
func (r *Request) SupplyLimit(name string, limit mete.Limit) error {
	if limit == (mete.Limit{}) {
		return nil
	}
	if err := r.SetLimit(name, limit); err != nil {
		return errors.Join(ErrCaller, err)
	}
	return nil
}
