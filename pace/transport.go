package pace

import (
	"container/list"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/mete/mete"
)

// ErrPaused is wrapped by the error for a request that was not sent, because its
// server would hold it up for longer than [WithMaxWait] allows. A server that
// asks for more than that is left alone for that long, and then tried again.
var ErrPaused = errors.New("pace: the server wants too long a wait")

// Transport is an [http.RoundTripper] that sends no faster than servers ask, nor
// than its own limit, if it has one. What one response says holds for every
// caller to that host. It is safe for concurrent use, and needs no closing.
type Transport struct {
	config
	base    http.RoundTripper
	limiter *mete.Shared // nil without a limit
	board   *board       // nil without WithStore
	hosts   hosts
}

// NewTransport returns a transport that sends through base, or through
// [http.DefaultTransport] if that is nil. With no options it only obeys servers.
func NewTransport(base http.RoundTripper, opts ...Option) (*Transport, error) {
	if base == nil {
		base = http.DefaultTransport
	}
	t := &Transport{
		name:    "pace",
		retries: 3,
		backoff: backoff{first: 100 * time.Millisecond, longest: 30 * time.Second},
		maxWait: 5 * time.Minute,
		base:    base,
		hosts:   hosts{byName: map[string]*list.Element{}},
	}
	for _, opt := range opts {
		if err := opt(&t.config); err != nil {
			return nil, err
		}
	}
	var err error
	switch {
	case t.limit == nil && t.store == nil:
		return t, nil
	case t.limit == nil:
		return nil, invalid("WithStore needs a limit, from PerHost or ForAll")
	case t.store == nil:
		t.store, err = mete.NewMemory()
		if err != nil {
			return nil, err
		}
	default:
		var err error
		t.board, err = newBoard(t.store, t.name)
		if err != nil {
			return nil, err
		}
	}
	t.limiter, err = mete.NewShared(t.store, t.name, *t.limit, t.shared...)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// RoundTrip waits for the request's turn, and sends it. If it is idempotent and
// its body can be replayed, it is sent again after a refusal, a 502, a 503, a
// 504 or a 529. Where no retry can be made, that response is returned.
//
// The error is the base transport's, the context's or the store's, or wraps
// [ErrPaused], [mete.ErrDeadline] or [mete.ErrNever].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		closeBody(req)
		return nil, invalid("the request has no URL")
	}
	ctx := req.Context()
	h := t.hosts.get(hostOf(req.URL), t.maxWait)
	attempt := req
	for retries := 0; ; retries++ {
		resp, retry, err := t.send(h, attempt)
		if err != nil || !retry || retries == t.retries || !replayable(req) {
			return resp, err
		}
		wait := t.backoff.after(retries)
		wait += upTo(wait / 2)
		paid := h.payForRetry(ctx, wait)
		if !paid {
			return resp, nil
		}
		attempt, err = replay(req)
		if err != nil { // no retry can be made, so the response stands
			return resp, nil
		}
		discard(resp.Body)
		if err := sleep(ctx, wait); err != nil {
			closeBody(attempt)
			return nil, err
		}
	}
}

// send makes one attempt, and reports whether its answer calls for another.
func (t *Transport) send(h *host, req *http.Request) (_ *http.Response, retry bool, _ error) {
	f, err := t.await(req.Context(), h)
	if err != nil {
		closeBody(req)
		return nil, false, err
	}
	f.sentAt = time.Now() // the limit may have held it up
	resp, err := t.base.RoundTrip(req)
	if err != nil {
		h.leave()
		return nil, false, err
	}
	a := adviceOf(resp, time.Now())
	h.answered(f, a)
	if t.board != nil && a.pause > 0 {
		t.board.post(req.Context(), h, a.pause)
	}
	return resp, a.retry, nil
}

// await waits for the host and then for the limit. In the other order, callers
// that a pause had gathered would leave together, faster than the limit.
func (t *Transport) await(ctx context.Context, h *host) (flight, error) {
	giveUp := time.Now().Add(t.maxWait)
	for {
		f, err := h.enter(ctx, giveUp)
		if err != nil || t.limiter == nil {
			return f, err
		}
		paused, err := t.awaitLimit(ctx, h)
		if err == nil && !paused {
			return f, nil
		}
		h.leave()
		if err != nil {
			return flight{}, err
		}
		giveUp = giveUp.Add(time.Since(f.sentAt)) // that wait was not the server's doing
	}
}

// fresh is how long a look at the board is good for.
const fresh = 10 * time.Millisecond

// awaitLimit waits for a turn under the limit, and reports whether the host is
// paused. It takes no turn during a pause that it can know of.
func (t *Transport) awaitLimit(ctx context.Context, h *host) (paused bool, err error) {
	if t.isPaused(ctx, h) {
		return true, nil
	}
	start := time.Now()
	key := ""
	if t.perHost {
		key = h.name
	}
	if err := t.limiter.Wait(ctx, key, 1); err != nil {
		return false, err
	}
	if time.Since(start) < fresh {
		return h.isPaused(), nil
	}
	return t.isPaused(ctx, h), nil
}

// isPaused reports whether the host has told this transport to pause, or any
// other that shares its store.
func (t *Transport) isPaused(ctx context.Context, h *host) bool {
	if t.board != nil && !h.isPaused() {
		t.board.read(ctx, h)
	}
	return h.isPaused()
}

// CloseIdleConnections passes on the call of [http.Client.CloseIdleConnections].
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}
