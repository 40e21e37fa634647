package suggest

import (
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete"
)

// A history is one key's requests, in a few bytes each, and what has been learnt
// of the limits that spare them.
type history struct {
	// Each request is a varint: the microseconds since the last, above the bit costFollows.
	packed []byte
	last   int64
	// For each horizon, counts up to refusedAt refuse something, and those from
	// sparedAt on refuse nothing.
	refusedAt, sparedAt [horizons]int64
}

// costFollows is set if a request's cost is not 1, and is the next varint.
const costFollows = 1

// keyBytes is what a key takes before its requests: its history, and its place
// in a map that has just grown.
const keyBytes = 128

// histories holds every key's, within a budget.
type histories struct {
	byKey         map[mete.Key]*history
	all           []*history
	requests      int64
	first, last   int64
	bytes, budget int64
}

// add takes requests in time order.
func (hs *histories) add(key mete.Key, unixMicro, cost int64) error {
	h := hs.byKey[key]
	if h == nil {
		h = new(history)
		hs.byKey[key] = h
		hs.all = append(hs.all, h)
		hs.bytes += keyBytes
	}
	if hs.requests == 0 {
		hs.first = unixMicro
	}
	hs.requests++
	hs.last = max(hs.last, unixMicro)

	before := cap(h.packed)
	h.add(hs.last, cost)
	hs.bytes += int64(cap(h.packed) - before)
	if hs.bytes > hs.budget {
		return fmt.Errorf("the memory budget of %s is full after %s requests from %s keys; "+
			"raise --max-memory, or give fewer logs",
			humanize.IBytes(uint64(hs.budget)), humanize.Comma(hs.requests), humanize.Comma(int64(len(hs.all))))
	}
	return nil
}

func (h *history) add(unixMicro, cost int64) {
	step := (unixMicro - h.last) << 1
	h.last = unixMicro
	if cost == 1 {
		h.packed = binary.AppendVarint(h.packed, step)
	} else {
		h.packed = binary.AppendVarint(h.packed, step|costFollows)
		h.packed = binary.AppendVarint(h.packed, cost)
	}
	for i := range h.sparedAt { // a limit of the whole cost spares it, if there is such a limit
		h.sparedAt[i] = min(h.sparedAt[i]+cost, mete.MaxUnits+1)
	}
}

// requests yields each time, in Unix microseconds, and cost.
func (h *history) requests() iter.Seq2[int64, int64] {
	return func(yield func(int64, int64) bool) {
		var at int64
		for rest := h.packed; len(rest) > 0; {
			step, size := binary.Varint(rest)
			rest = rest[size:]
			cost := int64(1)
			if step&costFollows != 0 {
				cost, size = binary.Varint(rest)
				rest = rest[size:]
			}
			at += step >> 1
			if !yield(at, cost) {
				return
			}
		}
	}
}
