package replay

import (
	"cmp"
	"slices"
	"time"
)

// highestPeaks are those of the few keys that peaked highest, in order. Of equal
// peaks, the earlier comes first.
type highestPeaks []hashedPeak

type hashedPeak struct {
	hash uint64
	KeyPeak
}

// raise notes a key's new peak, and calls name only for a newcomer.
func (h *highestPeaks) raise(hash uint64, peak, now int64, name func() string) {
	if len(*h) == ranked && peak <= (*h)[ranked-1].Peak {
		return
	}
	i := slices.IndexFunc(*h, func(p hashedPeak) bool { return p.hash == hash })
	if i < 0 {
		i = min(len(*h), ranked-1)
		*h = append((*h)[:i], hashedPeak{hash, KeyPeak{Name: name()}})
	}
	(*h)[i].Peak = peak
	(*h)[i].At = time.UnixMicro(now).UTC()
	slices.SortStableFunc(*h, func(a, b hashedPeak) int { return cmp.Compare(b.Peak, a.Peak) })
}

func (h highestPeaks) list() []KeyPeak {
	list := make([]KeyPeak, len(h))
	for i, p := range h {
		list[i] = p.KeyPeak
	}
	return list
}
