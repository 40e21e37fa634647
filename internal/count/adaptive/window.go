package adaptive

import "time"

const (
	minSamples = 32
	maxSamples = 1000
	precision  = 0.04 // the mean latency's standard error, as a share of it
)

// window sums the requests that finished under one limit. Failures have no
// latency in it, as a quick error says nothing of the queue.
type window struct {
	all, served  float64
	sum, squares float64 // of latencies
	slots        float64 // held as each finished, summed
}

func (w *window) add(latency time.Duration, failed bool, inFlight int64) {
	w.all++
	w.slots += float64(inFlight)
	if !failed {
		l := float64(max(latency, 1))
		w.served++
		w.sum += l
		w.squares += l * l
	}
}

// full reports whether the window spans a round of requests and its mean can
// be trusted, which takes longer the noisier the latencies are.
func (w *window) full() bool {
	switch {
	case w.all >= maxSamples:
		return true
	case w.all < minSamples || w.all < w.inFlight():
		return false
	}
	if w.served == 0 {
		return true
	}
	squaredError := w.squares/(w.sum*w.sum) - 1/w.served // of the mean, as a share of it
	return squaredError <= precision*precision
}

func (w *window) latency() float64  { return w.sum / w.served }
func (w *window) inFlight() float64 { return w.slots / w.all }
func (w *window) failures() float64 { return 1 - w.served/w.all }
