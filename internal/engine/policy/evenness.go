package policy

// The requests of burst that a fair bucket needs for each unit of its busy tenants'
// weight, for their shares to be even and to be roughly so.
const (
	EvenBurst  = 100
	RoughBurst = 10
)

// LeastFairBurst is the smallest burst, in requests, that two tenants can share.
const LeastFairBurst = 2 * RoughBurst
