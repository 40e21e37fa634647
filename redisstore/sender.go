package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/failover"
)

const (
	// Two batches are in flight per lane, so that one is being put together
	// while Redis runs the other.
	sendersPerLane = 2
	// A full batch keeps Redis for about a third of a millisecond.
	batchOperations = 128
)

// sender sends whatever has been queued since its last batch. There is no
// timer, so a lone caller waits for nobody.
type sender struct {
	sync.Mutex // held by a caller who borrows it
	encoder
	batch []*call
}

func (s *remote) newSender() *sender {
	return &sender{store: s, numbers: map[mete.Key]int{}}
}

func (w *sender) serve(l *lane) {
	for lone := 0; w.gather(&l.queue); {
		ctx, cancel := context.WithTimeout(w.store.closed, w.store.timeout)
		w.run(ctx)
		if lone++; l.queue.landed(len(w.batch)) > 0 || len(w.batch) > 1 || w.batch[0].err != nil {
			lone = 0
		}
		l.quiet.Store(lone > 2)
		w.store.lanes.learn(ctx) // first, so that these callers' next calls find their lanes
		for _, c := range w.batch {
			c.done <- struct{}{}
		}
		cancel()
	}
}

// gather waits for the next batch. It reports false once the store is closed.
func (w *sender) gather(q *queue) bool {
	for crowded := len(w.batch) > 1; ; {
		if crowded { // the callers just answered are about to ask again
			runtime.Gosched()
		}
		if w.batch = q.take(w.batch[:0]); len(w.batch) > 0 {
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
}

func (w *sender) run(ctx context.Context) {
	tag := func(c *call) int { return w.store.group(c.operations[0].key) }
	if w.store.lanes.cluster != nil {
		slices.SortStableFunc(w.batch, func(a, b *call) int { return cmp.Compare(tag(a), tag(b)) })
	}
	var scripts []script
	for from, to := 0, 1; from < len(w.batch); to++ {
		if to == len(w.batch) || tag(w.batch[to]) != tag(w.batch[from]) {
			scripts, from = append(scripts, script{w.batch[from:to], command(ctx, w.arguments(w.batch[from:to]))}), to
		}
	}
	sent := time.Now()
	w.execute(ctx, scripts)

	// NOSCRIPT means that it did not run, so this alone may be sent again.
	var again []script
	for i, s := range scripts {
		if redis.HasErrorPrefix(s.cmd.Err(), "NOSCRIPT") {
			scripts[i].cmd = command(ctx, append([]any{"eval", source}, s.cmd.Args()[2:]...))
			again = append(again, scripts[i])
		}
	}
	w.execute(ctx, again)

	// When a pipeline breaks after a redirection, only one of its scripts shows it.
	// Those behind keep the redirection as their error, though they were sent again.
	doubt := slices.ContainsFunc(scripts, script.mayHaveRun)
	took, failed := time.Since(sent), false
	for _, s := range scripts {
		reply, err := s.cmd.Bytes()
		if err == nil {
			err = decode(s.calls, reply)
		} else if !doubt {
			err = notRun{err}
		}
		if err != nil {
			w.fail(ctx, s.calls, err)
			failed = true
		}
	}
	w.store.batches.add(w.batch, took, failed)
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

func (w *sender) fail(ctx context.Context, calls []*call, err error) {
	if cluster := w.store.lanes.cluster; cluster != nil {
		cluster.ReloadState(ctx) // a shard may have a new primary
	} else if redis.HasErrorPrefix(err, "MOVED") || redis.HasErrorPrefix(err, "CROSSSLOT") {
		err = fmt.Errorf("the server is part of a Cluster, so add cluster=true to its URL: %w", err)
	}
	for _, c := range calls {
		c.err = err
	}
}

// refusals begin the replies with which Redis turns a script away. Any other may
// be a proxy's, about a call that it had passed on.
var refusals = []string{
	"OOM", "READONLY", "LOADING", "BUSY", "MISCONF", "NOREPLICAS", "MASTERDOWN", "NOSCRIPT",
	"NOAUTH", "WRONGPASS", "NOPERM", "max number of clients",
	"CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "CROSSSLOT",
}

// mayHaveRun reports whether the script failed with an error that leaves open
// whether it started.
func (s script) mayHaveRun() bool {
	err := s.cmd.Err()
	if err == nil || errors.Is(err, failover.ErrNotRun) || errors.Is(err, redis.ErrPoolTimeout) {
		return false
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return false
	}
	text := err.Error()
	if strings.Contains(text, "sentinels specified") { // none named a primary; go-redis has no value for this
		return false
	}
	return strings.Contains(text, "user_script") ||
		!slices.ContainsFunc(refusals, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}
