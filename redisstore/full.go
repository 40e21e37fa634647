package redisstore

import (
	"context"
	"fmt"

	"github.com/mete/mete/internal/fleet/failover"
)

// A Redis at its maxmemory turns the script away before it starts. The batch is
// then sent to a twin that Redis lets run, with a permit for each operation.
//
// Invariant: a full Redis gains no state. Beside the state that it has, each node
// adds at most mostAdditions log entries or holds, until Redis has room again.

// mostAdditions is worth about 15 MB.
const mostAdditions = 100_000

// What an operation may do in a full Redis; see lua/room_begin.lua.
const (
	permitAlways    = iota // it adds nothing, or no more than a node's heartbeat
	permitIfPresent        // only if its state is there already
	permitNever
)

var errFull = notRun{fmt.Errorf("%w: Redis has reached its maxmemory (OOM)", failover.ErrNoRoom)}

// resendFull sends again the scripts that Redis had no memory for. They did not run.
func (w *sender) resendFull(ctx context.Context, scripts []script) {
	var again []script
	var places []int
	for i, s := range scripts {
		lane := w.store.laneOf(s)
		if s.cmd.Err() == nil {
			lane.noteRoom()
		} else if s.refusedWith("OOM") {
			args := w.argumentsWhenFull(s.calls, w.deadline(ctx, s.calls), lane.permits(s.calls))
			again = append(again, script{calls: s.calls, cmd: command(ctx, args), full: true})
			places = append(places, i)
		}
	}
	if len(again) == 0 {
		return
	}
	w.store.fullWarnings.Warn("Redis is full, so new keys go to their failure policies; raise its maxmemory", "OOM")
	w.execute(ctx, again)
	w.resendUnknown(ctx, whenFull, again)
	for i, place := range places {
		scripts[place] = again[i]
	}
}

func (s *remote) laneOf(sent script) *lane { return s.lanes.of(tagOf(sent.calls[0].operations[0].key)) }

// noteRoom renews the lane's allowance, now that Redis is below its maxmemory.
func (l *lane) noteRoom() {
	if l.additions.Load() != 0 { // a read keeps the cache line shared
		l.additions.Store(0)
	}
}

// permits returns a byte for each of the calls' operations.
func (l *lane) permits(calls []*call) string {
	var permits []byte
	for _, c := range calls {
		for i := range c.operations {
			permits = append(permits, l.permit(&c.operations[i]))
		}
	}
	return string(permits)
}

func (l *lane) permit(op *operation) byte {
	switch {
	case !op.takesRoom():
		return permitAlways
	case op.mayAdd() && (op.shadow || l.additions.Load() >= mostAdditions):
		return permitNever
	}
	return permitIfPresent
}

func (op *operation) action() byte { return op.code &^ (opMore | opFollows) }

// takesRoom is false for resets, grants, refunds and the heartbeat, and for a settlement,
// whose hold had its permit.
func (op *operation) takesRoom() bool {
	if op.action() == opJudge || op.action() == opTake {
		return !failover.IsHeartbeat(op.key)
	}
	return op.action() != opGrant && op.amount > 0 && !op.hasHold()
}

// mayAdd reports whether the operation can leave a hold or a log entry beside its state.
func (op *operation) mayAdd() bool {
	if !op.takesRoom() || op.action() == opJudge {
		return false
	}
	hasLog := op.kind().HasLog()
	return op.hasHold() || hasLog && op.amount > 0
}

// countAdditions takes from the lane's allowance what a full Redis has admitted.
// Refused charges take none, so a flood of new keys leaves it to those that exist.
func (l *lane) countAdditions(calls []*call) {
	for _, c := range calls {
		for i := range c.decisions {
			if c.decisions[i].Allowed() && c.operations[i].mayAdd() {
				l.additions.Add(1)
			}
		}
	}
}
