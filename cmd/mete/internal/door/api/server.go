// Package api serves the JSON API, which docs/openapi.yaml describes.
package api

import (
	"log/slog"
	"net/http"

	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/internal/observe/warn"
	"github.com/mete/mete/rules"
)

// Server answers takes from an engine.
type Server struct {
	// Auth, if set, serves every request for /v1/auth. It must guard itself,
	// since proxies forward their clients' headers there.
	Auth http.Handler

	engine   *rules.Engine
	token    access.Token
	warnings *warn.Log
	dates    dateCache
}

// New returns a server that decides by the engine, for callers with the token.
func New(engine *rules.Engine, token access.Token, log *slog.Logger) *Server {
	return &Server{engine: engine, token: token.Logged(log, "api"), warnings: warn.New(log)}
}

var routes = map[string]func(*Server, http.ResponseWriter, *http.Request){
	"/v1/take":   (*Server).take,
	"/v1/settle": (*Server).settle,
	"/v1/renew":  (*Server).renew,
	"/v1/usage":  (*Server).usage,
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.Auth != nil && r.URL.Path == "/v1/auth" {
		s.Auth.ServeHTTP(w, r)
		return
	}
	if !s.token.AdmitProgram(w, r) {
		return
	}
	serve := routes[r.URL.Path]
	switch {
	case serve == nil:
		wire.Problem(w, http.StatusNotFound, "this port serves POST /v1/take, /v1/settle, /v1/renew and /v1/usage, "+
			"and /v1/auth with --forward-auth; /healthz is on the admin port")
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		wire.Problem(w, http.StatusMethodNotAllowed, "use POST")
	default:
		serve(s, w, r)
	}
}
