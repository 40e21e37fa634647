package ratelimit

import (
	"context"
	"io"
	"net"
	"net/http"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
	"github.com/mete/mete/cmd/mete/internal/node"
)

func (s *server) ports() []node.Port {
	grpcPort := node.OpenPort("GRPC_PORT", s.settings.GRPC.Address(), s.serveGRPC)
	if s.settings.GRPC.Socket != "" {
		grpcPort = node.OpenPort("GRPC_UDS", listen.Socket(s.settings.GRPC.Socket), s.serveGRPC)
	}
	ports := []node.Port{
		s.httpPort("PORT", s.settings.HTTP.Address(), s.callerRoutes),
		grpcPort,
		s.httpPort("DEBUG_PORT", s.settings.Debug.Address(), s.debugRoutes),
	}
	if s.settings.Stats.Prometheus && !s.settings.Stats.Disabled {
		ports = append(ports, s.httpPort("PROMETHEUS_ADDR", s.settings.Stats.Address, s.prometheusRoutes))
	}
	return ports
}

// httpPort calls routes once the server has started.
func (s *server) httpPort(variable string, address listen.Address, routes func() http.Handler) node.Port {
	return node.OpenPort(variable, address, func(ctx context.Context, listener net.Listener) error {
		return listen.ServeAPI(ctx, listener, routes(), s.TLS, s.config.DrainTimeout, s.Log)
	})
}

func (s *server) callerRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/json", s.guard(jsonHandler(s.service.Decide)))
	mux.Handle("/healthcheck", probeHandler(s.health))
	mux.Handle("/ready", probeHandler(s.readiness))
	return mux
}

// debugRoutes has no pprof, which would let anyone slow the node.
func (s *server) debugRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/{$}", textHandler(func() string { return "/rlconfig: the limits in force\n/stats: the metrics\n" }))
	mux.Handle("/rlconfig", textHandler(func() string { return s.source.Status().Text }))
	mux.Handle("/stats", s.stats.Handler())
	return s.guard(mux)
}

func (s *server) prometheusRoutes() http.Handler {
	metrics := s.stats.Handler()
	// A ServeMux would read the path as a pattern.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != s.settings.Stats.Path {
			http.NotFound(w, r)
			return
		}
		metrics.ServeHTTP(w, r)
	})
}

// guard asks for --token, if it is set.
func (s *server) guard(next http.Handler) http.Handler {
	if !s.config.Token.IsSet() {
		return next
	}
	token := s.config.Token.Logged(s.Log, "http")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		admitted := token.AdmitProgram(w, r)
		if admitted {
			next.ServeHTTP(w, r)
		}
	})
}

func textHandler(text func() string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = io.WriteString(w, text())
	}
}
