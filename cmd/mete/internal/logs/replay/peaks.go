package replay

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mete/mete"
)

const (
	// A key's offers within this fraction of a period leave the period together.
	offersPerPeriod = 1000
	// So few keys are always followed, however many offers they have.
	fewKeys = 64
	// A key's units stop here, so that they cannot overflow.
	mostUnits = 1 << 60
)

// A peakFinder follows how many units each key has offered in the last period.
// When it runs out of room it keeps to half of the keys, chosen by their hashes.
type peakFinder struct {
	limit  mete.Limit
	room   int    // for keys
	oneIn  uint64 // a power of two; one key in so many is followed
	keys   map[uint64]*keyLoad
	offers agenda[*offer]
}

type keyLoad struct {
	hash        uint64
	units, peak int64
	newest      *offer
}

type offer struct {
	key          *keyLoad
	units, until int64
}

func newPeakFinder(limit mete.Limit, room int) *peakFinder {
	return &peakFinder{limit: limit, room: room, oneIn: 1, keys: map[uint64]*keyLoad{}}
}

func (p *peakFinder) add(hash uint64, cost, now int64, lasts time.Duration) {
	if cost == 0 || !p.follows(hash) {
		return
	}
	for p.offers.hasDue(now) {
		o := p.offers.next().thing
		o.key.units -= o.units
	}
	key := p.keys[hash]
	if key == nil {
		key = &keyLoad{hash: hash}
		p.keys[hash] = key
	}
	cost = min(cost, mostUnits-key.units)
	key.units += cost
	key.peak = max(key.peak, key.units)

	until := p.leaves(now, lasts)
	if key.newest != nil && p.mayJoin(key.newest, now, until) {
		key.newest.units += cost
		return
	}
	key.newest = &offer{key: key, units: cost, until: until}
	p.offers.add(until, key.newest)
	tooManyKeys := len(p.keys) > p.room
	tooManyOffers := len(p.offers) > 4*p.room && len(p.keys) > fewKeys
	if tooManyKeys || tooManyOffers {
		p.thin()
	}
}

// leaves returns when an offer stops counting against the limit.
func (p *peakFinder) leaves(now int64, lasts time.Duration) int64 {
	switch p.limit.Algorithm() {
	case mete.AlgConcurrency:
		return now + lasts.Microseconds()
	case mete.AlgFixedWindow:
		return p.limit.WindowEnd(time.UnixMicro(now)).UnixMicro()
	default:
		return now + p.limit.Period().Microseconds()
	}
}

// mayJoin reports whether o still counts, and leaves at until or just before.
func (p *peakFinder) mayJoin(o *offer, now, until int64) bool {
	slack := p.limit.Period().Microseconds() / offersPerPeriod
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
	out := &Peaks{Limit: p.limit.Count(), PeriodSeconds: p.limit.Period().Seconds(), SampledOneIn: int64(p.oneIn)}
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
