// Package forwardauth answers the checks that nginx, Traefik and Caddy make
// before they pass a request on.
package forwardauth

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/warn"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/rules"
)

// Path is where checks are served.
const Path = "/v1/auth"

const (
	// Authorization cannot carry the token, since it is the client's.
	tokenHeader = "Mete-Token"
	// nginx relays no refusal but 401 and 403, so this carries the real status.
	statusHeader = "Mete-Status"
)

// A Proxy names the program that makes the checks.
type Proxy string

// The proxies.
const (
	Nginx   Proxy = "nginx"
	Traefik Proxy = "traefik"
	Caddy   Proxy = "caddy"
)

// UnmarshalText reads a proxy's name.
func (p *Proxy) UnmarshalText(text []byte) error {
	switch name := Proxy(strings.ToLower(string(text))); name {
	case Nginx, Traefik, Caddy:
		*p = name
		return nil
	}
	return fmt.Errorf("%q is not nginx, traefik or caddy", text)
}

// Handler answers one proxy's checks.
type Handler struct {
	engine   *rules.Engine
	proxy    Proxy
	token    access.Token
	warnings *warn.Log
}

// New returns a handler that decides by the engine. Without a token, it must
// be served on loopback only, or to callers with a certificate.
func New(engine *rules.Engine, proxy Proxy, token access.Token, log *slog.Logger) (*Handler, error) {
	if err := (*core.Engine)(engine).AddDoor(rules.ViaForwardAuth); err != nil {
		return nil, err
	}
	return &Handler{engine, proxy, token.Logged(log, "forward-auth"), warn.New(log)}, nil
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Every check has the same URL, so a cached answer would stand for them all.
	w.Header()["Cache-Control"] = []string{"no-store"}
	if !h.admitProxy(w, r) {
		return
	}
	listen.SeatOf(r.Context()).Vouch()
	c, lacking := readCheck(r.Header)
	if lacking != "" {
		h.misconfigured(w, http.StatusBadRequest, h.proxy.fix(lacking))
		return
	}
	req := h.engine.NewRequest(rules.ViaForwardAuth)
	defer req.Release()
	if err := c.describe(req); err != nil {
		h.refuse(w, &c, http.StatusBadRequest, err)
		return
	}
	res, err := (*core.Engine)(h.engine).Admit(r.Context(), (*core.Request)(req))
	if errors.Is(err, core.ErrLeft) {
		h.refuse(w, &c, http.StatusServiceUnavailable, nil)
		return
	}
	if err != nil {
		status := header.Reject(w.Header(), err)
		h.refuse(w, &c, status, err)
		return
	}
	if res.Err != nil {
		h.warnings.Warn("cannot decide", res.Err.Error())
	}
	header.Write(w.Header(), res)
	if !res.Allowed() {
		h.refuse(w, &c, header.Status(res.Outcome), nil)
		return
	}
	w.Header()["Date"] = nil // no proxy passes it on, and it costs a clock read
}

// admitProxy reports whether the caller may make checks, and answers it if not.
func (h *Handler) admitProxy(w http.ResponseWriter, r *http.Request) bool {
	if !h.token.IsSet() {
		if !access.Certified(r) && rebound(r) {
			const fix = "without --token, the proxy must call mete as localhost or by its IP address"
			h.misconfigured(w, http.StatusForbidden, fix)
			return false
		}
		return true
	}
	sent := r.Header.Get(tokenHeader)
	if !h.token.Matches(sent) {
		h.token.LogRefusal(r.RemoteAddr, sent != "")
		h.misconfigured(w, http.StatusUnauthorized, "the proxy must send mete's --token in the "+tokenHeader+" header")
		return false
	}
	return true
}

// refuse has the proxy answer the client with the status. cause is the fault of a
// bad request.
func (h *Handler) refuse(w http.ResponseWriter, c *check, status int, cause error) {
	preflight := header.AllowOrigin(w.Header(), c.method, c.header, h.engine)
	switch {
	case preflight: // a 204 of mete's own would admit it
		relayStatus(w, http.StatusNoContent)
	case h.proxy == Nginx:
		relayStatus(w, status)
	case cause != nil:
		http.Error(w, cause.Error(), status)
	default:
		header.Refuse(w, status)
	}
}

// relayStatus sends no body, which nginx would not read, so that the connection
// can be reused.
func relayStatus(w http.ResponseWriter, status int) {
	w.Header()[statusHeader] = []string{strconv.Itoa(status)}
	w.WriteHeader(http.StatusForbidden)
}

// misconfigured also logs the fix, since nginx shows it to nobody.
func (h *Handler) misconfigured(w http.ResponseWriter, status int, fix string) {
	h.warnings.Warn("bad forward-auth check", fix)
	http.Error(w, fix, status)
}

// rebound reports whether a web page may have made the request. A page can set
// a check's headers only within its own origin, so it has to point its own name
// at this port. A client's Host, passed on by a proxy, has the proxy's port.
func rebound(r *http.Request) bool {
	if access.LocalHost(r.Host) {
		return false
	}
	_, port, err := net.SplitHostPort(r.Host)
	if err != nil {
		port = "80"
		if r.TLS != nil {
			port = "443"
		}
	}
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ok && port == strconv.Itoa(local.Port)
}
