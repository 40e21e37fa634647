package proxy

import (
	"net"
	"net/http"
	"strings"
	"time"
)

// transports reach the upstream, each by its own protocols.
type transports struct {
	http1      *http.Transport
	negotiated *http.Transport // HTTP/2 if the TLS handshake offers it
	h2c        *http.Transport // HTTP/2 in the clear, which nothing announces
}

func newTransports() transports {
	t := transports{newTransport(), newTransport(), newTransport()}
	t.http1.Protocols.SetHTTP1(true)
	t.negotiated.Protocols.SetHTTP1(true)
	t.negotiated.Protocols.SetHTTP2(true)
	t.h2c.Protocols.SetUnencryptedHTTP2(true)
	return t
}

func newTransport() *http.Transport {
	return &http.Transport{
		Protocols:           new(http.Protocols),
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 1024,
		// Shorter than the 5 s of Node, Apache and Uvicorn, so that a POST is not
		// sent into a connection that the upstream is closing.
		IdleConnTimeout:       4 * time.Second,
		ExpectContinueTimeout: time.Second,
		DisableCompression:    true,
	}
}

// RoundTrip sends the request by the protocol that suits it.
func (t *transports) RoundTrip(r *http.Request) (*http.Response, error) {
	switch {
	case r.Header.Get("Upgrade") != "":
		return t.http1.RoundTrip(r)
	case r.URL.Scheme == "https":
		return t.negotiated.RoundTrip(r)
	case r.ProtoMajor == 2 && isGRPC(r.Header):
		return t.h2c.RoundTrip(r)
	}
	return t.http1.RoundTrip(r)
}

func (t *transports) closeIdle() {
	t.http1.CloseIdleConnections()
	t.negotiated.CloseIdleConnections()
	t.h2c.CloseIdleConnections()
}

// declineH2C ignores an offer to upgrade to HTTP/2. If the upstream took it, the
// client would have a tunnel for requests that no rule sees.
func declineH2C(h http.Header) {
	if strings.Contains(strings.ToLower(h.Get("Upgrade")), "h2") {
		h.Del("Upgrade")
	}
}
