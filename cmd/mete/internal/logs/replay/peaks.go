package replay

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	"github.com/mete/mete/rules"
)

const (
	// Once a key has so many offers, those within this fraction of a period leave it together.
	offersPerPeriod = 1000
	// So few keys are always followed, however many offers they have.
	fewKeys = 64
	// A key's units stop here, so that they cannot overflow.
	mostUnits = 1 << 60
)

// A peakFinder follows how many units each key has offered in the last period.
// When it runs out of room it keeps to half of the keys, chosen by their hashes.
type peakFinder struct {
	rule    *rules.Rule
	room    int    // for keys
	oneIn   uint64 // a power of two; one key in so many is followed
	keys    map[uint64]*keyLoad
	offers  agenda[*offer]
	highest highestPeaks
}

type keyLoad struct {
	hash        uint64
	units, peak int64
	offers      int // that still count
	newest      *offer
}

type offer struct {
	key          *keyLoad
	units, until int64
}

func newPeakFinder(rule *rules.Rule, room int) *peakFinder {
	return &peakFinder{rule: rule, room: room, oneIn: 1, keys: map[uint64]*keyLoad{}}
}

// addRequest leaves out a request that the rule would refund for its status.
func (p *peakFinder) addRequest(a *rules.Applied, logged *accesslog.Request) {
	statuses := p.rule.CountStatus
	hasStatus := logged.Status >= 100 && logged.Status <= 599
	if len(statuses) > 0 && hasStatus && !slices.Contains(statuses, logged.Status) {
		return
	}
	p.add(keyHash(a), a.Cost, logged.UnixMicro, p.leaves(a, logged), func() string { return keyName(a) })
}

// add counts a cost from now until a later time.
func (p *peakFinder) add(hash uint64, cost, now, until int64, name func() string) {
	if cost == 0 || !p.follows(hash) {
		return
	}
	for p.offers.hasDue(now) {
		o := p.offers.next().thing
		o.key.units -= o.units
		o.key.offers--
	}
	key := p.keys[hash]
	if key == nil {
		key = &keyLoad{hash: hash}
		p.keys[hash] = key
	}
	cost = min(cost, mostUnits-key.units)
	key.units += cost
	if key.units > key.peak {
		key.peak = key.units
		p.highest.raise(hash, key.peak, now, name)
	}

	if key.newest != nil && p.mayJoin(key.newest, now, until) {
		key.newest.units += cost
		return
	}
	key.newest = &offer{key: key, units: cost, until: until}
	key.offers++
	p.offers.add(until, key.newest)
	tooManyKeys := len(p.keys) > p.room
	tooManyOffers := len(p.offers) > 4*p.room && len(p.keys) > fewKeys
	if tooManyKeys || tooManyOffers {
		p.thin()
	}
}

// leaves returns when an offer stops counting against the limit.
func (p *peakFinder) leaves(a *rules.Applied, logged *accesslog.Request) int64 {
	limit := &p.rule.Limit
	switch limit.Algorithm() {
	case mete.AlgConcurrency:
		return logged.UnixMicro + logged.Duration.Microseconds()
	case mete.AlgFixedWindow:
		if limit.Calendar() != 0 && a.Limit.Calendar() == limit.Calendar() {
			limit = &a.Limit // it has the key's own time zone and reset day
		}
		return limit.WindowEnd(time.UnixMicro(logged.UnixMicro)).UnixMicro()
	default:
		return logged.UnixMicro + limit.Period().Microseconds()
	}
}

// mayJoin reports whether o still counts, and leaves at until or just before.
func (p *peakFinder) mayJoin(o *offer, now, until int64) bool {
	var slack int64
	if o.key.offers >= offersPerPeriod {
		slack = p.rule.Limit.Period().Microseconds() / offersPerPeriod
	}
	return now < o.until && o.until <= until && until <= o.until+slack
}

func (p *peakFinder) follows(hash uint64) bool { return hash&(p.oneIn-1) == 0 }

func (p *peakFinder) thin() {
	p.oneIn *= 2
	maps.DeleteFunc(p.keys, func(hash uint64, _ *keyLoad) bool { return !p.follows(hash) })
	var kept agenda[*offer]
	for _, o := range p.offers {
		if p.follows(o.thing.key.hash) {
			kept.add(o.at, o.thing)
		}
	}
	p.offers = kept
}

func (p *peakFinder) peaks() *Peaks {
	limit := p.rule.Limit
	out := &Peaks{
		Limit:         limit.Count(),
		PeriodSeconds: limit.Period().Seconds(),
		FixedWindows:  limit.Algorithm() == mete.AlgFixedWindow,
		Calendar:      limit.Calendar().String(),
		Statuses:      p.rule.CountStatus,
		Dollars:       p.rule.CountsDollars(),
		Highest:       p.highest.list(),
		SampledOneIn:  int64(p.oneIn),
	}
	highest := out.Limit + 1
	for _, key := range p.keys {
		highest = max(highest, key.peak)
	}
	out.Bins = peakBins(out.Limit, highest)
	for _, key := range p.keys {
		i, _ := slices.BinarySearchFunc(out.Bins, key.peak, func(b PeakBin, peak int64) int {
			return cmp.Compare(b.To, peak)
		})
		out.Bins[i].Keys += out.SampledOneIn
		out.Keys += out.SampledOneIn
		if key.peak > out.Limit {
			out.Over += out.SampledOneIn
		}
	}
	return out
}

// peakBins returns empty bins up to highest, each a quarter as wide as its start.
// One ends at the limit.
func peakBins(limit, highest int64) (bins []PeakBin) {
	for from := int64(1); from <= highest; {
		to := from + from/4
		if from <= limit {
			to = min(to, limit)
		}
		bins = append(bins, PeakBin{From: from, To: to})
		from = to + 1
	}
	return bins
}
