package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/observe/warn"
)

// remote is Redis itself, under the leases and the failover.
type remote struct {
	config
	client   redis.UniversalClient
	punctual bool // the client keeps to its context's deadline
	opened   time.Time
	lanes    lanes
	batches  batchStats
	sharded  atomic.Bool // one script reaches only the keys of one hash tag

	fullWarnings *warn.Log
	stopChecking func() // ends checkEviction, and waits for it

	closed  context.Context
	close   func()
	senders sync.WaitGroup
}

func newRemote(c config, client redis.UniversalClient, punctual bool) *remote {
	s := &remote{config: c, client: client, punctual: punctual, batches: newBatchStats()}
	s.prefix += formatVersion + ":"
	s.opened = s.now()
	s.fullWarnings = warn.New(c.log)
	s.closed, s.close = context.WithCancel(context.Background())
	s.lanes.store = s
	s.lanes.cluster, _ = client.(*redis.ClusterClient)
	s.sharded.Store(s.lanes.cluster != nil)
	s.lanes.open(0)
	s.stopChecking = s.startChecking()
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
	if !s.sharded.Load() {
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
	call := newCall()
	enforced := call.addRequest(charges)
	if enforced == len(charges) {
		return wrap(s.do(ctx, call, decisions, nil))
	}

	// The answers come in the call's order, which has the shadows last.
	answers := make([]mete.Decision, 0, fewCharges)
	answers = slices.Grow(answers, len(charges))[:len(charges)]
	err := s.do(ctx, call, answers, nil)
	nextEnforced, nextShadow := 0, enforced
	for i := range charges {
		if charges[i].Shadow {
			decisions[i] = answers[nextShadow]
			nextShadow++
		} else {
			decisions[i] = answers[nextEnforced]
			nextEnforced++
		}
	}
	return wrap(err)
}

// fewCharges is how many answers are put in order on the stack.
const fewCharges = 8

// TakeExtra implements [failover.Remote].
func (s *remote) TakeExtra(ctx context.Context, c mete.Charge, extra int64) (mete.Decision, int64, error) {
	charges := []mete.Charge{c}
	if err := mete.CheckCharges(charges); err != nil {
		return mete.Decision{}, 0, err
	}
	call := newCall()
	call.addRequest(charges)
	call.operations[0].extra = extra
	var answer [1]mete.Decision
	var granted int64
	err := s.do(ctx, call, answer[:], &granted)
	return answer[0], granted, wrap(err)
}

// addRequest adds the enforced charges, as one request, and returns their number.
// Each shadow follows alone.
func (c *call) addRequest(charges []mete.Charge) (enforced int) {
	for i := range charges {
		if !charges[i].Shadow {
			c.addCharge(&charges[i], opMore)
			enforced++
		}
	}
	var shadowMark byte
	if enforced > 0 {
		c.operations[enforced-1].code &^= opMore
		shadowMark = opFollows
	}
	for i := range charges {
		if charges[i].Shadow {
			c.addCharge(&charges[i], shadowMark)
		}
	}
	return enforced
}

func (c *call) addCharge(charge *mete.Charge, mark byte) {
	op := operation{
		code: opTake | mark, key: charge.Key, limit: charge.Limit,
		amount: charge.Cost, detail: algo.Patience(charge.MaxDelay),
		holder: charge.Holder, ban: charge.Ban, shadow: charge.Shadow,
		hold:   holdSpan(charge.Hold, charge.HasGrace),
		tenant: charge.Tenant, weight: charge.Weight, headroom: charge.Headroom,
	}
	if !charge.Peek {
		op.label = entry.KeepLabel(charge.Label)
	}
	if charge.Postpaid {
		op.flag = flagPostpaid
		op.detail = algo.Patience(mete.NoDelay)
	}
	if charge.Postpaid && charge.IfAdmitted {
		op.flag = flagIfAdmitted
	}
	if charge.Peek {
		op.code = opJudge | mark
	}
	if charge.Peek && charge.Postpaid { // or else the script would take it for a refused report
		op.amount = 0
	}
	if charge.StartsBan && charge.Ban > 0 {
		op.flag = flagStartsBan
	}
	c.operations = append(c.operations, op)
}

// Amend implements [mete.Store].
func (s *remote) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	if err := mete.CheckAmendments(amendments); err != nil {
		return err
	}
	return s.correct(ctx, decisions[:len(amendments)], func(i int) operation {
		a := &amendments[i]
		op := operation{code: amendCode(a.Cancel), key: a.Key, limit: a.Limit, amount: a.Change, detail: a.Receipt}
		op.tenant = a.Tenant
		if a.Change > 0 && a.Limit.Calendar() != 0 {
			op.label = entry.KeepLabel(a.Label)
		}
		return op
	})
}

// Settle implements [mete.Store].
func (s *remote) Settle(ctx context.Context, settlements []mete.Settlement, decisions []mete.Decision) error {
	if err := mete.CheckSettlements(settlements); err != nil {
		return err
	}
	return s.correct(ctx, decisions[:len(settlements)], func(i int) operation {
		hold := &settlements[i]
		op := operation{
			code: amendCode(hold.Cancel), key: hold.Key, limit: hold.Limit,
			amount: hold.Cost, holder: hold.Holder, ban: hold.Ban, tenant: hold.Tenant,
			hold: holdSpan(hold.Renew, hold.HasGrace),
		}
		if hold.HasGrace {
			op.flag = flagHasGrace
		}
		if hold.Forget {
			op.flag = flagForget
		}
		return op
	})
}

// holdSpan returns how long a hold's record is kept. Grace is only a later expiry, so
// a node that knows nothing of it settles the hold as it does any other.
func holdSpan(hold time.Duration, hasGrace bool) time.Duration {
	if hasGrace && hold > 0 {
		return hold + mete.Grace
	}
	return hold
}

func amendCode(cancel bool) byte {
	if cancel {
		return opCancel
	}
	return opAmend
}

// correct sends an operation for each decision, in a call for each run of keys
// that one script can reach. Those that get no answer are left zero.
func (s *remote) correct(ctx context.Context, decisions []mete.Decision, operationAt func(i int) operation) error {
	clear(decisions)
	var cause error
	for from := 0; from < len(decisions); {
		call := newCall()
		call.operations = append(call.operations, operationAt(from))
		group := s.group(call.operations[0].key)
		to := from + 1
		for to < len(decisions) && to-from < batchOperations {
			op := operationAt(to)
			if s.group(op.key) != group {
				break
			}
			call.operations = append(call.operations, op)
			to++
		}
		err := wrap(s.do(ctx, call, decisions[from:to], nil))
		if errors.Is(err, failover.ErrRegroup) { // the groups are now right
			continue
		}
		if err != nil && !errors.Is(err, failover.ErrOneKey) { // the rest would each wait as long
			return err
		}
		cause = cmp.Or(cause, err)
		from = to
	}
	return cause
}

// Reset implements [mete.Store].
func (s *remote) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	if err := limit.Err(); err != nil {
		return err
	}
	call := newCall()
	call.operations = append(call.operations, operation{code: opReset, key: key, limit: limit})
	return wrap(s.do(ctx, call, nil, nil))
}

func (s *remote) now() time.Time {
	if s.clock != nil {
		return s.clock()
	}
	return time.Now()
}

func (s *remote) age() time.Duration { return max(s.now().Sub(s.opened), 0) }
