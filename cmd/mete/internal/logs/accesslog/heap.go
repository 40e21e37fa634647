package accesslog

import (
	"slices"
)

type heldBatch struct {
	next int64 // the time of its next request
	*batch
}

// batchHeap has the batch with the earliest request first.
type batchHeap []heldBatch

func (h batchHeap) Less(i, j int) bool {
	a, b := &h[i], &h[j]
	if a.next != b.next {
		return a.next < b.next
	}
	if a.log != b.log {
		return a.log < b.log
	}
	return a.records[0].line < b.records[0].line
}

func (h batchHeap) Len() int { return len(h) }

func (h batchHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h *batchHeap) Push(b any) { *h = append(*h, b.(heldBatch)) }

func (h *batchHeap) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}
