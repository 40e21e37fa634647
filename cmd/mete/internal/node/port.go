package node

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin"
	"github.com/mete/mete/cmd/mete/internal/admin/dashboard"
	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/cmd/mete/internal/door/api"
	"github.com/mete/mete/cmd/mete/internal/door/envoy"
	"github.com/mete/mete/cmd/mete/internal/door/forwardauth"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
	"github.com/mete/mete/cmd/mete/internal/door/proxy"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// The admin port closes last, and must not hold up the save.
const adminDrainTimeout = time.Second

// An audience is who calls a port, and so which token guards it.
type audience int

const (
	programs  audience = iota // --token, --tls-client-ca or both
	operators                 // --admin-token
	insiders                  // --token if it is set, and no token on any address otherwise
	anyone                    // no token
)

// A Port is one of a node's listeners.
type Port struct {
	flag     string // that gave the address, such as --listen
	address  listen.Address
	audience audience
	// open prepares the port, before any is bound. It may return a
	// rules.Error, which gains its file and line.
	open func(*node) (serveFunc, error)

	serve    serveFunc    // from open
	listener net.Listener // from bind
}

// A serveFunc serves a listener until ctx ends, and returns once the requests
// in progress are answered. The listener has no TLS.
type serveFunc func(ctx context.Context, listener net.Listener) error

func (p *Port) bind() error {
	listener, err := p.address.Listen()
	if err != nil {
		return fmt.Errorf("%s: %w", p.flag, err)
	}
	p.listener = listener
	return nil
}

// name is what the log calls the port.
func (p *Port) name() string { return strings.TrimSuffix(strings.TrimPrefix(p.flag, "--"), "-listen") }

// APIPort serves the JSON API and, unless authFor is empty, that proxy's checks.
func APIPort(address listen.Address, authFor forwardauth.Proxy) Port {
	open := func(n *node) (serveFunc, error) {
		if err := (*engine.Engine)(n.engine).AddDoor(rules.ViaAPI); err != nil {
			return nil, err
		}
		server := api.New(n.engine, n.config.Token, n.log)
		if authFor != "" {
			auth, err := forwardauth.New(n.engine, authFor, n.config.Token, n.log)
			if err != nil {
				return nil, err
			}
			server.Auth = auth
		}
		return func(ctx context.Context, listener net.Listener) error {
			return listen.ServeAPI(ctx, listener, server, n.tls.CallersConfig(), n.config.DrainTimeout, n.log)
		}, nil
	}
	return Port{flag: "--listen", address: address, audience: programs, open: open}
}

// EnvoyPort serves Envoy's rate limit service.
func EnvoyPort(address listen.Address) Port {
	open := func(n *node) (serveFunc, error) {
		n.servesEnvoy = true
		if err := n.setRules(n.engine.Rules()); err != nil {
			return nil, err
		}
		service, err := envoy.New(n.engine, n.config.Token, n.log)
		if err != nil {
			return nil, err
		}
		service.DrainTimeout = n.config.DrainTimeout
		n.onStopping = append(n.onStopping, service.Withdraw)
		return func(ctx context.Context, listener net.Listener) error {
			return service.Serve(ctx, listener, n.tls.CallersConfig())
		}, nil
	}
	return Port{flag: "--envoy-listen", address: address, audience: programs, open: open}
}

// ProxyPort passes the requests that it admits to upstream.
func ProxyPort(address listen.Address, upstream proxy.Upstream) Port {
	open := func(n *node) (serveFunc, error) {
		server, err := proxy.New(n.engine, upstream, n.log)
		if err != nil {
			return nil, err
		}
		if n.config.Rules != storedRules { // those are checked as they replace their stand-in
			if err := server.CheckRules(); err != nil {
				return nil, err
			}
		}
		server.SetDrainTimeout(n.config.DrainTimeout)
		return func(ctx context.Context, listener net.Listener) error {
			return server.Serve(ctx, listener, n.tls.Config())
		}, nil
	}
	return Port{flag: "--listen", address: address, audience: anyone, open: open}
}

// adminPort serves the metrics, the probes, the dashboard and the operator's routes.
func adminPort(address listen.Address) Port {
	return Port{flag: "--admin-listen", address: address, audience: operators, open: (*node).openAdmin}
}

func (n *node) openAdmin() (serveFunc, error) {
	refused := top.New(n.engine)
	board := dashboard.New(dashboard.Node{
		Engine:  n.engine,
		Metrics: n.metrics,
		Refused: refused,
		Status:  n.rulesStatus,
		SaveErr: n.saveErr,
		Memory:  n.memory,
		Redis:   n.redis,
	})
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", n.metricsHandler())
	mux.Handle("GET /v1/top", admin.Top(n.engine, refused))
	mux.Handle("POST /v1/reset", admin.Reset(n.engine, refused, n.log))
	mux.Handle("GET /v1/usage", admin.Usage(n.engine, n.log))
	mux.Handle("POST /v1/grant", admin.Grant(n.engine, refused, n.log))
	mux.Handle("POST /v1/mark", admin.Mark(n.engine, n.redis))
	admin.MountProfile(mux, n.engine, refused, n.log)
	board.Mount(mux)
	handler := admin.Handler(mux, n.config.AdminToken.Logged(n.log, "admin"), n.stopping.Load)

	return func(ctx context.Context, listener net.Listener) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		go board.Record(ctx)
		return listen.ServeAPI(ctx, listener, handler, n.tls.Config(), adminDrainTimeout, n.log)
	}, nil
}
