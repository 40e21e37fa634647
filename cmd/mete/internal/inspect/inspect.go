// Package inspect answers questions about rules that several commands ask.
package inspect

import (
	"maps"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

// UsedAttributes returns the names that some rule or override reads, and those
// from which they are derived.
func UsedAttributes(set rules.Set) map[string]bool {
	used := map[string]bool{}
	use := func(names ...string) {
		for _, name := range names {
			used[name] = true
		}
	}
	for i := range set.Rules {
		r := &set.Rules[i]
		use(r.Key...)
		use(r.Fair.By...)
		use(r.Fair.Weight)
		use(slices.Collect(maps.Keys(r.Match))...)
		use(r.Cost.Attribute(), r.From.Limit, r.From.Burst, r.From.Timezone, r.From.ResetDay)
		for j := range r.Overrides {
			o := &r.Overrides[j]
			use(slices.Collect(maps.Keys(o.Match))...)
			use(o.Cost.Attribute())
		}
	}
	for _, name := range slices.Collect(maps.Keys(used)) {
		for _, a := range Chain(set, name) {
			use(Input(set, a))
		}
	}
	delete(used, "") // a field that names no attribute
	return used
}

// Adapts reports whether the rule or one of its overrides has an adaptive limit.
func Adapts(r *rules.Rule) bool {
	return anyLimit(r, func(l mete.Limit) bool {
		_, adaptive := l.Adaptive()
		return adaptive
	})
}

// HoldsSlots reports whether the rule or one of its overrides limits concurrency.
func HoldsSlots(r *rules.Rule) bool {
	return anyLimit(r, func(l mete.Limit) bool { return l.Algorithm() == mete.AlgConcurrency })
}

func anyLimit(r *rules.Rule, fits func(mete.Limit) bool) bool {
	return fits(r.Limit) || slices.ContainsFunc(r.Overrides, func(o rules.Override) bool { return fits(o.Limit) })
}
