package main

import (
	"context"

	"github.com/mete/mete/cmd/mete/internal/door/api"
	"github.com/mete/mete/cmd/mete/internal/door/forwardauth"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

type serveCmd struct {
	Listen      listen.Address    `default:"127.0.0.1:8420" help:"The address of the JSON API. Beyond loopback it needs --token."`
	EnvoyListen listen.Address    `placeholder:"HOST:PORT" help:"Serve Envoy's rate limit service here. Beyond loopback it needs --token."`
	ForwardAuth forwardauth.Proxy `placeholder:"nginx|traefik|caddy" help:"Answer this proxy's checks at /v1/auth."`
	nodeFlags
}

func (c *serveCmd) Run(ctx context.Context, s streams) error {
	ports := []port{{flag: "--listen", address: c.Listen, open: c.openAPI}}
	if c.EnvoyListen.IsSet() {
		ports = append(ports, port{flag: "--envoy-listen", address: c.EnvoyListen, open: c.openEnvoy})
	}
	return c.run(ctx, s, ports...)
}

func (c *serveCmd) openAPI(n *node) (serveFunc, error) {
	server := api.New(n.engine, c.Token, n.log)
	if c.ForwardAuth != "" {
		var err error
		if server.Auth, err = forwardauth.New(n.engine, c.ForwardAuth, c.Token, n.log); err != nil {
			return nil, err
		}
	}
	return n.serveAPI(server, c.DrainTimeout), nil
}
