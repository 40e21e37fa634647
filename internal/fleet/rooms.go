package fleet

import "github.com/mete/mete"

// A Claim is one rule's need for memory.
type Claim struct {
	Room   mete.Room
	OnNode bool
	Shadow bool
}

// SetRooms replaces the claims on each memory that may count the caller's entries:
// this process's own, and that of its shares in an outage.
func (c *Coordinator) SetRooms(claims []Claim) {
	var own, shares rooms
	for _, claim := range claims {
		if claim.OnNode || c.inProcess {
			own.add(claim)
		} else {
			shares.add(claim)
		}
	}
	c.memory.SetRooms(c.user, own.assured, own.others)
	if c.node != nil {
		c.node.failover.SetRooms(c.user, shares.assured, shares.others)
	}
}

type rooms struct{ assured, others []mete.Room }

func (r *rooms) add(claim Claim) {
	if claim.Shadow {
		r.others = append(r.others, claim.Room)
	} else {
		r.assured = append(r.assured, claim.Room)
	}
}
