package replay

import (
	"slices"
	"time"
)

// binWidths are round numbers of seconds, each a multiple of the one before.
// Past the last, widths double.
var binWidths = []int64{1, 2, 10, 30, 60, 120, 600, 1800, 3600, 7200, 21600, 43200, 86400}

// A history counts requests over time, in bins that widen as the log goes on.
type history struct {
	start, width      int64 // in seconds
	offered, admitted []int64
}

func newHistory(second int64) *history { return &history{start: second, width: 1} }

func (h *history) add(second int64, admitted bool) {
	i := h.reach(second)
	h.offered[i]++
	if admitted {
		h.admitted[i]++
	}
}

// reach makes room for a second, and returns its bin.
func (h *history) reach(second int64) int {
	for second-h.start >= MaxBins*h.width {
		h.widen()
	}
	i := int((second - h.start) / h.width)
	for len(h.offered) <= i {
		h.offered = append(h.offered, 0)
		h.admitted = append(h.admitted, 0)
	}
	return i
}

func (h *history) widen() {
	wider := history{width: 2 * h.width}
	if i := slices.IndexFunc(binWidths, func(w int64) bool { return w > h.width }); i >= 0 {
		wider.width = binWidths[i]
	}
	wider.start = h.start - h.start%wider.width
	for i := range h.offered {
		j := wider.reach(h.start + int64(i)*h.width)
		wider.offered[j] += h.offered[i]
		wider.admitted[j] += h.admitted[i]
	}
	*h = wider
}

func (h *history) timeline(last int64) *Timeline {
	if h == nil {
		return nil
	}
	h.reach(last)
	return &Timeline{Start: time.Unix(h.start, 0).UTC(), BinSeconds: h.width, Offered: h.offered, Admitted: h.admitted}
}
