package main

import (
	"context"
	"net"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
	"github.com/mete/mete/cmd/mete/internal/door/proxy"
)

type proxyCmd struct {
	Upstream proxy.Upstream `required:"" placeholder:"URL" help:"The application, such as http://127.0.0.1:3000."`
	Listen   listen.Address `default:"127.0.0.1:8420" help:"The address that clients call."`
	nodeFlags
}

func (c *proxyCmd) Run(ctx context.Context, s streams) error {
	return c.run(ctx, s, port{flag: "--listen", address: c.Listen, public: true, open: c.openProxy})
}

func (c *proxyCmd) openProxy(n *node) (serveFunc, error) {
	p, err := proxy.New(n.engine, c.Upstream, n.log)
	if err != nil {
		return nil, err
	}
	p.SetDrainTimeout(c.DrainTimeout)
	return func(ctx context.Context, listener net.Listener) error { return p.Serve(ctx, listener, n.tls) }, nil
}
