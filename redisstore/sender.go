package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redisurl"
)

const (
	// Two batches are in flight per lane, so that one is being put together
	// while Redis runs the other.
	sendersPerLane = 2
	// A full batch keeps Redis for about a third of a millisecond.
	batchOperations = 128
	// A lane is quiet once this many batches in a row have been one call, answered.
	quietAfter = 3
)

// sender sends whatever has been queued since its last batch. There is no
// timer, so a lone caller waits for nobody.
type sender struct {
	encoder
	batch     []*call
	resending bool // see resendLate
}

func (s *remote) newSender() *sender {
	return &sender{store: s, numbers: map[mete.Key]int{}, bookDigests: map[string]string{}}
}

// serve sends the lane's batches until the store is closed.
func (w *sender) serve(l *lane) {
	loneBatches := 0
	for w.gather(&l.queue) {
		ctx, cancel := context.WithTimeout(w.store.closed, w.store.timeout)
		w.send(ctx)

		waiting := l.queue.landed(len(w.batch))
		if waiting == 0 && len(w.batch) == 1 && w.batch[0].err == nil {
			loneBatches++
		} else {
			loneBatches = 0
		}
		l.quiet.Store(loneBatches >= quietAfter)

		w.store.lanes.learn(ctx) // first, so that these callers' next calls find their lanes
		for _, c := range w.batch {
			c.done <- struct{}{}
		}
		cancel()
	}
}

// gather waits for the next batch. It reports false once the store is closed.
func (w *sender) gather(q *queue) bool {
	crowded := len(w.batch) > 1
	for {
		if crowded { // the callers just answered are about to ask again
			runtime.Gosched()
		}
		w.batch = q.take(w.batch[:0])
		if len(w.batch) > 0 {
			return true
		}
		select {
		case <-q.wake:
		case <-w.store.closed.Done():
			return false
		}
	}
}

// script is one call of the script: the whole batch, or one tag's part of it.
type script struct {
	calls []*call
	cmd   once
	full  bool // it was sent again, to a Redis that is full
}

// send carries out the batch, and leaves decisions or an error in each call.
func (w *sender) send(ctx context.Context) {
	scripts := w.divide(ctx)
	sent := time.Now()
	w.execute(ctx, scripts)
	w.resendUnknown(ctx, usual, scripts)
	scripts = w.resendByTag(ctx, scripts)
	w.resendFull(ctx, scripts)
	received := time.Now()

	// When a pipeline breaks after a redirection, only one of its scripts shows it.
	// Those behind keep the redirection as their error, though they were sent again.
	inDoubt := slices.ContainsFunc(scripts, script.mayHaveRun)
	failed := false
	for _, s := range scripts {
		reply, err := s.cmd.Bytes()
		if err == nil {
			err = w.accept(s.calls, reply, sent, received)
		} else if !inDoubt {
			err = notRun{err}
		}
		if s.full {
			w.store.laneOf(s).countAdditions(s.calls)
		}
		if err != nil {
			w.fail(ctx, s, err)
			failed = true
		}
	}
	w.store.batches.add(w.batch, received.Sub(sent), failed)
	w.resendLate(ctx)
}

// accept gives the calls their answers, and notes the time that Redis gave.
func (w *sender) accept(calls []*call, reply []byte, sent, received time.Time) error {
	now, err := decode(calls, reply)
	if err == nil {
		w.store.clockOf(calls).observe(now, sent, received)
	}
	return err
}

// divide makes a script of each group of calls that one script can reach.
func (w *sender) divide(ctx context.Context) []script {
	if !w.store.sharded.Load() {
		return []script{{calls: w.batch, cmd: command(ctx, w.arguments(w.batch, w.deadline(ctx, w.batch)))}}
	}
	slices.SortStableFunc(w.batch, func(a, b *call) int { return cmp.Compare(groupOf(a), groupOf(b)) })
	var scripts []script
	for rest := w.batch; len(rest) > 0; {
		size := 1
		for size < len(rest) && groupOf(rest[size]) == groupOf(rest[0]) {
			size++
		}
		calls := rest[:size]
		scripts = append(scripts, script{calls: calls, cmd: command(ctx, w.arguments(calls, w.deadline(ctx, calls)))})
		rest = rest[size:]
	}
	return scripts
}

// resendUnknown sends the script's source where Redis did not know its digest.
// Such a call did not run, so it alone may be sent again.
func (w *sender) resendUnknown(ctx context.Context, p program, scripts []script) {
	var again []script
	for i := range scripts {
		s := &scripts[i]
		if !redis.HasErrorPrefix(s.cmd.Err(), "NOSCRIPT") {
			continue
		}
		keysAndInput := s.cmd.Args()[2:]
		s.cmd = command(ctx, append([]any{"eval", p.source}, keysAndInput...))
		again = append(again, *s)
	}
	w.execute(ctx, again)
}

func command(ctx context.Context, args []any) once {
	cmd := redis.NewStringCmd(ctx, args...)
	cmd.SetFirstKeyPos(3)
	return once{cmd}
}

// execute leaves each script's reply or error in its command.
func (w *sender) execute(ctx context.Context, scripts []script) {
	switch len(scripts) {
	case 0:
	case 1:
		_ = w.store.client.Process(ctx, scripts[0].cmd)
	default:
		pipe := w.store.client.Pipeline()
		for _, s := range scripts {
			_ = pipe.Process(ctx, s.cmd)
		}
		_, _ = pipe.Exec(ctx)
	}
}

// fail gives the error to each of the script's calls.
func (w *sender) fail(ctx context.Context, s script, err error) {
	err = redisurl.ExplainVersion(err)
	if cluster := w.store.lanes.cluster; cluster != nil {
		cluster.ReloadState(ctx) // a shard may have a new primary
	} else if s.refusedWith("CROSSSLOT") && groupOf(s.calls[0]) == mixed {
		err = errRegroup
	} else if redis.HasErrorPrefix(err, "MOVED") {
		err = fmt.Errorf("the server is part of a Cluster, so add cluster=true to its URL: %w", err)
	}
	for _, c := range s.calls {
		c.err = err
	}
}
