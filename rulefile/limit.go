package rulefile

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/internal/text/notation"
)

// A limitDraft collects the fields that make up a limit, which come in any order.
type limitDraft struct {
	at        *yaml.Node // the limit field's value, if there is one
	rate      notation.Rate
	algorithm mete.Algorithm
	options   []limitOption
	amounts   []entry // the fields that are in the rule's unit
}

// A limitOption is a field such as burst.
type limitOption struct {
	entry
	apply func(mete.Limit) mete.Limit
}

// addOption reads a field's value, to be set by with once the limit is built.
func addOption[T any](d *limitDraft, e entry, read reader[T], with func(mete.Limit, T) mete.Limit) error {
	value, err := read(e)
	if err != nil {
		return err
	}
	apply := func(l mete.Limit) mete.Limit { return with(l, value) }
	d.options = append(d.options, limitOption{entry: e, apply: apply})
	return nil
}

func (d *limitDraft) addAmount(e entry, with func(mete.Limit, int64) mete.Limit) error {
	d.amounts = append(d.amounts, e)
	return addOption(d, e, scalar(notation.ParseAmount), with)
}

func (d *limitDraft) setRate(e entry) error {
	d.at = e.value
	d.amounts = append(d.amounts, e)
	return into(&d.rate, scalar(notation.ParseLimit), e)
}

// chooseAlgorithm settles a rule's algorithm. An unlimited rule has no period
// to imply one, so its first override with a rate does.
func (d *limitDraft) chooseAlgorithm(overrides []overrideDraft) {
	if d.algorithm != "" {
		return
	}
	rate := d.rate
	for _, o := range overrides {
		if rate.Unlimited && o.limit.at != nil {
			rate = o.limit.rate
		}
	}
	d.algorithm = mete.AlgTokenBucket
	if rate.Calendar {
		d.algorithm = mete.AlgFixedWindow
	}
}

// build returns the limit, or the zero Limit if the draft sets none. For an
// override, base is its rule's limit.
func (d *limitDraft) build(a mete.Algorithm, base mete.Limit) (mete.Limit, error) {
	var none mete.Limit
	limit := base
	inheritsUnlimited := d.at == nil && base == none
	switch {
	case d.rate.Unlimited || inheritsUnlimited:
		if len(d.options) > 0 {
			key := d.options[0].key
			return none, errorAt(key, "%s means nothing when the limit is unlimited; "+
				"remove it, or give a limit like 100/min", key.Value)
		}
		return none, nil
	case d.at == nil && len(d.options) == 0:
		return none, nil
	case d.at != nil:
		own, err := d.rate.Limit(a)
		if err != nil {
			return none, errorAt(d.at, "limit %s: %w", hint.Quote(d.at.Value), err)
		}
		limit = notation.Inherit(own, base)
	}
	for _, o := range d.options {
		limit = o.apply(limit)
	}
	if err := limit.Err(); err != nil {
		return none, d.blame(limit, err)
	}
	return limit, nil
}

// blame puts a limit's fault on the line of the option that it names, or else
// on the limit's own.
func (d *limitDraft) blame(limit mete.Limit, err error) error {
	fault, ok := errors.AsType[*mete.LimitError](err)
	if !ok {
		return err
	}
	i := slices.IndexFunc(d.options, func(o limitOption) bool { return o.key.Value == fault.Option })
	if i < 0 && d.at != nil {
		return errorAt(d.at, "limit %s: %w", hint.Quote(d.at.Value), fault)
	}
	at := d.options[max(i, 0)].key
	if fault.Needs != "" {
		return errorAt(at, "%w, and this rule is %s; "+
			"remove it, or set algorithm: %s", fault, limit.Algorithm(), fault.Needs)
	}
	return errorAt(at, "%w", fault)
}
