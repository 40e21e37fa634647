// Package service looks values up by asking a URL, and caches the answers.
package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/mete/mete/internal/identity"
	"github.com/mete/mete/internal/observe/warn"
)

const (
	defaultTTL = time.Minute
	unknownTTL = 10 * time.Second
	// maxStale is the age up to which an answer is used while the service fails.
	maxStale = time.Hour
	// failingFor is how long after a failure requests prefer an old answer to waiting.
	failingFor = 10 * time.Second
	// retryAfter is the pause after a failure to refresh an answer.
	retryAfter = time.Second

	maxValueBytes = 16 << 10
	// maxPending bounds the calls that are in flight or queued.
	maxPending = 10_000
)

var (
	errBusy       = errors.New("too many calls are waiting for the lookup service")
	errNeedsPlace = errors.New("the client has no free place")
)

// Config describes a lookup service.
type Config struct {
	// URL gets a POST of a JSON object, whose one member is named By.
	URL, By string
	// Token, if set, is sent as a bearer token.
	Token string
	// Fields are the members of an answer that make its row.
	Fields []string
	// TTL is how long a row is used without asking again. Zero is one minute.
	TTL time.Duration
	// Log is told of failures. Nil is the default logger.
	Log *slog.Logger
}

type source struct {
	endpoint *endpoint
	ttl      time.Duration
	warnings *warn.Log
	clients  *clients

	hits, misses atomic.Uint64

	mu       sync.Mutex
	cache    *cache
	calls    map[digest]*call
	closed   bool
	failures uint64
	answered time.Time // when the service last answered
	failed   time.Time // when the latest call failed, or zero if it did not
	err      error     // and why
}

// A digest stands for a value, so that the cache holds no secret and no long text.
type digest = [sha256.Size]byte

// An answer is what the service said of a value.
type answer struct {
	row   []string
	known bool
}

// A call is shared by all who want one value. Its results are set before done is closed.
type call struct {
	done   chan struct{}
	answer answer
	err    error
}

// Open checks the config. It makes no call, so the service may start later.
func Open(c Config) (identity.Source, error) {
	if c.TTL < 0 {
		return nil, fmt.Errorf("a lookup's ttl is %v, and cannot be negative", c.TTL)
	}
	endpoint, err := newEndpoint(c)
	if err != nil {
		return nil, err
	}
	return &source{
		endpoint: endpoint,
		ttl:      cmp.Or(c.TTL, defaultTTL),
		warnings: warn.New(c.Log),
		clients:  newClients(),
		cache:    newCache(),
		calls:    map[digest]*call{},
	}, nil
}

func (s *source) Find(ctx context.Context, value string, client netip.Addr, _ []string) ([]string, bool, error) {
	// JSON cannot carry what is not UTF-8, so no service knows such a value.
	if value == "" || len(value) > maxValueBytes || !utf8.ValidString(value) {
		s.misses.Add(1)
		return nil, false, nil
	}
	a, err := s.find(ctx, value, client)
	switch {
	case err != nil:
		return nil, false, err
	case a.known:
		s.hits.Add(1)
	default:
		s.misses.Add(1)
	}
	return a.row, a.known, nil
}

func (s *source) find(ctx context.Context, value string, client netip.Addr) (answer, error) {
	id := sha256.Sum256([]byte(value))
	a, c, err := s.lookUp(id, value, client, nil)
	if errors.Is(err, errNeedsPlace) {
		// This wait is the caller's own, so that a client's cap holds up no other.
		var held *place
		held, err = s.clients.wait(ctx, client)
		if err != nil && ctx.Err() == nil {
			s.warnings.Warn("a client's new keys are not being looked up", err)
		}
		if err != nil {
			return answer{}, err
		}
		a, c, err = s.lookUp(id, value, client, held)
	}
	if c == nil {
		return a, err
	}
	select {
	case <-c.done:
		return c.answer, c.err
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
}

// lookUp returns an answer that will do, or else a call to wait for. A place that
// the caller holds goes to the call that it starts, or is freed.
func (s *source) lookUp(id digest, value string, client netip.Addr, held *place) (answer, *call, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cached := s.cache.get(id)
	usable, due := s.judge(cached, time.Now())
	c := s.calls[id]
	var err error
	if due && c == nil {
		c, err = s.start(id, value, client, held)
	} else {
		held.free()
	}
	if usable {
		// A refresh that could not start is left to a later request.
		return cached.answer, nil, nil
	}
	return answer{}, c, err
}

// judge says whether an entry, which may be nil, can be used without waiting, and
// whether to ask the service.
func (s *source) judge(e *entry, now time.Time) (usable, due bool) {
	if e == nil {
		return false, true
	}
	ttl := s.ttl
	if !e.known {
		ttl = unknownTTL
	}
	age := now.Sub(e.fetched)
	if age < ttl {
		return true, false
	}
	failing := now.Sub(s.failed) < failingFor || now.Sub(e.failed) < failingFor
	tooOld := age-ttl >= ttl && (!failing || age >= maxStale)
	if tooOld {
		return false, true
	}
	return true, !s.closed && now.Sub(e.failed) >= retryAfter
}

// start begins a call. A value that was known needs no place, so that a flood from
// an address does not lock out its real keys. The caller holds mu.
func (s *source) start(id digest, value string, client netip.Addr, held *place) (*call, error) {
	if len(s.calls) >= maxPending {
		held.free()
		return nil, errBusy
	}
	needsPlace := client.IsValid() && !s.cache.knows(id)
	if needsPlace && held == nil {
		held = s.clients.try(client)
		if held == nil {
			return nil, errNeedsPlace
		}
	}
	c := &call{done: make(chan struct{})}
	s.calls[id] = c
	go s.run(c, id, value, held)
	return c, nil
}

// run makes a call, under no caller's context.
func (s *source) run(c *call, id digest, value string, held *place) {
	defer close(c.done)
	a, err := s.endpoint.ask(value)
	if a.known {
		held.free()
	} else {
		held.waste()
	}
	if err != nil {
		s.warnings.Warn("a lookup service failed", err)
	}
	c.answer, c.err = s.record(id, a, err)
}

// record ends a call, and returns what its callers get.
func (s *source) record(id digest, a answer, err error) (answer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	delete(s.calls, id)
	if s.closed {
		s.endpoint.hangUp()
	}
	s.err = err
	if err == nil {
		s.answered = now
		s.failed = time.Time{}
		s.cache.put(&entry{id: id, answer: a, fetched: now})
		return a, nil
	}

	s.failures++
	s.failed = now
	old := s.cache.get(id)
	if old == nil {
		return answer{}, err
	}
	old.failed = now
	if now.Sub(old.fetched) >= maxStale {
		return answer{}, err
	}
	return old.answer, nil
}

func (s *source) Stats() identity.Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return identity.Stats{
		Hits:    s.hits.Load(),
		Misses:  s.misses.Load(),
		Errors:  s.failures,
		Rows:    s.cache.known.order.Len(),
		Checked: s.answered,
		Err:     s.err,
	}
}

func (s *source) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.endpoint.hangUp()
}
