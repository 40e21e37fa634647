package httplimit

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// Ticket returns the ticket of the request that has the context, with which a
// handler can settle the real cost; see [WithHold]. Without that it may be nil.
// Its methods can be called all the same, and return an error if given a cost.
func Ticket(ctx context.Context) *rules.Ticket {
	return core.TicketIn(ctx)
}

// serveHeld runs the handler, and finishes the ticket however that ends. A
// disconnect frees no slot sooner, or clients could pile up work by hanging up.
func (g *guard) serveHeld(t *rules.Ticket, next http.Handler, w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	var rec *recorder
	if core.NeedsStatus(t) {
		rec = &recorder{ResponseWriter: w}
		w = rec
	}
	panicked := true
	defer func() {
		// A proxy panics to abort when its client leaves. That is no failure, or
		// clients could earn refunds and lower adaptive limits by hanging up.
		crashed := panicked && ctx.Err() == nil
		core.Finish(ctx, t, rec.outcome(ctx, crashed), crashed || errors.Is(ctx.Err(), context.DeadlineExceeded))
	}()
	r = r.WithContext(core.WithTicket(ctx, t, g.hold))
	next.ServeHTTP(w, r)
	panicked = false
}

// A recorder learns a response's status.
type recorder struct {
	http.ResponseWriter
	status atomic.Int64
	// bypass is the writer that the handler uses in this one's place; see Run.
	bypass http.ResponseWriter
}

// outcome returns the status, or 0 if it is unknown. A request must not be
// refunded as a 200 merely because its answer was not seen.
func (w *recorder) outcome(ctx context.Context, panicked bool) int {
	if w == nil {
		return 0
	}
	if status := w.status.Load(); status != 0 {
		return int(status)
	}
	gin, tells := w.bypass.(interface{ Status() int })
	switch {
	case tells && cmp.Or(gin.Status(), http.StatusOK) != http.StatusOK:
		return gin.Status()
	case panicked:
		return http.StatusInternalServerError
	case ctx.Err() != nil, answersLater(w.ResponseWriter), w.bypass != nil && !tells:
		return 0
	}
	return http.StatusOK
}

// answersLater reports whether w is Echo's writer, or wraps it as middleware may
// in v5. Echo answers a handler's error only after all middleware has returned.
func answersLater(w http.ResponseWriter) bool {
	switch w := w.(type) {
	case interface{ Before(func()) }:
		return true
	case interface{ Unwrap() http.ResponseWriter }:
		return answersLater(w.Unwrap())
	}
	return false
}

func (w *recorder) note(status int) { w.status.CompareAndSwap(0, int64(status)) }

func (w *recorder) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.note(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *recorder) Write(b []byte) (int, error) {
	w.note(http.StatusOK)
	return w.ResponseWriter.Write(b)
}

// ReadFrom keeps sendfile within reach.
func (w *recorder) ReadFrom(r io.Reader) (int64, error) {
	n, err := io.Copy(w.ResponseWriter, r)
	if n > 0 {
		w.note(http.StatusOK)
	}
	return n, err
}

func (w *recorder) Flush() { _ = w.FlushError() }

func (w *recorder) FlushError() error {
	w.note(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.note(http.StatusSwitchingProtocols)
	}
	return conn, buffers, err
}

func (w *recorder) Unwrap() http.ResponseWriter { return w.ResponseWriter }
