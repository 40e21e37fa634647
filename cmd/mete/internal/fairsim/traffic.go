// Package fairsim offers seeded traffic to one shared limit, and measures who
// gets through. Its cases are simulated here, run live in lab/, and drawn in the docs.
package fairsim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mete/mete"
)

// A Flow is one tenant's traffic: Poisson arrivals, each of cost 1.
type Flow struct {
	Tenant   string
	Rate     float64 // requests a second
	Weight   int     // zero is 1
	Headroom int
	During   Span // zero is the whole case
}

func (f Flow) weight() int { return max(f.Weight, 1) }

// A Span runs from one time up to but not at another, counted from a case's start.
type Span struct{ From, To time.Duration }

func (s Span) has(t time.Duration) bool { return s.From <= t && t < s.To }
func (s Span) seconds() float64         { return (s.To - s.From).Seconds() }

// A Case is a limit and the traffic that shares it. A bucket's period is a second.
type Case struct {
	Name  string
	Limit mete.Limit
	Fair  bool
	Flows []Flow
	// Length is how long the traffic lasts.
	Length time.Duration
	// Hold is the mean time for which a slot is held. It is zero for a bucket.
	Hold time.Duration
	// Judge gives the figures that the case is about.
	Judge func(Run) []Figure
}

// Plain returns the same traffic under the same limit, without shares or headroom.
func (c Case) Plain() Case {
	c.Fair = false
	c.Flows = slices.Clone(c.Flows)
	for i := range c.Flows {
		c.Flows[i].Headroom = 0
	}
	return c
}

func (c Case) hasSlots() bool { return c.Hold > 0 }

func (c Case) spanOf(f Flow) Span { return cmp.Or(f.During, Span{To: c.Length}) }

// A Request is one arrival, and what became of it.
type Request struct {
	Flow     int           // its index in the case
	At       time.Duration // when it arrives
	Hold     time.Duration // how long it would keep a slot, once answered
	Answered time.Duration
	Admitted bool
}

func (r Request) freed() time.Duration { return r.Answered + r.Hold }

// A Run is a case's requests, in order of arrival.
type Run struct {
	Case
	Requests []Request
}

// Offer returns the requests that a seed gives, not yet answered.
func (c Case) Offer(seed uint64) Run {
	run := Run{Case: c}
	for i, f := range c.Flows {
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		around := func(mean time.Duration) time.Duration {
			return time.Duration(random.ExpFloat64() * float64(mean)).Round(time.Microsecond)
		}
		gap := time.Duration(float64(time.Second) / f.Rate)
		span := c.spanOf(f)
		for t := span.From + around(gap); t < span.To; t += around(gap) {
			run.Requests = append(run.Requests, Request{Flow: i, At: t, Hold: around(c.Hold)})
		}
	}
	slices.SortFunc(run.Requests, func(a, b Request) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Flow, b.Flow))
	})
	return run
}

// Charges returns what a request of each flow asks of a store, on a key of the case's own.
func (c Case) Charges() []mete.Charge {
	charges := make([]mete.Charge, len(c.Flows))
	for i, f := range c.Flows {
		charges[i] = mete.Charge{Key: mete.NewKey(c.Name), Limit: c.Limit, Cost: 1, Headroom: f.Headroom}
		if c.Fair {
			charges[i].Tenant = mete.NewKey("tenant").With(f.Tenant)
			charges[i].Weight = f.weight()
		}
	}
	return charges
}
