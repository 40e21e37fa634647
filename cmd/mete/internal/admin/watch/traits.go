package watch

import (
	"maps"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

var noLimit mete.Limit

// isQuota reports whether usage under the limit lasts long enough to be worth a list.
func isQuota(l *mete.Limit) bool {
	isLong := l.Calendar() != 0 || l.Period() >= time.Hour
	return isLong && l.Count() > 0 && l.Algorithm() != mete.AlgConcurrency
}

// traits are what matters here of one rule.
type traits struct {
	quota, dollars, fair, recorded bool
	// limitIsByKey is whether the key alone says what its limit is. A record has nothing else.
	limitIsByKey bool
}

func traitsOf(r *rules.Rule) traits {
	t := traits{
		quota:    isQuota(&r.Limit),
		dollars:  r.CountsDollars(),
		fair:     len(r.Fair.By) > 0,
		recorded: r.Record,
	}
	deciding := []string{r.From.Limit, r.From.Burst, r.From.Timezone, r.From.ResetDay}
	for i := range r.Overrides {
		o := &r.Overrides[i]
		t.quota = t.quota || isQuota(&o.Limit)
		if o.Unlimited || o.Limit != noLimit {
			deciding = slices.AppendSeq(deciding, maps.Keys(o.Match))
		}
	}
	isBeyondKey := func(name string) bool { return name != "" && !slices.Contains(r.Key, name) }
	t.limitIsByKey = !slices.ContainsFunc(deciding, isBeyondKey)
	return t
}

func (t traits) ranksRecords() bool { return t.quota && t.recorded && t.limitIsByKey }

func (t traits) isScanned() bool { return t.ranksRecords() || t.dollars && t.recorded }

// Features counts the rules that each list is about.
type Features struct {
	Quotas  Coverage `json:"quotas"`
	Dollars Coverage `json:"dollars"`
	Fair    int      `json:"fair"`
}

// Coverage says for how many of a list's Rules all keys are Scanned. Under the others,
// it knows only those that this node has decided while somebody looked.
type Coverage struct {
	Rules   int `json:"rules"`
	Scanned int `json:"scanned"`
}

func (f *Features) add(t traits) {
	if t.quota {
		f.Quotas.add(t.ranksRecords())
	}
	if t.dollars {
		f.Dollars.add(t.recorded)
	}
	if t.fair {
		f.Fair++
	}
}

func (c *Coverage) add(isScanned bool) {
	c.Rules++
	if isScanned {
		c.Scanned++
	}
}
