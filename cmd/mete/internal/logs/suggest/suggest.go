// Package suggest finds the tightest limits that would have spared most of the
// keys in logged traffic, and writes them as a rule file.
package suggest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

// Options are the settings of a [Run].
type Options struct {
	Key Key
	// Short and Long are the periods of the two limits. A Long of 0 is the longest
	// of a day, an hour and a minute that the traffic covers twice, if any.
	Short, Long time.Duration
	// MaxMemory is the budget, in bytes, for the keys and their requests.
	MaxMemory int64
}

// A Suggestion is a rule set, and what it would have refused.
type Suggestion struct {
	key            Key
	requests, keys int64
	first, last    time.Time
	notes          []string
	tiers          []tier // the enforced one first
}

// A tier is rules that spare a share of the keys between them.
type tier struct {
	share  string
	shadow bool
	rules  []rule
	toll   toll // if it alone were enforced
}

type rule struct {
	name  string
	limit mete.Limit
	toll  toll // beside all the other rules
}

// note adds a comment to the head of the file. It may hold any text.
func (s *Suggestion) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func suggestFor(ctx context.Context, hs *histories, o Options) (*Suggestion, error) {
	s := &Suggestion{
		key:      o.Key,
		requests: hs.requests,
		keys:     int64(len(hs.all)),
		first:    time.UnixMicro(hs.first),
		last:     time.UnixMicro(hs.last),
	}
	search := search{keys: hs.all}
	search.periods[short] = o.Short
	search.periods[long] = cmp.Or(o.Long, longPeriod(o.Short, s.last.Sub(s.first)))
	loose, err := search.tightest(ctx, len(hs.all)/1000)
	if err != nil {
		return nil, err
	}
	strict, err := search.tightest(ctx, len(hs.all)/100)
	if err != nil {
		return nil, err
	}

	// No count of the strict tier is the larger, so its keys are all that matter.
	hit, err := search.refused(ctx, strict, math.MaxInt)
	if err != nil {
		return nil, err
	}
	s.tiers = []tier{search.tier("99.9%", "", loose)}
	if strict == loose {
		s.note("Sparing only 99%% of keys would allow no tighter limits.")
	} else {
		shadow := search.tier("99%", "-strict", strict)
		shadow.shadow = true
		s.tiers = append(s.tiers, shadow)
	}
	s.caution(search.periods)
	return s, s.assess(ctx, hit)
}

// longPeriod returns the longest round period above short that the traffic covers twice, or 0.
func longPeriod(short, covered time.Duration) time.Duration {
	for _, period := range []time.Duration{notation.Day, time.Hour, time.Minute} {
		if period > short && covered >= 2*period {
			return period
		}
	}
	return 0
}

func (s *search) tier(share, suffix string, c counts) tier {
	t := tier{share: share}
	for horizon, name := range [horizons]string{"burst", "sustained"} {
		if c[horizon] > 0 {
			t.rules = append(t.rules, rule{name: name + suffix, limit: s.limit(horizon, c[horizon])})
		}
	}
	return t
}

// assess fills in the tolls.
func (s *Suggestion) assess(ctx context.Context, hit []*history) error {
	var all []mete.Charge
	for i := range s.tiers {
		t := &s.tiers[i]
		var alone []mete.Charge
		for _, r := range t.rules {
			c := mete.Charge{Key: mete.NewKey(r.name), Limit: r.limit}
			alone = append(alone, c)
			c.Shadow = t.shadow
			all = append(all, c)
		}
		_, together, err := tolls(ctx, hit, alone)
		if err != nil {
			return err
		}
		t.toll = together
	}
	each, _, err := tolls(ctx, hit, all)
	if err != nil {
		return err
	}
	for _, t := range s.tiers {
		for i := range t.rules {
			t.rules[i].toll = each[0]
			each = each[1:]
		}
	}
	return nil
}

// caution notes what makes the limits less sure than they look.
func (s *Suggestion) caution(periods [horizons]time.Duration) {
	switch {
	case s.keys < 100:
		s.note("Too few keys for 99%% or 99.9%% to mean anything: both are every key, " +
			"so the busiest sets the limits, even if it is an abuser.")
	case s.keys < 1000:
		s.note("Too few keys for 99.9%% to mean anything: under 1,000 it is every key, " +
			"so the busiest sets the enforced limits, even if it is an abuser.")
	case s.keys < 10_000:
		s.note("Few keys for 99.9%%: it leaves out only %s, so another log may give quite different limits.",
			words.Plural(s.keys/1000, "key"))
	}
	if longest := slices.Max(periods[:]); s.last.Sub(s.first) < 2*longest {
		s.note("The log is shorter than twice the period of %s, so longer traffic may well be refused more.",
			period(longest))
	} else if periods[long] == 0 {
		s.note("The log is too short to suggest a sustained limit as well.")
	}
	if slices.Contains(s.key.names, rules.AttrIP) {
		s.note("Behind a proxy, add client.trusted_proxies, or all clients will share its address.")
	}
}
