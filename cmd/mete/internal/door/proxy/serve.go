package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

// timeouts bound each silence, and never a whole request that is passing through.
type timeouts struct {
	header time.Duration // for all of a request's headers
	stall  time.Duration // for each read of a body, and each write
	prompt time.Duration // for the whole body of an LLM call
	linger time.Duration // for the upstream's response, once the client has left
	look   time.Duration // between looks at a connection that nothing is reading
	idle   time.Duration // between requests
	stop   time.Duration // for requests in progress at a stop
}

// A slot is free within 10 s of its client's leaving: a look, and then the linger.
var defaultTimeouts = timeouts{
	header: 10 * time.Second,
	stall:  time.Minute,
	prompt: 2 * time.Minute,
	linger: 9 * time.Second,
	look:   500 * time.Millisecond,
	idle:   2 * time.Minute,
	stop:   20 * time.Second,
}

const (
	maxHeaderBytes = 64 << 10
	// An upload that the upstream does not read fills its stream's window. The
	// connection's is larger, so that the other streams go on.
	streamWindow     = 512 << 10
	connectionWindow = 4<<20 - 1 // the most that net/http takes
)

// SetDrainTimeout sets how long the requests in progress have at a stop.
func (p *Proxy) SetDrainTimeout(d time.Duration) { p.timeouts.stop = d }

// Serve serves HTTP/1.1 and HTTP/2 until ctx ends or the listener fails, with TLS
// unless secure is nil. It then gives requests the drain timeout to finish, cuts off
// the rest, and returns when all have given back what they held.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener, secure *tls.Config) error {
	requests, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.RWMutex // Shutdown and Close wait for no upgraded connection
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			running.RLock()
			defer running.RUnlock()
			p.serveHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnContext:       withConn,
		ReadHeaderTimeout: p.timeouts.header,
		IdleTimeout:       p.timeouts.idle,
		MaxHeaderBytes:    maxHeaderBytes,
		TLSConfig:         secure,
		Protocols:         new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			MaxReceiveBufferPerStream:     streamWindow,
			MaxReceiveBufferPerConnection: connectionWindow,
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	defer func() {
		cutOff()
		close(p.cutOff)
		running.Lock()
		defer running.Unlock()
		p.transports.closeIdle()
	}()
	err := listen.Serve(ctx, clientListener{listener, p.timeouts.stall}, server, p.timeouts.stop, p.log)
	if errors.Is(err, context.DeadlineExceeded) { // streams never finish by themselves
		p.log.Info("cut off the requests still open", "after", p.timeouts.stop)
		return nil
	}
	return err
}
