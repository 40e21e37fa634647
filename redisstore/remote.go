package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/fleet/failover"
)

// remote is Redis itself, under the leases and the failover.
type remote struct {
	config
	client   redis.UniversalClient
	punctual bool // the client keeps to its context's deadline
	opened   time.Time
	lanes    lanes
	batches  batchStats

	closed  context.Context
	close   func()
	senders sync.WaitGroup
}

func newRemote(c config, client redis.UniversalClient, punctual bool) *remote {
	s := &remote{config: c, client: client, punctual: punctual, batches: newBatchStats()}
	s.prefix += formatVersion + ":"
	s.opened = s.now()
	s.closed, s.close = context.WithCancel(context.Background())
	s.lanes.store = s
	s.lanes.cluster, _ = client.(*redis.ClusterClient)
	s.lanes.open(0)
	return s
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("redisstore: %w", err)
}

// group is equal for keys that one script can reach. Budgets for everyone have
// tag 0, and go last: a flood that its own limit refuses then never touches them.
func (s *remote) group(key mete.Key) int {
	if s.lanes.cluster == nil {
		return 0
	}
	return cmp.Or(tagOf(key), tags)
}

// Take decides charges that are all in one group. It returns an error, and no
// decisions, if Redis made none.
func (s *remote) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	if err := mete.CheckCharges(charges); err != nil || len(charges) == 0 {
		return err
	}
	// The enforced charges go first, as one request. Each shadow follows alone.
	call := newCall()
	call.addCharges(charges, false, opMore)
	enforced, follows := len(call.operations), byte(0)
	if enforced > 0 {
		call.operations[enforced-1].code -= opMore
		follows = opFollows
	}
	if enforced == len(charges) {
		return wrap(s.do(ctx, call, decisions))
	}
	call.addCharges(charges, true, follows)
	answers := append(make([]mete.Decision, 0, 8), make([]mete.Decision, len(charges))...)
	err := s.do(ctx, call, answers)
	verdicts, shadows := answers[:enforced], answers[enforced:]
	for i := range charges {
		if charges[i].Shadow {
			decisions[i], shadows = shadows[0], shadows[1:]
		} else {
			decisions[i], verdicts = verdicts[0], verdicts[1:]
		}
	}
	return wrap(err)
}

// addCharges adds the shadows, or the others, with a mark on their codes.
func (c *call) addCharges(charges []mete.Charge, shadows bool, mark byte) {
	for i := range charges {
		charge := &charges[i]
		if charge.Shadow != shadows {
			continue
		}
		op := operation{code: opTake + mark, key: charge.Key, limit: charge.Limit, amount: charge.Cost, detail: algo.Patience(charge.MaxDelay),
			extra: charge.Extra, holder: charge.Holder, hold: charge.Hold, ban: charge.Ban, shadow: shadows}
		if charge.Peek || charge.Refused {
			op.code = opJudge + mark
		}
		if charge.StartsBan() {
			op.flag = flagStartsBan
		}
		c.operations = append(c.operations, op)
	}
}

// Amend implements [mete.Store].
func (s *remote) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) (cause error) {
	if err := mete.CheckAmendments(amendments); err != nil {
		return err
	}
	for from, to := 0, 1; from < len(amendments); to++ {
		if to < len(amendments) && to-from < batchOperations && s.group(amendments[to].Key) == s.group(amendments[from].Key) {
			continue
		}
		if cause != nil && !errors.Is(cause, failover.ErrOneKey) { // the rest would each wait as long
			clear(decisions[from:len(amendments)])
			break
		}
		cause = cmp.Or(cause, s.amend(ctx, amendments[from:to], decisions[from:to]))
		from = to
	}
	return cause
}

func (s *remote) amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	call := newCall()
	for i := range amendments {
		a := &amendments[i]
		op := operation{code: opAmend, key: a.Key, limit: a.Limit, amount: a.Change, detail: a.Receipt}
		if a.Holder != (mete.Key{}) {
			op.amount, op.holder, op.hold, op.ban = a.Cost, a.Holder, a.Renew, a.Ban
		}
		if a.Forget {
			op.flag = flagForget
		}
		if a.Cancel {
			op.code = opCancel
		}
		call.operations = append(call.operations, op)
		decisions[i] = mete.Decision{Outcome: mete.Unavailable, Degraded: true, Limit: a.Limit.Count()}
	}
	return wrap(s.do(ctx, call, decisions))
}

// Reset implements [mete.Store].
func (s *remote) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	if err := limit.Err(); err != nil {
		return err
	}
	call := newCall()
	call.operations = append(call.operations, operation{code: opReset, key: key, limit: limit})
	return wrap(s.do(ctx, call, nil))
}

func (s *remote) now() time.Time {
	if s.clock != nil {
		return s.clock()
	}
	return time.Now()
}

func (s *remote) age() time.Duration { return max(s.now().Sub(s.opened), 0) }
