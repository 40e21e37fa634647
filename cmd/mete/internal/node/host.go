package node

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
	"github.com/mete/mete/rules"
)

// A Host is what a node lends to a command that brings its own rules and ports.
type Host struct {
	Engine *rules.Engine
	Log    *slog.Logger
	TLS    *tls.Config // nil without --tls-cert
	// Stopping reports whether balancers should send no more.
	Stopping func() bool
	// StoreDown reports whether the node is deciding without its Redis.
	StoreDown func() bool
}

func (n *node) host() Host {
	storeDown := func() bool { return n.redis != nil && n.redis.Stats().BreakerOpen }
	return Host{Engine: n.engine, Log: n.log, TLS: n.tls.Config(), Stopping: n.stopping.Load, StoreDown: storeDown}
}

// OpenPort is a port that needs no token on any address. setting is what gave
// the address. serve returns once ctx has ended and its requests are answered.
func OpenPort(setting string, address listen.Address, serve func(context.Context, net.Listener) error) Port {
	open := func(*node) (serveFunc, error) { return serve, nil }
	return Port{flag: setting, address: address, audience: insiders, open: open}
}
