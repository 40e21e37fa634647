package proxy

import (
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/text/clean"
	"github.com/mete/mete/rules"
)

// rewrite aims the request at the upstream, and removes what a client may not say.
func (p *Proxy) rewrite(pr *httputil.ProxyRequest) {
	p.upstream.aim(pr.Out.URL)
	policy := (*core.Engine)(p.engine).Policy()
	for name := range pr.Out.Header {
		if forgeable(name) || name == policy.Client.Header || shadows(name, pr.In.Header) {
			delete(pr.Out.Header, name)
		}
	}
	p.dropCostHeaders(pr.Out.Header)
	if p.upstream.holdsKey() {
		p.upstream.actAsClient(pr.Out, policy)
		return
	}
	p.setForwarded(pr.In, pr.Out.Header, policy.Client.Header)
}

// setForwarded says truly where the request came from.
func (p *Proxy) setForwarded(in *http.Request, out http.Header, clientHeader string) {
	chain := in.Header[clientHeader]
	req := p.engine.NewRequest(rules.ViaHTTP)
	client, relayed := (*core.Request)(req).ClientAddr(in.RemoteAddr, chain)
	req.Release()

	peer, _, _ := net.SplitHostPort(in.RemoteAddr)
	// One allocation holds the lines of all four headers.
	lines := &struct{ host, proto, forwardedFor, realIP [1]string }{}
	lines.host[0] = in.Host
	lines.proto[0] = "http"
	if in.TLS != nil {
		lines.proto[0] = "https"
	}
	out["X-Forwarded-Host"] = lines.host[:]
	out["X-Forwarded-Proto"] = lines.proto[:]
	forwardedFor := peer
	if relayed {
		for name, values := range in.Header {
			if strings.HasPrefix(name, "X-Forwarded-") && !strings.Contains(name, "_") {
				out[name] = values
			}
		}
		switch {
		case len(chain) == 0:
		case clientHeader == "X-Forwarded-For":
			forwardedFor = strings.Join(chain, ", ") + ", " + peer
		default: // a proxy that uses another header may pass on a forged X-Forwarded-For
			out[clientHeader] = chain
			forwardedFor = client.String() + ", " + peer
		}
	}
	lines.forwardedFor[0] = forwardedFor
	lines.realIP[0] = client.String()
	out["X-Forwarded-For"] = lines.forwardedFor[:]
	out["X-Real-Ip"] = lines.realIP[:]
}

// shadows reports whether a server that follows CGI, and so reads an underscore
// as a hyphen, would take the header for one that the rules saw otherwise.
func shadows(name string, headers http.Header) bool {
	if !strings.Contains(name, "_") {
		return false
	}
	twin := http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	return headers[twin] != nil || slices.Contains(clean.MethodHeaders, twin)
}

// claims are the other headers that applications take as a proxy's word on the
// client, the scheme or the target. CGI takes Proxy for HTTP_PROXY.
var claims = []string{
	"Forwarded", "Forwarded-For", "X-Forwarded", "X-Real-Ip", "X-Client-Ip", "Client-Ip", "True-Client-Ip",
	"X-Cluster-Client-Ip", "Cf-Connecting-Ip", "Fastly-Client-Ip", "Fly-Client-Ip", "X-Envoy-External-Address",
	"X-Original-Forwarded-For", "X-Original-For", "X-Original-Host", "X-Original-Method", "X-Original-Proto",
	"X-Original-Uri", "X-Original-Url", "X-Rewrite-Url", "X-Scheme", "X-Url-Scheme", "Front-End-Https", "Proxy",
}

// forgeable reports whether only a proxy should send the header. Servers that
// follow CGI read an underscore as a hyphen.
func forgeable(name string) bool {
	const prefix = "X-Forwarded-"
	name = strings.ReplaceAll(name, "_", "-")
	for _, claim := range claims {
		if len(name) == len(claim) && strings.EqualFold(name, claim) {
			return true
		}
	}
	return len(name) > len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}
