package top

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/rules"
)

// A Ranking has the keys of all rules in one list: those that were really
// refused, the most first, and then those of shadow rules.
type Ranking struct {
	WindowMS int64               `json:"window_ms"`
	Keys     paging.List[Ranked] `json:"keys"`
	// Unlisted counts the refusals of keys that were too rare to keep.
	Unlisted uint64 `json:"unlisted"`
}

// A Ranked key has its rule, and the Names of its attributes in the rule's order.
type Ranked struct {
	Key
	Rule   string   `json:"rule"`
	Shadow bool     `json:"shadow"`
	Names  []string `json:"names"`
}

// Ranking returns part of the list of the keys that pass the filter. It holds
// only the leaders meanwhile, and describes only the keys that it returns.
func (t *Tracker) Ranking(filter paging.Filter, window paging.Window) Ranking {
	now := time.Since(t.epoch)
	ranking := Ranking{WindowMS: covered(now).Milliseconds()}
	best := leaders{wanted: window.End()}
	for rule, r := range t.readings(now) {
		ranking.Unlisted += r.unlisted()
		for _, e := range r.entries {
			if filter.PassesKey(rule.Name, e.parts) {
				best.offer(candidate{entry: e, rule: rule, shadow: r.shadow})
			}
		}
	}
	best.trim()
	ranking.Keys = paging.Map(paging.Cut(best.list, window), func(c candidate) Ranked {
		return Ranked{Key: c.describe(now), Rule: c.rule.Name, Shadow: c.shadow, Names: c.rule.Key}
	})
	ranking.Keys.Total = best.offered
	return ranking
}

type candidate struct {
	entry
	rule   *rules.Rule
	shadow bool
}

// byRank breaks ties by name, so that pages neither skip nor repeat a key.
func byRank(a, b candidate) int {
	switch {
	case a.shadow && !b.shadow:
		return 1
	case b.shadow && !a.shadow:
		return -1
	case a.count != b.count:
		return cmp.Compare(b.count, a.count)
	case a.rule != b.rule:
		return strings.Compare(a.rule.Name, b.rule.Name)
	}
	return slices.CompareFunc(a.parts, b.parts, func(a, b rules.KeyPart) int {
		return strings.Compare(a.Value, b.Value)
	})
}

// leaders finds the first of many candidates, in room for twice as many as are wanted.
type leaders struct {
	wanted  int
	offered int
	list    []candidate
	trimmed bool // list starts with the wanted number, in order
}

func (l *leaders) offer(c candidate) {
	l.offered++
	if l.trimmed && byRank(c, l.list[l.wanted-1]) > 0 {
		return
	}
	l.list = append(l.list, c)
	if len(l.list)/2 >= l.wanted {
		l.trim()
	}
}

func (l *leaders) trim() {
	slices.SortFunc(l.list, byRank)
	l.trimmed = len(l.list) >= l.wanted
	l.list = l.list[:min(len(l.list), l.wanted)]
}
