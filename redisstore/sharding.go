package redisstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/mete/mete/internal/fleet/failover"
)

// Some services put several shards behind one address, and have no CLUSTER
// commands. They pass for a single server until a script's keys span two slots.
// From then on the store groups keys by their tags, as it does on a Cluster.

var errRegroup = notRun{fmt.Errorf("CROSSSLOT: %w", failover.ErrRegroup)}

// resendByTag returns the scripts, or if Redis refused one for spanning slots,
// those that it has run in their place. Such a script did not run.
func (w *sender) resendByTag(ctx context.Context, scripts []script) []script {
	wholeBatch := len(scripts) == 1
	if !wholeBatch || !scripts[0].refusedWith("CROSSSLOT") {
		return scripts
	}
	known := w.store.sharded.Swap(true)
	if !known {
		w.store.log.Info("Redis is sharded, so keys are sent by hash tag")
	}
	scripts = w.divide(ctx)
	w.execute(ctx, scripts)
	w.resendUnknown(ctx, usual, scripts)
	return scripts
}

// mixed is the group of calls that were put together before Redis was known to be
// sharded, and span tags. It keeps them from failing the others.
const mixed = -1

// groupOf returns the group of the call's keys, on a sharded Redis.
func groupOf(c *call) int {
	tag := tagOf(c.operations[0].key)
	if slices.ContainsFunc(c.operations[1:], func(op operation) bool { return tagOf(op.key) != tag }) {
		return mixed
	}
	return tag
}
