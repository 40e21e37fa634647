package pace

import (
	"context"
	"fmt"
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
	budget int           // for retries
}

func newHost(name string, maxWait time.Duration) *host {
	return &host{
		name:    name,
		maxWait: maxWait,
		budget:  retryBudget,
		front:   make(chan struct{}, 1),
		news:    make(chan struct{}, 1),
		paused:  make(chan struct{}),
	}
}

// enter waits for the caller's turn, until giveUp at the latest. Unless it fails,
// the caller must then call leave or answered.
func (h *host) enter(ctx context.Context, giveUp time.Time) (flight, error) {
	atFront := false
	defer func() {
		if atFront {
			<-h.front
		}
	}()
	for {
		if err := ctx.Err(); err != nil {
			return flight{}, err
		}
		seen, err := h.look(ctx, giveUp, atFront)
		if err != nil || seen.sent {
			return seen.flight, err
		}
		if atFront {
			select {
			case <-h.news:
			case <-seen.paused:
			case <-time.After(time.Until(earlier(seen.next, giveUp))):
			case <-ctx.Done():
			}
			continue
		}
		select {
		case h.front <- struct{}{}:
			atFront = true
		case <-seen.paused:
		case <-time.After(time.Until(giveUp)):
		case <-ctx.Done():
		}
	}
}

// A sight is what a caller in line finds: that it may go, or what to wait for.
type sight struct {
	sent   bool
	flight flight

	next   time.Time
	paused <-chan struct{}
}

// look counts the caller's request as sent, if its turn has come.
func (h *host) look(ctx context.Context, giveUp time.Time, atFront bool) (sight, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if err := h.hopeless(ctx, now, giveUp); err != nil {
		return sight{}, err
	}
	next := h.tempo.next()
	nobodyAhead := atFront || len(h.front) == 0
	if nobodyAhead && !next.After(now) {
		return sight{sent: true, flight: h.tempo.send(now)}, nil
	}
	if !now.Before(giveUp) {
		return sight{}, h.errPaused()
	}
	return sight{next: next, paused: h.paused}, nil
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
		wait := soonest.Sub(now).Round(time.Millisecond)
		return fmt.Errorf("the next turn at %s is in %v: %w", h.name, wait, mete.ErrDeadline)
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
	tooLate := outlasts(ctx, now.Add(wait)) || h.hopeless(ctx, now, now.Add(h.maxWait)) != nil
	if tooLate || h.budget < retryCost {
		return false
	}
	h.budget -= retryCost
	return true
}
