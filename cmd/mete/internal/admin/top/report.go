package top

import (
	"cmp"
	"fmt"
	"slices"
)

// A Report is the body of /v1/top. It covers the last WindowMS milliseconds.
type Report struct {
	WindowMS int64  `json:"window_ms"`
	Rules    []Rule `json:"rules"`
}

// A Rule has its refusals in all, and the keys with the most.
type Rule struct {
	Rule    string   `json:"rule"`
	Shadow  bool     `json:"shadow"`
	Key     []string `json:"key"`
	Refused uint64   `json:"refused"`
	Keys    []Key    `json:"keys"`
	// MoreKeys is how many are known beyond the last of Keys.
	MoreKeys int `json:"more_keys"`
}

// A Key was last refused LastRefusedMS ago, and Banned says whether by a ban.
type Key struct {
	Attributes    map[string]string `json:"attributes"`
	Refused       uint64            `json:"refused"`
	Banned        bool              `json:"banned"`
	LastRefusedMS int64             `json:"last_refused_ms"`
}

// keep sorts the keys, and drops all but n from an offset.
func (r *Rule) keep(offset, n int) {
	slices.SortStableFunc(r.Keys, func(a, b Key) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(a.LastRefusedMS, b.LastRefusedMS))
	})
	rest := r.Keys[min(offset, len(r.Keys)):]
	r.Keys = rest[:min(n, len(rest))]
	r.MoreKeys = len(rest) - len(r.Keys)
}

// Merge adds up several nodes' reports, and keeps n keys of each rule, from an offset.
// A rule that differs in its key or in being a shadow, as in a rollout, is listed twice.
func Merge(reports []Report, offset, n int) Report {
	all := Report{Rules: []Rule{}}
	places := map[string]int{} // in all.Rules
	for _, report := range reports {
		all.WindowMS = max(all.WindowMS, report.WindowMS)
		for _, rule := range report.Rules {
			id := fmt.Sprintf("%q%t%q", rule.Rule, rule.Shadow, rule.Key)
			if _, listed := places[id]; !listed {
				places[id] = len(all.Rules)
				all.Rules = append(all.Rules, Rule{Rule: rule.Rule, Shadow: rule.Shadow, Key: rule.Key})
			}
			sum := &all.Rules[places[id]]
			sum.Refused += rule.Refused
			sum.Keys = append(sum.Keys, rule.Keys...)
		}
	}
	for i := range all.Rules {
		rule := &all.Rules[i]
		rule.Keys = mergeKeys(rule.Keys)
		rule.keep(offset, n)
	}
	return all
}

// mergeKeys adds up the keys that have the same attributes.
func mergeKeys(keys []Key) []Key {
	merged := []Key{}
	places := map[string]int{} // in merged
	for _, key := range keys {
		id := fmt.Sprintf("%q", key.Attributes)
		if i, listed := places[id]; listed {
			merged[i].add(key)
			continue
		}
		places[id] = len(merged)
		merged = append(merged, key)
	}
	return merged
}

func (k *Key) add(other Key) {
	k.Refused += other.Refused
	if other.LastRefusedMS < k.LastRefusedMS {
		k.Banned = other.Banned
		k.LastRefusedMS = other.LastRefusedMS
	}
}
