package fleetsim

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

// busyFor is how long new callers keep coming.
const busyFor = 4 * time.Second

// caller makes one request, as a client of the API does, and notes in the audit's
// books what it was told.
type caller struct {
	*audit
	random *rand.Rand
	home   int // the server that it tries first

	ticket   string
	cost     span // of its ticket
	hasCost  bool // the cost is counted, in the store or a share
	slot     span // in the store
	degraded bool
}

func (c *caller) sleepUpTo(d time.Duration) { time.Sleep(time.Duration(c.random.Int64N(int64(d)))) }

func (c *caller) play() {
	c.home = c.random.IntN(6)
	c.sleepUpTo(busyFor)
	c.call(c.home, c.take)
	if c.ticket == "" {
		return
	}
	c.sleepUpTo(2 * time.Second)
	if c.random.IntN(4) == 0 {
		c.call(c.home, c.renew)
	}
	keepsTicket := c.random.IntN(5) == 0
	if !keepsTicket {
		c.settle()
	}
	if c.hasCost {
		c.note(&c.units, c.cost)
	}
	c.note(&c.slots, c.slot)
}

func (c *caller) take(e *rules.Engine) {
	r := e.NewRequest(rules.ViaAPI)
	defer r.Release()
	r.Cost = 1 + c.random.Int64N(100)
	r.Portable = true
	err := r.Set("team", "acme")
	if c.random.IntN(3) > 0 {
		r.Hold = 10 * time.Minute
		err = errors.Join(err, r.Set("job", "acme"))
	}
	res, takeErr := e.Take(context.Background(), r)
	if err := errors.Join(err, takeErr); err != nil {
		c.Error(err)
		return
	}

	budget := res.Limits[0]
	switch {
	case r.Hold == 0 && c.postpaid: // a report, which is recorded whatever the verdict
		c.note(&c.units, exactly(r.Cost))
	case !res.Allowed():
	case r.Hold == 0 && budget.Counted:
		c.note(&c.units, exactly(r.Cost))
	case r.Hold > 0:
		c.ticket = res.Ticket.String()
		c.cost = exactly(r.Cost)
		c.hasCost = budget.Counted
		c.degraded = res.Degraded
		if !res.Limits[1].Decision.Degraded {
			c.slot = exactly(1)
		}
	}
}

// use calls a method of the ticket.
func (c *caller) use(e *rules.Engine, method func(*rules.Ticket, context.Context, rules.Usage) error, cost int64) error {
	ticket, err := e.Ticket(c.ticket)
	if err == nil {
		err = method(ticket, context.Background(), rules.Usage{Cost: &cost})
	}
	if errors.Is(err, mete.ErrInvalid) || errors.Is(err, rules.ErrNoTicket) && !c.degraded {
		c.Errorf("a good ticket got: %v", err)
	}
	return err
}

func (c *caller) renew(e *rules.Engine) {
	raised := c.cost.most + c.random.Int64N(50)
	err := c.use(e, (*rules.Ticket).Renew, raised)
	if err == nil {
		c.cost.least = raised
	}
	if !errors.Is(err, rules.ErrNoTicket) {
		c.cost.most = raised
	}
}

// settle tries any server. It may give up, or try again once the store is back.
func (c *caller) settle() {
	real := c.random.Int64N(200)
	answered := false
	try := func(e *rules.Engine) {
		err := c.use(e, (*rules.Ticket).Settle, real)
		switch {
		case err == nil:
			answered = true
			c.cost = exactly(real)
			c.slot = span{}
		case errors.Is(err, rules.ErrNoTicket): // it was told that the cost is not recorded
			answered = true
		default: // it was told that nobody knows
			c.cost = span{min(c.cost.least, real), max(c.cost.most, real)}
			c.slot.least = 0
		}
	}
	c.call(pick(c.random, c.home, c.home, c.home+1), try)
	if !answered && c.random.IntN(4) > 0 {
		<-c.healed
		c.call(c.home, try)
	}
}
