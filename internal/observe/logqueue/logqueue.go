// Package logqueue keeps a log that is slow or stuck from holding up its writers.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	length = 1024
	// patience is how long Close waits for a log that takes nothing.
	patience = time.Second
)

// A Handler passes records on from a goroutine of its own. While too many are
// waiting it drops them, and then logs how many.
type Handler struct {
	next slog.Handler
	*queue
}

type queue struct {
	entries chan entry
	lost    atomic.Uint64
	closing chan struct{}
	stop    func()
	done    chan struct{}
}

type entry struct {
	ctx    context.Context
	to     slog.Handler
	record slog.Record
}

// New returns a handler that must be closed.
func New(next slog.Handler) *Handler {
	q := &queue{entries: make(chan entry, length), closing: make(chan struct{}), done: make(chan struct{})}
	q.stop = sync.OnceFunc(func() { close(q.closing) })
	go q.drain(slog.New(next))
	return &Handler{next, q}
}

func (q *queue) drain(log *slog.Logger) {
	defer close(q.done)
	for {
		select {
		case e := <-q.entries:
			_ = e.to.Handle(e.ctx, e.record) // as slog.Logger does
		case <-q.closing:
			if len(q.entries) == 0 {
				return
			}
		}
		if len(q.entries) == 0 && q.lost.Load() > 0 {
			log.Warn("lines lost while the log was blocked", "count", q.lost.Swap(0))
		}
	}
}

// Close waits briefly for the records that are queued.
func (h *Handler) Close() {
	h.stop()
	select {
	case <-h.done:
	case <-time.After(patience):
	}
}

// Handle implements [slog.Handler].
func (h *Handler) Handle(ctx context.Context, r slog.Record) error {
	select {
	case h.entries <- entry{context.WithoutCancel(ctx), h.next, r.Clone()}:
	default:
		h.lost.Add(1)
	}
	return nil
}

// Enabled implements [slog.Handler].
func (h *Handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

// WithAttrs implements [slog.Handler].
func (h *Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &Handler{h.next.WithAttrs(attrs), h.queue}
}

// WithGroup implements [slog.Handler].
func (h *Handler) WithGroup(name string) slog.Handler {
	return &Handler{h.next.WithGroup(name), h.queue}
}
