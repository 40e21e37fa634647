package pace

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/mete/mete"
)

// host lines up the callers to one server, and lets them go at its tempo.
type host struct {
	name    string
	maxWait time.Duration
	front   chan struct{} // held by the caller whose turn is next
	news    chan struct{} // tells that caller to look again

	mu     sync.Mutex
	tempo  tempo
	paused chan struct{} // closed to tell all callers to look again
	shut   time.Time     // until then, the server wants more than maxWait
	budget int
}

// enter waits for the caller's turn, until giveUp at the latest. Unless it fails,
// the caller must then call leave or answered.
func (h *host) enter(ctx context.Context, giveUp time.Time) (flight, error) {
	front := h.front // nil once held
	defer func() {
		if front == nil {
			<-h.front
		}
	}()
	for {
		if err := ctx.Err(); err != nil {
			return flight{}, err
		}
		h.mu.Lock()
		now, next, paused := time.Now(), h.tempo.next(), h.paused
		err := h.hopeless(ctx, now, giveUp)
		// With nobody in line, there is no need to join it.
		if err == nil && !next.After(now) && (front == nil || len(h.front) == 0) {
			defer h.mu.Unlock()
			return h.tempo.send(now), nil
		}
		h.mu.Unlock()
		if err != nil {
			return flight{}, err
		}
		if !now.Before(giveUp) {
			return flight{}, h.errPaused()
		}
		wake, news := giveUp, chan struct{}(nil)
		if front == nil {
			wake, news = earlier(next, giveUp), h.news
		}
		select {
		case front <- struct{}{}:
			front = nil
		case <-news:
		case <-paused:
		case <-time.After(wake.Sub(now)):
		case <-ctx.Done():
		}
	}
}

// hopeless returns the error for a caller that cannot wait long enough.
func (h *host) hopeless(ctx context.Context, now, giveUp time.Time) error {
	soonest := h.tempo.resume
	if h.tempo.pending == 0 { // or an answer could bring the turn forward
		soonest = h.tempo.next()
	}
	switch {
	case !soonest.After(now):
		return nil
	case h.shut.After(now) || soonest.After(giveUp):
		return h.errPaused()
	case outlasts(ctx, soonest):
		return fmt.Errorf("the next turn at %s is in %v: %w", h.name, soonest.Sub(now).Round(time.Millisecond), mete.ErrDeadline)
	}
	return nil
}

func (h *host) errPaused() error {
	return fmt.Errorf("%w: %s, over %v", ErrPaused, h.name, h.maxWait)
}

func (h *host) isPaused() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.tempo.resume.After(time.Now())
}

// leave ends a request that has no answer.
func (h *host) leave() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.end()
}

func (h *host) end() {
	h.tempo.pending--
	select {
	case h.news <- struct{}{}:
	default:
	}
}

// answered ends a request, and learns from its answer.
func (h *host) answered(f flight, a advice) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	h.tempo.learn(f, now, a, h.maxWait)
	if !a.retry {
		h.budget = min(h.budget+1, retryBudget)
	}
	if a.pause > 0 {
		h.announce(a.pause > h.maxWait)
	}
	h.end()
}

// overhear takes on what is left of other transports' pauses: of those that can be
// waited out, and of those that shut the host.
func (h *host) overhear(pause, shut time.Duration) {
	longest := max(pause, shut)
	if longest == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tempo.pause(time.Now(), longest, h.maxWait)
	h.announce(shut > 0 || longest > h.maxWait)
}

// announce tells all callers of a new pause.
func (h *host) announce(shut bool) {
	if shut {
		h.shut = h.tempo.resume
	}
	close(h.paused)
	h.paused = make(chan struct{})
}

// payForRetry spends from the budget, if a retry after the wait can be made.
func (h *host) payForRetry(ctx context.Context, wait time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if h.budget < retryCost || outlasts(ctx, now.Add(wait)) || h.hopeless(ctx, now, now.Add(h.maxWait)) != nil {
		return false
	}
	h.budget -= retryCost
	return true
}

const maxHosts = 10_000

// hosts remembers the maxHosts that were used last.
type hosts struct {
	mu     sync.Mutex
	byName map[string]*list.Element
	recent list.List
}

func (hs *hosts) get(name string, maxWait time.Duration) *host {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if e := hs.byName[name]; e != nil {
		hs.recent.MoveToFront(e)
		return e.Value.(*host)
	}
	if len(hs.byName) == maxHosts {
		delete(hs.byName, hs.recent.Remove(hs.recent.Back()).(*host).name)
	}
	h := &host{
		name: name, maxWait: maxWait, budget: retryBudget,
		front: make(chan struct{}, 1), news: make(chan struct{}, 1), paused: make(chan struct{}),
	}
	hs.byName[name] = hs.recent.PushFront(h)
	return h
}

// hostOf gives all spellings of a host and port one name.
func hostOf(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(strings.TrimSuffix(strings.ToLower(u.Hostname()), "."), cmp.Or(u.Port(), port))
}
