package fairsim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// A Figure is a measure of a run, with its target.
type Figure struct {
	Name   string
	Value  float64
	Target float64
	IsCap  bool // the target is the most that the value may be, not the least
}

func atLeast(target float64, name string, value float64) Figure {
	return Figure{Name: name, Value: value, Target: target}
}

func atMost(target float64, name string, value float64) Figure {
	return Figure{Name: name, Value: value, Target: target, IsCap: true}
}

// Met reports whether the figure meets its target.
func (f Figure) Met() bool {
	if f.IsCap {
		return f.Value <= f.Target
	}
	return f.Value >= f.Target
}

func (f Figure) String() string {
	return fmt.Sprintf("%s: %.2f (target %g)", f.Name, f.Value, f.Target)
}

// Figures returns the case's own figures, and the one that every case has.
func (r Run) Figures() []Figure {
	return append(r.Judge(r), atMost(100, "peak, % of what the plain limit allows", r.peak()))
}

// count returns how many requests of each flow came in the span, and how many of those were admitted.
func (r Run) count(s Span) (offered, admitted []float64) {
	offered = make([]float64, len(r.Flows))
	admitted = make([]float64, len(r.Flows))
	for _, q := range r.Requests {
		if !s.has(q.At) {
			continue
		}
		offered[q.Flow]++
		if q.Admitted {
			admitted[q.Flow]++
		}
	}
	return offered, admitted
}

// Admitted returns the percentage of a flow's requests in the span that were admitted.
func (r Run) Admitted(flow int, s Span) float64 {
	offered, admitted := r.count(s)
	return 100 * admitted[flow] / offered[flow]
}

// Slots returns the mean number of slots that each flow held over the span.
func (r Run) Slots(s Span) []float64 {
	slots := make([]float64, len(r.Flows))
	for _, q := range r.Requests {
		overlap := min(q.freed(), s.To) - max(q.Answered, s.From)
		if q.Admitted && overlap > 0 {
			slots[q.Flow] += overlap.Seconds() / s.seconds()
		}
	}
	return slots
}

// used returns the percentage of the rate, or of the slots, that was used over the span.
func (r Run) used(s Span) float64 {
	count := float64(r.Limit.Count())
	if r.hasSlots() {
		return 100 * sum(r.Slots(s)) / count
	}
	_, admitted := r.count(s)
	return 100 * sum(admitted) / (count * s.seconds())
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}

// maxMin divides a total by weight. What a flow does not ask for is divided among the rest.
func maxMin(total float64, flows []Flow, demands []float64) []float64 {
	weight := func(i int) float64 { return float64(flows[i].weight()) }
	var order []int
	var weights float64
	for i := range flows {
		order = append(order, i)
		weights += weight(i)
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(demands[a]/weight(a), demands[b]/weight(b)) })
	shares := make([]float64, len(flows))
	for _, i := range order {
		shares[i] = min(demands[i], total*weight(i)/weights)
		total -= shares[i]
		weights -= weight(i)
	}
	return shares
}

// shareError returns how far the worst-placed flow was from its weighted max-min
// share of a bucket's rate, as a percentage of that share.
func (r Run) shareError(s Span) (worst float64) {
	offered, admitted := r.count(s)
	for i, share := range maxMin(float64(r.Limit.Count())*s.seconds(), r.Flows, offered) {
		if share > 0 {
			worst = max(worst, 100*math.Abs(admitted[i]-share)/share)
		}
	}
	return worst
}

// settling returns how many periods of the span pass before each one that is
// left has every flow within 10% of its share.
func (r Run) settling(s Span) (periods float64) {
	for t := s.From; t < s.To; t += time.Second {
		period := Span{t, t + time.Second}
		if r.shareError(period) > 10 {
			periods = (period.To - s.From).Seconds()
		}
	}
	return periods
}

// peak returns the most that was admitted, as a percentage of what the plain limit allows.
func (r Run) peak() float64 {
	admitted := slices.DeleteFunc(slices.Clone(r.Requests), func(q Request) bool { return !q.Admitted })
	slices.SortFunc(admitted, func(a, b Request) int { return cmp.Compare(a.Answered, b.Answered) })
	if r.hasSlots() {
		return 100 * float64(mostHeld(admitted)) / float64(r.Limit.Count())
	}
	// A request is decided between its arrival and its answer, so it counts in a span that has both.
	var most float64
	for from := time.Duration(0); from < r.Length; from += time.Second {
		var n float64
		for _, q := range admitted {
			if q.At >= from {
				n++
				refill := float64(r.Limit.Count()) * (q.Answered - from).Seconds()
				most = max(most, n/(float64(r.Limit.Capacity())+refill))
			}
		}
	}
	return 100 * most
}

// mostHeld returns the most slots that were held at once, by requests in the order of their answers.
func mostHeld(admitted []Request) (most int) {
	var holding []Request
	for _, q := range admitted {
		holding = slices.DeleteFunc(holding, func(h Request) bool { return h.freed() <= q.Answered })
		holding = append(holding, q)
		most = max(most, len(holding))
	}
	return most
}
