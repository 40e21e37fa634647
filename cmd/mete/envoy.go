package main

import (
	"context"
	"net"

	"github.com/mete/mete/cmd/mete/internal/door/envoy"
)

func (c *serveCmd) openEnvoy(n *node) (serveFunc, error) {
	service, err := envoy.New(n.engine, c.Token, n.log)
	if err != nil {
		return nil, err
	}
	service.DrainTimeout = c.DrainTimeout
	n.onStopping = append(n.onStopping, service.Withdraw)
	return func(ctx context.Context, listener net.Listener) error { return service.Serve(ctx, listener, n.tls) }, nil
}
