package proxy

import (
	"context"
	"net/http"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"github.com/mete/mete/httplimit"
)

// An exchange is one request's passage through the proxy. Its two sides end
// apart: an application works on when its client hangs up, so freeing the slots
// then would let clients pile up work.
type exchange struct {
	proxy  *Proxy
	upload *upload // nil without a body
	call   *call   // nil unless it is gRPC

	metering *metering // nil unless a rule names an llm. attribute

	client context.Context
	leave  context.CancelFunc // says that the client has gone

	// These are set once the request is admitted.
	upstream context.Context
	cancel   context.CancelFunc // ends the upstream's request
	lingers  atomic.Bool        // the upstream gets time after the client has gone
}

// forward passes an admitted request to the upstream, and its response back.
func (x *exchange) forward(w http.ResponseWriter, r *http.Request) {
	x.abortIfLeft()
	p := x.proxy
	x.upstream, x.cancel = context.WithCancel(context.WithoutCancel(r.Context()))
	defer x.cancel()
	x.lingers.Store(httplimit.Ticket(r.Context()) != nil)
	stop := context.AfterFunc(x.client, x.linger)
	defer stop()
	if conn := connOf(r); conn != nil && r.ProtoMajor == 1 {
		watcher := time.AfterFunc(p.timeouts.look, func() { x.watch(conn) })
		defer watcher.Stop()
	}

	r = r.WithContext(x.upstream)
	declineH2C(r.Header)
	reverse := httputil.ReverseProxy{
		Rewrite:        p.rewrite,
		Transport:      &p.transports,
		BufferPool:     &p.buffers,
		ModifyResponse: x.begin,
		ErrorHandler:   x.fail,
		ErrorLog:       p.copyLog,
	}
	reverse.ServeHTTP(newResponse(w, r, x), r)
}

// linger ends the upstream's request after its client has left.
func (x *exchange) linger() {
	defer x.cancel()
	if !x.lingers.Load() {
		return
	}
	select {
	case <-time.After(x.proxy.timeouts.linger):
	case <-x.upstream.Done():
	case <-x.proxy.cutOff:
	}
}

// abandon ends both sides at once, after a silence that was wait enough.
func (x *exchange) abandon() {
	x.leave()
	x.cancel()
}

// begin sees the upstream's response before the client does.
func (x *exchange) begin(res *http.Response) error {
	x.noteCosts(res)
	if x.metering != nil {
		x.metering.follow(res)
	}
	if x.metering != nil && x.metering.meter != nil {
		return x.client.Err() // the linger goes on, for the sake of the usage
	}
	// A tunnel's client may close its half and still read what is on its way.
	x.lingers.Store(res.StatusCode == http.StatusSwitchingProtocols)
	if x.client.Err() != nil {
		x.cancel()
		return x.client.Err()
	}
	if x.call != nil {
		x.call.follow(res)
	}
	return nil
}

func (x *exchange) fail(w http.ResponseWriter, _ *http.Request, err error) {
	x.abortIfLeft()
	if x.call != nil {
		writeTrailersOnly(w, x.call.fail(noAnswer, err))
		return
	}
	x.proxy.warn(noAnswer, err.Error())
	if x.metering != nil {
		x.metering.status = http.StatusBadGateway
		x.proxy.writeLLMError(w, x.metering.request, http.StatusBadGateway, noAnswer)
		return
	}
	http.Error(w, "Bad Gateway: the application did not answer.", http.StatusBadGateway)
}

// abortIfLeft gives no status to a client that left or stalled. A 502 would earn
// it a refund under count_status.
func (x *exchange) abortIfLeft() {
	if x.client.Err() != nil {
		panic(http.ErrAbortHandler)
	}
}

// watch looks for an HTTP/1 client's leaving while nothing reads its connection:
// when the upstream takes no more of an upload or a tunnel, or after stray bytes.
func (x *exchange) watch(conn *clientConn) {
	look := x.proxy.timeouts.look
	allowed := x.proxy.timeouts.stall - 2*look // a silence is seen a look late at each end
	ticker := time.NewTicker(look)
	defer ticker.Stop()
	moved, quietSince := conn.moved.Load(), time.Now()
	for {
		state := conn.state()
		if now := conn.moved.Load(); now != moved || state != hidden {
			moved, quietSince = now, time.Now()
		}
		switch {
		case x.upstream.Err() != nil:
			return
		case state == gone:
			x.leave()
			return
		case state == hidden && time.Since(quietSince) > allowed:
			x.proxy.warnings.Warn("cut off a request", "the upstream stopped reading what its client sent")
			x.abandon()
			return
		}
		select {
		case <-ticker.C:
		case <-x.upstream.Done():
		}
	}
}
