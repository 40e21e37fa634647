package policy

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/mete/mete"
)

func TestDollarsAreExactAndRoundedUpOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	amount := func() int64 { return random.Int64N(1 << random.IntN(48)) }
	for range 20_000 {
		p := Price{Input: amount(), CachedInput: amount(), CacheWrite: amount(), Output: amount()}
		fresh, cached, written, output := amount(), amount(), amount(), amount()
		sum := big.NewInt(999_999)
		for _, part := range [][2]int64{{fresh, p.Input}, {cached, p.CachedInput}, {written, p.CacheWrite}, {output, p.Output}} {
			sum.Add(sum, new(big.Int).Mul(big.NewInt(part[0]), big.NewInt(part[1])))
		}
		want := int64(mete.MaxUnits)
		if sum.Div(sum, big.NewInt(1e6)).IsInt64() {
			want = min(want, sum.Int64())
		}
		used := Tokens{Input: fresh + cached + written, CachedInput: cached, CacheWrite: written, Output: output}
		if got := p.Dollars(used); got != want {
			t.Fatalf("%+v at %+v is %d, want %d", used, p, got, want)
		}
	}
}

func TestSenselessTokenCountsGiveCostsInRange(t *testing.T) {
	for used, want := range map[Tokens]int64{
		{Input: -5, Output: 3}:                        3,
		{Input: 1, CachedInput: 7}:                    7,
		{Input: math.MaxInt64, Output: math.MaxInt64}: mete.MaxUnits,
	} {
		if got := used.Total(); got != want {
			t.Errorf("%+v is %d in all, want %d", used, got, want)
		}
	}
}
