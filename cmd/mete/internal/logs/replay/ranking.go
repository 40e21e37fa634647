package replay

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/axiomhq/hyperloglog"
)

const ranked = 10 // names in a Ranking

var seed = maphash.MakeSeed()

// A counter finds the most frequent of any number of things, known by their
// hashes. It is exact until it fills. From then on it is Space-Saving: the
// lighter half goes, and newcomers start at the weight of what went.
type counter struct {
	room    int
	entries []counted
	places  map[uint64]int32    // in entries, by hash
	floor   int64               // the greatest weight that has been dropped
	all     *hyperloglog.Sketch // nil while exact
}

type counted struct {
	hash          uint64
	count, weight int64 // count is the part of weight that is surely this one's
	name          string
	rules         []string // that refused it, if the counter spans several
}

// label is the name, after the first few rules.
func (c *counted) label() string {
	const most = 3
	if len(c.rules) == 0 {
		return c.name
	}
	label := strings.Join(c.rules[:min(len(c.rules), most)], ", ")
	if more := len(c.rules) - most; more > 0 {
		label += " and " + comma(int64(more)) + " more"
	}
	return label + ": " + c.name
}

// add counts one occurrence, and calls name only for a newcomer. The result
// holds until the next call.
func (c *counter) add(hash uint64, name func() string) *counted {
	if i, ok := c.places[hash]; ok {
		c.entries[i].count++
		c.entries[i].weight++
		return &c.entries[i]
	}
	if c.places == nil {
		c.places = map[uint64]int32{}
	} else if len(c.entries) == c.room {
		c.halve()
	}
	if c.all != nil {
		c.all.InsertHash(hash)
	}
	c.places[hash] = int32(len(c.entries))
	c.entries = append(c.entries, counted{hash: hash, count: 1, weight: c.floor + 1, name: name()})
	return &c.entries[len(c.entries)-1]
}

func (c *counter) halve() {
	if c.all == nil {
		c.all = hyperloglog.New16NoSparse()
		for _, e := range c.entries {
			c.all.InsertHash(e.hash)
		}
	}
	slices.SortFunc(c.entries, func(a, b counted) int { return cmp.Compare(b.weight, a.weight) })
	c.floor = c.entries[c.room/2].weight
	c.entries = c.entries[:c.room/2]
	clear(c.places)
	for i, e := range c.entries {
		c.places[e.hash] = int32(i)
	}
}

func (c *counter) distinct() Distinct {
	if c.all == nil {
		return Distinct{Count: int64(len(c.entries))}
	}
	return Distinct{Count: int64(c.all.Estimate()), Estimated: true}
}

func (c *counter) ranking() Ranking {
	all := make([]Ranked, len(c.entries))
	for i, e := range c.entries {
		all[i] = Ranked{e.label(), e.count}
	}
	slices.SortFunc(all, func(a, b Ranked) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), strings.Compare(a.Name, b.Name))
	})
	top := slices.Clone(all[:min(len(all), ranked)])
	return Ranking{Top: top, More: c.distinct().plus(-len(top)), AtLeast: c.all != nil}
}

func (d Distinct) plus(n int) Distinct { return Distinct{d.Count + int64(n), d.Estimated} }
