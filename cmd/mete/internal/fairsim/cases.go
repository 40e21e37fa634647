package fairsim

import (
	"fmt"
	"time"

	"github.com/mete/mete"
)

const (
	second = time.Second
	length = 14 * second
)

var (
	whole = Span{To: length}
	// steady leaves out the first periods, in which the opening burst is spent.
	steady = Span{3 * second, length}
)

// Targets returns the cases that docs/performance.md reports.
func Targets() []Case {
	return []Case{weighted(100, 10), weighted(10, 30), besideAFlood(), priority(), slots(), comingAndGoing()}
}

// weighted has ten tenants with weights 1 to 10, which all ask for half as much
// again as the largest share. Rate and burst are perWeight for each unit of weight.
func weighted(perWeight int64, tolerance float64) Case {
	c := Case{
		Name:  fmt.Sprintf("ten tenants, burst %d a weight", perWeight),
		Limit: mete.TokenBucket(55*perWeight, second), Fair: true, Length: length,
		Judge: func(r Run) []Figure {
			return []Figure{
				atMost(tolerance, "furthest from its share, %", r.shareError(steady)),
				atLeast(98, "rate used, %", r.used(steady)),
			}
		},
	}
	for weight := 1; weight <= 10; weight++ {
		c.Flows = append(c.Flows, Flow{Tenant: fmt.Sprint(weight), Rate: float64(15 * perWeight), Weight: weight})
	}
	return c
}

func besideAFlood() Case {
	return Case{
		Name: "beside a flood", Limit: mete.TokenBucket(100, second), Fair: true, Length: length,
		Flows: []Flow{{Tenant: "small", Rate: 20}, {Tenant: "flood", Rate: 3000}},
		Judge: func(r Run) []Figure {
			return []Figure{atLeast(99, "small tenant admitted, %", r.Admitted(0, whole))}
		},
	}
}

func priority() Case {
	return Case{
		Name: "priority", Limit: mete.TokenBucket(100, second), Length: length,
		Flows: []Flow{{Tenant: "priority", Rate: 70}, {Tenant: "flood", Rate: 1000, Headroom: 50}},
		Judge: func(r Run) []Figure {
			return []Figure{
				atLeast(99.9, "priority traffic admitted, %", r.Admitted(0, whole)),
				atLeast(98, "rate used, %", r.used(steady)),
			}
		},
	}
}

// slots has tenants that would keep 5, 400, 150 and 60 slots busy.
func slots() Case {
	return Case{
		Name: "100 slots", Limit: mete.Concurrency(100), Fair: true, Length: length, Hold: second / 5,
		Flows: []Flow{
			{Tenant: "small", Rate: 25}, {Tenant: "a", Rate: 2000}, {Tenant: "b", Rate: 750}, {Tenant: "c", Rate: 300},
		},
		Judge: func(r Run) []Figure {
			return []Figure{
				atLeast(99, "small tenant admitted, %", r.Admitted(0, whole)),
				atLeast(90, "slots in use, %", r.used(steady)),
			}
		},
	}
}

func comingAndGoing() Case {
	flood := Span{3 * second, 9 * second}
	return Case{
		Name: "a flooder starts and stops", Limit: mete.TokenBucket(600, second), Fair: true, Length: length,
		Flows: []Flow{{Tenant: "a", Rate: 900}, {Tenant: "b", Rate: 600}, {Tenant: "flood", Rate: 6000, During: flood}},
		Judge: func(r Run) []Figure {
			return []Figure{
				atMost(3, "periods to settle once it starts", r.settling(flood)),
				atMost(3, "periods to settle once it stops", r.settling(Span{flood.To, length})),
			}
		},
	}
}

// Database returns the example of docs/reference/fairness.md: checkout, a batch job that
// never lets up, and a tenant that floods for a while.
func Database() Case {
	return Case{
		Name: "database", Limit: mete.Concurrency(100), Fair: true, Length: 30 * second, Hold: second / 5,
		Flows: []Flow{
			{Tenant: "checkout", Rate: 50},
			{Tenant: "noisy tenant", Rate: 3000, During: Span{10 * second, 20 * second}},
			{Tenant: "batch", Rate: 1000, Headroom: 40},
		},
	}
}
