package main

import (
	"context"
	"net"
	"net/http"

	"github.com/mete/mete/cmd/mete/internal/admin/dashboard"
)

// withDashboard adds the dashboard to mux, and keeps its history while serve runs.
func (n *node) withDashboard(mux *http.ServeMux, serve serveFunc) serveFunc {
	board := dashboard.New(dashboard.Node{
		Engine: n.engine, Metrics: n.metrics, Status: n.rulesStatus,
		Memory: n.memory, Redis: n.redis,
	})
	board.Mount(mux)
	return func(ctx context.Context, listener net.Listener) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		go board.Record(ctx)
		return serve(ctx, listener)
	}
}
