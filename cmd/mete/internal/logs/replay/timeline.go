package replay

import (
	"slices"
	"time"

	"github.com/mete/mete"
)

// binWidths are round numbers of seconds, each a multiple of the one before.
// Past the last, widths double.
var binWidths = []int64{1, 2, 10, 30, 60, 120, 600, 1800, 3600, 7200, 21600, 43200, secondsPerDay}

const (
	secondsPerDay = 86400
	// mostBins leaves room for strays beside a full timeline.
	mostBins = MaxBins + 100
)

func wider(width int64) int64 {
	if i := slices.IndexFunc(binWidths, func(w int64) bool { return w > width }); i >= 0 {
		return binWidths[i]
	}
	return 2 * width
}

// A history counts requests over time, in bins that widen as the log goes on.
// It keeps no empty bins, so a line with a wild date does not widen them.
type history struct {
	width int64 // in seconds
	bins  []bin // in order of time
}

type bin struct {
	start int64
	Counts
}

func newHistory() *history { return &history{width: 1} }

func (h *history) add(second int64, d *mete.Decision) {
	for len(h.bins) > mostBins {
		h.widen()
	}
	h.binOf(second).add(d)
}

// binOf returns the bin of a second that is in the last bin, or after it.
func (h *history) binOf(second int64) *bin {
	if len(h.bins) == 0 || second >= h.bins[len(h.bins)-1].start+h.width {
		h.bins = append(h.bins, bin{start: second - second%h.width})
	}
	return &h.bins[len(h.bins)-1]
}

func (h *history) widen() {
	narrow := h.bins
	*h = history{width: wider(h.width)}
	for _, b := range narrow {
		h.binOf(b.start).include(b.Counts)
	}
}

// A frame is the bins that all the timelines of a summary have.
type frame struct{ start, width, bins int64 }

// frame returns bins for all but the strays. No rule's history is coarser than
// that of all requests, so each fits them.
func (h *history) frame() frame {
	if h == nil || len(h.bins) == 0 {
		return frame{width: 1}
	}
	body := h.withoutStrays()
	first, last := body[0].start, body[len(body)-1].start
	width := h.width
	for last/width-first/width >= MaxBins {
		width = wider(width)
	}
	return frame{start: first - first%width, width: width, bins: last/width - first/width + 1}
}

// withoutStrays returns the shortest run of bins that has three quarters of the
// requests, and is far from all others: by a day, and by ten times its length.
func (h *history) withoutStrays() []bin {
	before := make([]int64, len(h.bins)+1) // the requests before each bin
	for i, b := range h.bins {
		before[i+1] = before[i] + b.Requests
	}
	total := before[len(h.bins)]
	body := h.bins
	for from := range h.bins {
		for to := from + 1; to <= len(h.bins); to++ {
			run := h.bins[from:to]
			far := max(secondsPerDay, 10*h.length(run))
			hasMost := 4*(before[to]-before[from]) >= 3*total
			if hasMost && h.isSilentAt(from, far) && h.isSilentAt(to, far) && h.length(run) < h.length(body) {
				body = run
			}
		}
	}
	return body
}

func (h *history) length(run []bin) int64 { return run[len(run)-1].start + h.width - run[0].start }

// isSilentAt reports whether so many seconds lie between bin i and the one before it.
func (h *history) isSilentAt(i int, seconds int64) bool {
	return i == 0 || i == len(h.bins) || h.bins[i].start-h.bins[i-1].start >= seconds
}

func (h *history) timeline(f frame) *Timeline {
	if h == nil {
		return nil
	}
	t := NewTimeline(time.Unix(f.start, 0), f.width, f.bins)
	for _, b := range h.bins {
		i := (b.start - f.start) / f.width
		switch {
		case b.start < f.start:
			t.Before.include(b.Counts)
		case i >= f.bins:
			t.After.include(b.Counts)
		default:
			t.Offered[i] += b.Requests
			t.Admitted[i] += b.Allowed
			t.Refused[i] += b.Refused
		}
	}
	return t
}

// NewTimeline returns so many empty bins.
func NewTimeline(start time.Time, binSeconds, bins int64) *Timeline {
	return &Timeline{
		Start:      start.UTC(),
		BinSeconds: binSeconds,
		Offered:    make([]int64, bins),
		Admitted:   make([]int64, bins),
		Refused:    make([]int64, bins),
	}
}
