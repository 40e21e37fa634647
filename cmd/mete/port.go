package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

// A port is one of a node's listeners.
type port struct {
	flag    string // that gave the address, such as --listen
	address listen.Address
	public  bool // it is for anyone, and checks no token
	last    bool // it is served until the others have drained
	// open prepares the port, before any is bound. It may return a
	// rules.Error, which gains its file and line.
	open func(*node) (serveFunc, error)

	serve    serveFunc
	listener net.Listener
}

// A serveFunc serves a listener until ctx ends, and returns once the requests
// in progress are answered. The listener has no TLS.
type serveFunc func(ctx context.Context, listener net.Listener) error

func (p *port) bind() (err error) {
	if p.listener, err = p.address.Listen(); err != nil {
		return fmt.Errorf("%s: %w", p.flag, err)
	}
	return nil
}

// name is what the log calls the port.
func (p *port) name() string { return strings.TrimSuffix(strings.TrimPrefix(p.flag, "--"), "-listen") }

// serveAll serves bound ports until drainDelay after told ends, or until one of
// them fails.
func (n *node) serveAll(told context.Context, ports []port, drainDelay time.Duration) error {
	ctx, stop := context.WithCancel(context.WithoutCancel(told))
	defer stop()
	defer context.AfterFunc(told, func() {
		n.withdraw()
		n.log.Info("stopping", "drain_delay", drainDelay)
		select {
		case <-time.After(drainDelay):
			stop()
		case <-ctx.Done():
		}
	})()
	var bound []any
	for _, p := range ports {
		bound = append(bound, p.name(), p.listener.Addr())
	}
	n.log.Info("serving", bound...)

	done := make(chan error)
	lastCtx, stopLast := context.WithCancel(context.WithoutCancel(ctx))
	var draining sync.WaitGroup
	for _, p := range ports {
		if p.last {
			go func() { done <- p.serve(lastCtx, p.listener) }()
		} else {
			draining.Go(func() { done <- p.serve(ctx, p.listener) })
		}
	}
	context.AfterFunc(ctx, func() {
		n.withdraw()
		draining.Wait()
		stopLast()
	})
	var err error
	for range ports {
		err = errors.Join(err, <-done)
		stop()
	}
	if err == nil {
		n.log.Info("stopped")
	}
	return err
}

// withdraw tells balancers to send no more.
func (n *node) withdraw() {
	n.stopping.Store(true)
	for _, tell := range n.onStopping {
		tell()
	}
}
