package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/admin"
	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/logqueue"
	"github.com/mete/mete/metrics"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const heapFloor = 32 << 20

// nodeFlags are the flags of every command that runs until it is stopped.
type nodeFlags struct {
	AdminListen listen.Address `default:"127.0.0.1:8421" help:"The address of /metrics, the probes and the other admin routes. Beyond loopback it needs --admin-token."`
	Shadow      bool           `help:"Make every rule a shadow: count what it would refuse, and refuse nothing."`
	engineFlags
	storeFlags
	stateFlags
	accessFlags
	connectionFlags
	drainFlags
	observeFlags
}

// A node is what the ports of one process share.
type node struct {
	engine *rules.Engine
	log    *slog.Logger
	tls    *tls.Config // nil without TLS; clone it to change it

	redis   *redisstore.Store // nil with --store memory
	memory  *mete.Memory      // the store, or beside Redis that of the rules of scope node
	metrics *metrics.Collector

	stopping   atomic.Bool
	onStopping []func() // called when stopping is set

	source      atomic.Pointer[ruleSource] // set after the ports open, and before they serve
	rulesStatus func() rulefile.Status
}

// serveAPI serves a handler of short requests and answers.
func (n *node) serveAPI(handler http.Handler, drainTimeout time.Duration) serveFunc {
	return func(ctx context.Context, listener net.Listener) error {
		return listen.ServeAPI(ctx, listener, handler, n.tls, drainTimeout, n.log)
	}
}

// run serves the ports and the admin port, until a signal comes or ctx ends.
// The first port names the default state file.
func (f *nodeFlags) run(ctx context.Context, s streams, ports ...port) (err error) {
	adminPort := port{flag: "--admin-listen", address: f.AdminListen, open: f.openAdmin, last: true}
	if err := f.checkTokens(adminPort, ports); err != nil {
		return err
	}
	if err := f.checkDrain(); err != nil {
		return err
	}
	ports = slices.Insert(ports, 1, adminPort)

	logs := logqueue.New(slog.NewTextHandler(s.err, nil)) // requests log too, and must not wait
	defer logs.Close()
	n := &node{log: slog.New(logs)}
	certificates, stopCertificates := context.WithCancel(context.WithoutCancel(ctx))
	defer stopCertificates()
	n.tls, err = f.followTLS(certificates, n.log)
	if err != nil {
		return err
	}
	file, err := f.readRules()
	if err != nil {
		return err
	}
	n.rulesStatus = func() rulefile.Status { return n.statusOr(file) }
	memory, err := mete.NewMemory(mete.WithMaxMemory(int64(f.MaxMemory)))
	if err != nil {
		return fmt.Errorf("--max-memory: %w", err)
	}
	defer f.limitHeap()()
	store, closeStore, err := f.open(memory, n.log)
	if err != nil {
		return err
	}
	defer func() { _ = closeStore() }() // every request has been answered by then
	options := []rules.Option{core.WithNodeMemory(memory), rules.WithDigestSecret(digestSecret(f.AdminToken))}
	if f.Shadow {
		options = append(options, rules.WithShadow())
	}
	if n.engine, err = rules.New(file.Set, store, options...); err != nil {
		return file.Locate(err)
	}
	flushDecisions := f.observe(n, store, memory)
	defer flushDecisions()
	for i, p := range ports {
		if ports[i].serve, err = p.open(n); err != nil {
			return file.Locate(err)
		}
	}

	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	for i := range ports {
		if err := ports[i].bind(); err != nil {
			return err
		}
		defer ports[i].listener.Close()
	}
	if err := f.limitConnections(n, ports); err != nil {
		return err
	}

	state := &stateKeeper{flags: f, node: n, first: ports[0]}
	defer func() { err = errors.Join(err, state.close()) }() // after the ports have drained
	stopFollowing, err := f.followRules(ctx, n, file, ports[0].address, state)
	if err != nil {
		return err
	}
	defer stopFollowing()

	// net/http leaves garbage with each request, which on a small heap starts a
	// collection every few milliseconds. Pages that are never touched put a
	// floor under the heap; a higher GOGC would multiply the store's memory too.
	defer runtime.KeepAlive(make([]byte, heapFloor))
	return n.serveAll(ctx, ports, f.drainDelay(ports))
}

func (f *nodeFlags) openAdmin(n *node) (serveFunc, error) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", n.metricsHandler())
	refused := top.New(n.engine)
	mux.Handle("GET /v1/top", admin.Top(n.engine, refused))
	mux.Handle("POST /v1/reset", admin.Reset(n.engine, refused, n.log))
	handler := admin.Handler(mux, f.AdminToken.Logged(n.log, "admin"), n.stopping.Load)
	return n.withDashboard(mux, n.serveAPI(handler, adminDrainTimeout)), nil
}
