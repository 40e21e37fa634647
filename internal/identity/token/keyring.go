package token

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mete/mete/internal/identity"
	"github.com/mete/mete/internal/observe/warn"
)

const (
	refreshEvery = 5 * time.Minute
	retryEvery   = 10 * time.Second // after a failure, or for an unknown kid
	maxWait      = 2 * time.Second  // after a refresh begins, for requests that need it
)

// A keyring follows the issuer's keys. While they cannot be read, it keeps those that it has.
type keyring struct {
	read func() ([]byte, error)
	log  *warn.Log

	mu       sync.Mutex
	keys     []*key          // replaced whole, never changed
	began    time.Time       // when the latest refresh did
	pending  <-chan struct{} // closed once that refresh is no longer worth waiting for
	running  bool
	checked  time.Time
	err      error
	failures uint64
}

func openKeyring(location string, bounds identity.Bounds, transport http.RoundTripper, log *warn.Log) (*keyring, error) {
	r := &keyring{log: log}
	isURL := strings.Contains(location, "://")
	if isURL {
		err := checkURL(location)
		if err != nil {
			return nil, err
		}
		r.read = func() ([]byte, error) { return fetch(location, transport, bounds) }
		r.refreshAfter(0)
		return r, nil
	}

	r.read = func() ([]byte, error) { return readFile(location, bounds) }
	r.began = time.Now()
	return r, r.refresh()
}

// find returns the keys that may have signed a token, and looks for new ones if it has none.
func (r *keyring) find(ctx context.Context, id, algorithm string) ([]*key, error) {
	chosen, err := choose(r.current(), id, algorithm)
	if err == nil || errors.Is(err, errAlgorithm) {
		return chosen, err
	}
	pending := r.refreshAfter(retryEvery)
	if pending != nil {
		select {
		case <-pending:
		case <-ctx.Done():
		}
	}
	return choose(r.current(), id, algorithm)
}

func (r *keyring) current() []*key {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.keys
}

func (r *keyring) refreshIfDue() {
	interval := refreshEvery
	if r.lastError() != nil {
		interval = retryEvery
	}
	r.refreshAfter(interval)
}

// refreshAfter starts a refresh, unless one began within the interval. If one is
// running, it returns a channel to wait on.
func (r *keyring) refreshAfter(interval time.Duration) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running {
		return r.pending
	}
	if time.Since(r.began) < interval {
		return nil
	}
	waiting, release := context.WithTimeout(context.Background(), maxWait)
	r.running = true
	r.began = time.Now()
	r.pending = waiting.Done()
	go func() {
		defer release()
		err := r.refresh()
		if err != nil {
			r.log.Warn("cannot read the keys in jwks", err)
		}
	}()
	return r.pending
}

// refresh reads the keys, and records how that went.
func (r *keyring) refresh() error {
	err := r.load()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running = false
	r.err = err
	if err != nil {
		r.failures++
		return err
	}
	r.checked = time.Now()
	return nil
}

func (r *keyring) load() error {
	text, err := r.read()
	if err != nil {
		return err
	}
	keys, skipped, err := parseKeys(text)
	if err != nil {
		return err
	}
	r.replace(keys) // even with none: the issuer may have withdrawn its only key
	switch {
	case len(keys) == 0 && len(skipped) == 0:
		return errors.New("it has no key for signatures")
	case len(keys) == 0:
		return fmt.Errorf("it has no usable key: %w", skipped[0])
	case len(skipped) > 0:
		r.log.Warn("a key in jwks is ignored", skipped[0])
	}
	return nil
}

// replace installs a new list. A key that is in both stays the same value, so its tokens stay cached.
func (r *keyring) replace(keys []*key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, old := range r.keys {
		i := slices.IndexFunc(keys, old.equal)
		if i < 0 {
			old.dropped.Store(true)
		} else {
			keys[i] = old
		}
	}
	r.keys = keys
}

func (r *keyring) lastError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// whyEmpty is the error of a request that needs keys when there are none.
func (r *keyring) whyEmpty() error {
	cause := r.lastError()
	if cause == nil {
		return fmt.Errorf("%w: jwks has not answered yet", errNoKeys)
	}
	return fmt.Errorf("%w: jwks: %w", errNoKeys, cause)
}

func (r *keyring) describe(stats *identity.Stats) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats.Keys = len(r.keys)
	stats.Errors = r.failures
	stats.Checked = r.checked
	stats.Err = r.err
}
