package proxy

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// An upload is a request's body, which may take any time while it keeps coming.
type upload struct {
	body     io.ReadCloser
	client   *http.ResponseController
	exchange *exchange
	http2    bool
	mayPause bool // a gRPC stream, like a WebSocket, can be quiet for any time
	whole    atomic.Bool
	closed   atomic.Bool

	mu    sync.Mutex // the transport may still be reading when the handler returns
	ended bool
}

func newUpload(w http.ResponseWriter, r *http.Request, x *exchange) *upload {
	return &upload{
		body:     r.Body,
		client:   http.NewResponseController(w),
		exchange: x,
		http2:    r.ProtoMajor == 2,
		mayPause: r.ProtoMajor == 2 && isGRPC(r.Header),
	}
}

func (u *upload) Read(b []byte) (int, error) {
	n, err := u.read(b)
	switch {
	case err == nil, errors.Is(err, io.EOF), u.closed.Load():
	case errors.Is(err, os.ErrDeadlineExceeded):
		u.exchange.abandon()
	default:
		// The error would end the upstream's request at once, and free its slots.
		u.exchange.leave()
		<-u.exchange.upstream.Done()
	}
	return n, err
}

func (u *upload) read(b []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.whole.Load():
		// net/http has cleared the deadline, and a new one would end the response.
		return 0, io.EOF
	case u.ended:
		return 0, http.ErrBodyReadAfterClose
	case u.mayPause:
	case u.http2:
		u.allow(u.exchange.proxy.timeouts.stall)
		defer u.setDeadline(time.Time{}) // a stream's deadline strikes between reads too
	default:
		u.allow(u.exchange.proxy.timeouts.stall)
	}
	n, err := u.body.Read(b)
	u.whole.Store(err == io.EOF)
	return n, err
}

func (u *upload) Close() error {
	u.closed.Store(true)
	return u.body.Close()
}

// end stops the reading, and bounds net/http's wait for what is left.
func (u *upload) end() {
	if u.whole.Load() && !u.http2 {
		return
	}
	if !u.mu.TryLock() {
		u.allow(0)
		u.mu.Lock()
	}
	defer u.mu.Unlock()
	u.ended = true
	if !u.http2 {
		u.allow(min(u.exchange.proxy.timeouts.stall, time.Second))
	}
}

func (u *upload) allow(d time.Duration) { u.setDeadline(time.Now().Add(d)) }

func (u *upload) setDeadline(t time.Time) {
	_ = u.client.SetReadDeadline(t) // fails only on a closed connection
}
