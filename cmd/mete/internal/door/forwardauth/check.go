package forwardauth

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/mete/mete/rules"
)

// Traefik and Caddy overwrite these four, and nginx is configured to. Their
// likes (Forwarded, X-Real-IP, X-Original-URI) come through from the client,
// and so does the query of Caddy's check, so none of those is ever read.
const (
	methodHeader = "X-Forwarded-Method"
	hostHeader   = "X-Forwarded-Host"
	targetHeader = "X-Forwarded-Uri"
	chainHeader  = "X-Forwarded-For"
)

var nginxValues = map[string]string{
	methodHeader: "$request_method",
	hostHeader:   "$host",
	targetHeader: "$request_uri",
	chainHeader:  "$proxy_add_x_forwarded_for",
}

// fix says how to make the proxy send a header.
func (p Proxy) fix(name string) string {
	how := "call mete through the forwardAuth middleware"
	switch p {
	case Nginx:
		how = fmt.Sprintf("add \"proxy_set_header %s %s;\" to the location that calls mete", name, nginxValues[name])
	case Caddy:
		how = "call mete through the forward_auth directive"
	}
	return fmt.Sprintf("%s must send one %s header; %s", p, name, how)
}

// A check is the proxy's account of a client's request.
type check struct {
	method, host, target, peer string
	header                     http.Header
}

// readCheck returns the check, or the name of a header that is missing or
// repeated. It takes the proxy's peer off the end of X-Forwarded-For, which
// leaves that header as the proxy received it.
func readCheck(h http.Header) (c check, lacking string) {
	method := h[methodHeader]
	host := h[hostHeader]
	target := h[targetHeader]
	chain := h[chainHeader]
	switch {
	case len(method) != 1 || method[0] == "":
		return c, methodHeader
	case len(target) != 1 || target[0] == "":
		return c, targetHeader
	case len(host) != 1:
		return c, hostHeader
	case len(chain) == 0:
		return c, chainHeader
	}
	last := len(chain) - 1
	comma := strings.LastIndexByte(chain[last], ',')
	peer := strings.TrimSpace(chain[last][comma+1:])
	if peer == "" {
		return c, chainHeader
	}
	if comma < 0 {
		h[chainHeader] = chain[:last]
	} else {
		chain[last] = chain[last][:comma]
	}
	return check{method: method[0], host: host[0], target: target[0], peer: peer, header: h}, ""
}

var errTarget = errors.New("the request's target is malformed")

// describe fills req as net/http and the middleware would from the request itself.
func (c *check) describe(req *rules.Request) error {
	// Servers differ on whether a # ends the path, so it could hide one from the rules.
	target, err := url.ParseRequestURI(c.target)
	if err != nil || target.Opaque != "" || strings.Contains(c.target, "#") {
		return errTarget
	}
	req.SetHTTP(&http.Request{Method: c.method, Host: c.host, URL: target, RemoteAddr: c.peer, Header: c.header})
	return nil
}
