package algo

import (
	"math/rand/v2"
	"testing"
)

func TestAPackedBucketDecidesAsAnUnpackedOne(t *testing.T) {
	r, packed := rand.New(rand.NewPCG(1, 1)), 0
	upTo := func(bits int) int64 { return 1 + r.Int64N(1<<r.IntN(bits)) }
	for range 5000 {
		l := Limit{Kind: TokenBucket + Kind(r.IntN(2)), Count: upTo(49), Period: 1000 * upTo(35), Capacity: upTo(49)}
		now := int64(1e15)
		p, ok := l.Packing(now)
		if !ok || !l.RefillsWithin(MaxWait/10) {
			continue
		}
		var s State
		l.Advance(&s, now, 0)
		l.Charge(&s, 1+r.Int64N(l.Capacity)>>r.IntN(50))
		for word, step := p.Pack(s.Head), 0; word != 0 && s.IsHead() && step < 100; step++ {
			packed++
			if p.Unpack(word) != s.Head {
				t.Fatalf("%+v: the word holds %+v, want %+v", l, p.Unpack(word), s.Head)
			}
			now += (upTo(30) - 2) * r.Int64N(2) // now and then a stale reading
			next, want := p.Step(word, now), s
			if next == 0 {
				continue
			}
			l.Advance(&want, max(now, s.At), 0)
			if !l.Passes(&want) {
				t.Fatalf("%+v admitted at %d after %+v", l, now, s.Head)
			}
			l.Charge(&want, 1)
			word, s = next, want
		}
	}
	if packed < 50_000 {
		t.Errorf("only %d states were packed", packed)
	}
}
