package replay

import (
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
)

// A peakFinder follows how many units each key has offered in the last period.
// When it runs out of room it keeps to half of the keys, chosen by their hashes.
type peakFinder struct {
	limit  mete.Limit
	room   int
	oneIn  uint64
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
	cost = min(cost, 1<<60-key.units)
	key.units += cost
	key.peak = max(key.peak, key.units)

	period := p.limit.Period().Microseconds()
	until := now + period
	switch p.limit.Algorithm() {
	case mete.AlgConcurrency:
		until = now + lasts.Microseconds()
	case mete.AlgFixedWindow:
		until = p.limit.WindowEnd(time.UnixMicro(now)).UnixMicro()
	}
	if o := key.newest; o != nil && o.until > now && until >= o.until && until-o.until <= period/offersPerPeriod {
		o.units += cost
		return
	}
	key.newest = &offer{key, cost, until}
	p.offers.add(until, key.newest)
	if len(p.keys) > p.room || len(p.offers) > 4*p.room && len(p.keys) > fewKeys {
		p.thin()
	}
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
	for from := int64(1); from <= highest; {
		to := from + from/4
		if from <= out.Limit {
			to = min(to, out.Limit)
		}
		out.Bins, from = append(out.Bins, PeakBin{From: from, To: to}), to+1
	}
	for _, key := range p.keys {
		i, _ := slices.BinarySearchFunc(out.Bins, key.peak, func(b PeakBin, peak int64) int { return int(min(max(b.To-peak, -1), 1)) })
		out.Bins[i].Keys += out.SampledOneIn
		if out.Keys += out.SampledOneIn; key.peak > out.Limit {
			out.Over += out.SampledOneIn
		}
	}
	return out
}
