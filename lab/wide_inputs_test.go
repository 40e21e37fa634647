package lab

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

// An input is a column of the wide table. Its first keys calls are not timed.
type input struct {
	name, title string
	limit       mete.Limit
	more        []rules.Rule // beside the one with the limit
	cost        int64
	keys        int
	key         func(call int) string
	refuses     func(call int) bool // nil if all are admitted
	keyless     bool                // it means something for a single budget too
	crowd       bool
	// feature changes the usual rule set, whose first rule has the limit and first attribute the key.
	feature func(*testing.B, *rules.Set)
	settles bool // each call holds its cost, and then settles at realCost
}

const (
	usualKeys  = 1000
	tapeLength = 10_000_000
)

// tape lays n keys end to end, as if they came off the network, and repeats them.
func tape(n int, prefix string, id func(i int) int) func(int) string {
	width := len(prefix) + 8
	b := make([]byte, 0, n*width)
	for i := range n {
		b = strconv.AppendInt(append(b, prefix...), int64(10_000_000+id(i)), 10)
	}
	text := string(b)
	return func(call int) string { return text[call%n*width:][:width] }
}

func inOrder(i int) int { return i }

var distinctKeys = sync.OnceValue(func() func(int) string { return tape(tapeLength, "tenant-", inOrder) })

func algorithmInputs() (inputs []input) {
	for _, a := range mete.Algorithms() {
		limit := mete.NewLimit(a, 1_000_000, month)
		switch a {
		case mete.AlgLeakyBucket: // it must drain between calls, or the doors would sleep
			limit = mete.LeakyBucket(1_000_000, time.Second)
		case mete.AlgConcurrency:
			limit = mete.Concurrency(1000)
		default:
		}
		inputs = append(inputs, input{name: string(a), limit: limit, cost: 1, keys: usualKeys, key: tape(usualKeys, "tenant-", inOrder), keyless: true})
	}
	return inputs
}

// awkwardInputs are on token buckets.
func awkwardInputs(crowd int) []input {
	usual, distinct := tape(usualKeys, "tenant-", inOrder), distinctKeys()
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, 1_000_000)
	inputs := []input{
		{name: "skewed", title: "skewed keys", key: tape(1_000_000, "tenant-", func(int) int { return int(zipf.Uint64()) })},
		{name: "long", title: "200-byte keys", key: tape(usualKeys, strings.Repeat("k", 192), inOrder)},
		{name: "new", title: "always a new key", key: distinct},
		{name: "crowd", title: humanize.Comma(int64(crowd)) + " keys", limit: mete.TokenBucket(1000, month), keys: crowd, crowd: true,
			key: func(call int) string { return distinct(call % crowd) }},
		{name: "five", title: "five rules", key: usual, more: []rules.Rule{
			{Name: "monthly", Key: []string{"tenant"}, Limit: mete.CalendarWindow(1e9, mete.Month)},
			{Name: "per-path", Key: []string{"tenant", rules.AttrPath}, Limit: mete.SlidingWindow(1e9, time.Hour)},
			{Name: "per-client", Key: []string{rules.AttrIP}, Limit: mete.SlidingCounter(1e9, time.Hour)},
			{Name: "all", Limit: deepBucket},
		}},
		{name: "costly", title: "cost 10^9", limit: mete.TokenBucket(mete.MaxUnits, month), cost: 1e9, key: usual, keyless: true},
		{name: "refused", title: "90% refused", limit: mete.TokenBucket(1, month), keyless: true,
			refuses: func(call int) bool { return call >= usualKeys && call%10 != 0 },
			key: func(call int) string {
				if call%10 == 0 {
					return distinct(call)
				}
				return usual(call)
			}},
	}
	return withDefaults(inputs)
}

func withDefaults(inputs []input) []input {
	for i := range inputs {
		in := &inputs[i]
		if in.limit == (mete.Limit{}) {
			in.limit = deepBucket
		}
		in.cost, in.keys = max(in.cost, 1), max(in.keys, usualKeys)
	}
	return inputs
}
