package access

import (
	"net/http"
	"net/netip"
	"strings"
)

// CrossOrigin reports whether a browser sent r for a page of another origin.
// It is the rule of [http.CrossOriginProtection], for reads as well as writes.
func CrossOrigin(r *http.Request) bool {
	if site := first(r.Header, "Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := first(r.Header, "Origin")
	_, host, _ := strings.Cut(origin, "://")
	return origin != "" && host != r.Host
}

// LocalHost reports whether a Host header is localhost, a name under it or an
// IP address. Whoever owns any other name can point it at this machine, which
// makes their page the port's own origin.
func LocalHost(host string) bool {
	if name, port, _ := strings.CutLast(host, ":"); !strings.Contains(port, "]") {
		host = name
	}
	if host == "127.0.0.1" || host == "localhost" || host == "" { // no browser leaves it out
		return true
	}
	if strings.HasSuffix("."+strings.ToLower(strings.TrimSuffix(host, ".")), ".localhost") {
		return true
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil
}

// first is Header.Get for a name that is already canonical.
func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
