package failover

import (
	"time"

	"github.com/mete/mete"
)

// ofBudget returns the decision with the figures of the whole budget. Those of a charge
// with headroom or a tenant are its caller's, and say nothing of what others may have.
func ofBudget(c *mete.Charge, d *mete.Decision) mete.Decision {
	budget := *d
	if !c.Yields() {
		return budget
	}
	budget.Remaining = max(c.Limit.Capacity()-d.Used, 0)
	if c.Limit.Algorithm() == mete.AlgTokenBucket && c.Limit.Count() > 0 {
		budget.MoreAfter = nextToken(&c.Limit, d)
		budget.RetryAfter = min(d.RetryAfter, budget.MoreAfter)
	}
	return budget
}

// nextToken returns how long a bucket takes to have one more token than the decision
// shows: the time until it is full, less that for all the other tokens.
func nextToken(l *mete.Limit, d *mete.Decision) time.Duration {
	others := max(min(d.Used, l.Capacity())-1, 0)
	refill := float64(others) * float64(l.Period()) / float64(l.Count())
	return max(d.ResetAfter-time.Duration(refill), 0)
}
