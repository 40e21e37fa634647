// Package node runs one process of mete serve, proxy or ratelimit: it builds the
// engine on its store, opens the ports, follows the rules, and stops in order.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/node/statefile"
	"github.com/mete/mete/cmd/mete/internal/node/webhook"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/logqueue"
	"github.com/mete/mete/metrics"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// A node is what the ports of one process share.
type node struct {
	config Config
	log    *slog.Logger
	tls    *access.TLS // nil without TLS

	engine  *rules.Engine
	redis   *redisstore.Store // nil with --store memory
	memory  *mete.Memory      // the store, or beside Redis that of the rules of scope node
	metrics *metrics.Collector
	webhook *webhook.Sender // nil without --webhook

	firstRules *rulefile.File                 // what the engine was built with
	source     atomic.Pointer[RuleSource]     // set after the ports open, and before they serve
	stateFile  atomic.Pointer[statefile.File] // nil until usage is being saved

	servesEnvoy bool // set as the ports open

	stopping   atomic.Bool
	onStopping []func() // called when stopping is set
}

// Run serves the doors' ports and the admin port, until a signal comes or ctx
// ends. The first door's address names the default state file.
func Run(ctx context.Context, config Config, logTo io.Writer, doors ...Port) error {
	// The admin port comes second, which is where the log names it.
	ports := slices.Concat(doors[:1], []Port{adminPort(config.AdminListen)}, doors[1:])
	if err := config.check(ports); err != nil {
		return err
	}
	logs := logqueue.New(config.Log.handler(logTo)) // requests log too, and must not wait
	defer logs.Close()
	n := &node{config: config, log: slog.New(logs)}

	flushWebhook, err := n.openWebhook()
	if err != nil {
		return err
	}
	defer flushWebhook()

	stopFollowingTLS, err := n.followTLS()
	if err != nil {
		return err
	}
	defer stopFollowingTLS()

	n.firstRules, err = config.readRules()
	if err != nil {
		return err
	}
	n.memory, err = mete.NewMemory(mete.WithMaxMemory(config.MaxMemory))
	if err != nil {
		return fmt.Errorf("--max-memory: %w", err)
	}
	liftHeapLimit := config.limitHeap()
	defer liftHeapLimit()

	store, err := n.openStore()
	if err != nil {
		return err
	}
	defer n.closeStore()

	n.engine, err = rules.New(n.firstRules.Set, store, n.engineOptions()...)
	if err != nil {
		return n.firstRules.Locate(err)
	}
	defer n.engine.Close()
	n.postEvents()
	flushDecisions := n.observe()
	defer flushDecisions()
	return n.run(ctx, ports)
}

func (n *node) engineOptions() []rules.Option {
	digestSecret := cmp.Or(n.config.DigestSecret.Reveal(), n.config.AdminToken.Reveal())
	options := []rules.Option{engine.WithNodeMemory(n.memory), engine.WithLogger(n.log), rules.WithDigestSecret(digestSecret)}
	if n.config.Shadow {
		options = append(options, rules.WithShadow())
	}
	return options
}

// run takes a node that has its engine from opening the ports to saving the state.
func (n *node) run(ctx context.Context, ports []Port) (err error) {
	for i := range ports {
		ports[i].serve, err = ports[i].open(n)
		if err != nil {
			return n.firstRules.Locate(err)
		}
	}

	ctx, stop := cli.UntilSignal(ctx)
	defer stop()
	for i := range ports {
		if err := ports[i].bind(); err != nil {
			return err
		}
		defer ports[i].listener.Close()
	}
	if err := n.limitConnections(ports); err != nil {
		return err
	}

	state := &stateKeeper{node: n, address: ports[0].address, bound: ports[0].listener.Addr()}
	defer func() { err = errors.Join(err, state.close()) }() // after the ports have drained
	// Closing makes the last claims of events, which the saved state must have.
	defer n.engine.Close()
	stopFollowingRules, err := n.followRules(ctx, state)
	if err != nil {
		return err
	}
	defer stopFollowingRules()

	defer runtime.KeepAlive(make([]byte, heapFloor))
	return n.serveAll(ctx, ports)
}
