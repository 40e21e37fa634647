package notation

import (
	"math/big"

	"github.com/mete/mete"
)

// Scale gives l the burst or queue that the rule states, in the ratio of their rates:
// rounded down, and at least 1. A queue of 0 stays so.
func Scale(l, rule mete.Limit) mete.Limit {
	if l.Count() == 0 || rule.Count() == 0 {
		return l
	}
	// Stating an option again changes a limit only if it was not stated.
	switch algorithm := rule.Algorithm(); {
	case algorithm == mete.AlgTokenBucket && rule.WithBurst(rule.Capacity()) == rule:
		return l.WithBurst(scaled(rule.Capacity(), &l, &rule))
	case algorithm == mete.AlgLeakyBucket && rule.WithQueue(rule.Capacity()-1) == rule:
		return l.WithQueue(scaled(rule.Capacity()-1, &l, &rule))
	}
	return l
}

// scaled returns size times the rate of to, over that of from.
func scaled(size int64, to, from *mete.Limit) int64 {
	if size == 0 {
		return 0
	}
	var product, n, divisor big.Int
	product.Mul(big.NewInt(size), big.NewInt(to.Count()))
	n.Mul(&product, big.NewInt(from.Period().Microseconds()))
	divisor.Mul(big.NewInt(from.Count()), big.NewInt(to.Period().Microseconds()))
	n.Quo(&n, &divisor)
	if !n.IsInt64() {
		return mete.MaxUnits
	}
	return min(max(n.Int64(), 1), mete.MaxUnits)
}
