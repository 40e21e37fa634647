package proxy

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"strings"
	"time"
)

// A response adds mete's headers to the upstream's final ones. Left in place,
// they would be cleared by a 100 Continue or 103 Early Hints.
type response struct {
	http.ResponseWriter
	request          *http.Request
	exchange         *exchange
	limits, policies []string
}

func newResponse(w http.ResponseWriter, r *http.Request, x *exchange) *response {
	h := w.Header()
	res := &response{w, r, x, h["Ratelimit"], h["Ratelimit-Policy"]}
	clear(h)
	return res
}

func (w *response) WriteHeader(status int) {
	if status < http.StatusOK {
		w.exchange.proxy.dropCostHeaders(w.Header())
	}
	if status >= http.StatusOK {
		h := w.Header()
		w.addLimits(h)
		if h["Content-Type"] == nil {
			h["Content-Type"] = nil // or net/http would guess one
		}
		// Or net/http would wait for the rest of the upload, and swallow it.
		body := w.exchange.upload
		if w.request.ProtoMajor == 1 && body != nil && !body.whole.Load() {
			h.Set("Connection", "close")
		}
		if isGRPC(h) && h["Content-Length"] == nil {
			h["Content-Length"] = nil // or net/http would add one to the call's metadata
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

// addLimits extends the upstream's lists. If those follow an older draft, one
// more line would spoil both, so the upstream's go alone.
func (w *response) addLimits(h http.Header) {
	limits, policies := h["Ratelimit"], h["Ratelimit-Policy"]
	if w.limits != nil && namesPolicies(limits) && namesPolicies(policies) {
		h["Ratelimit"] = append(w.limits, limits...)
		h["Ratelimit-Policy"] = append(w.policies, policies...)
	}
}

func namesPolicies(lines []string) bool { return len(lines) == 0 || strings.HasPrefix(lines[0], `"`) }

// Hijack starts a WebSocket or another upgrade, which ends with the upstream's request.
func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	w.addLimits(w.Header())
	context.AfterFunc(w.request.Context(), func() { _ = conn.Close() })
	return tunnel{conn, w.exchange}, buffers, nil
}

func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// A tunnel is the client's side of an upgraded connection.
type tunnel struct {
	net.Conn
	exchange *exchange
}

// Read takes the client's close for its leaving, since the upstream may ignore it.
func (t tunnel) Read(b []byte) (int, error) {
	n, err := t.Conn.Read(b)
	if err != nil {
		t.exchange.leave()
	}
	return n, err
}

// CloseWrite follows the upstream's close. A client that ignores it must not
// hold its slots for ever.
func (t tunnel) CloseWrite() error {
	if err := t.SetReadDeadline(time.Now().Add(t.exchange.proxy.timeouts.stall)); err != nil {
		return err
	}
	return closeWrite(t.Conn)
}
