// Package token is the source of identity that reads the claims of a signed
// JSON Web Token. golang-jwt checks signatures and jwkset reads keys; this
// package decides which keys to trust, and remembers the tokens that held.
package token

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mete/mete/internal/identity"
	"github.com/mete/mete/internal/observe/warn"
)

const (
	leeway         = time.Minute // for the issuer's clock
	minSecretBytes = 32
	maxTokenBytes  = 16 << 10
)

// Config says which tokens count, and what is wanted of them.
type Config = identity.TokenConfig

func check(c Config) error {
	hasJWKS := c.JWKS != ""
	hasSecret := len(c.Secret) > 0
	switch {
	case hasJWKS && hasSecret:
		return errors.New("give jwks or a secret, not both")
	case !hasJWKS && !hasSecret:
		return errors.New("jwks or a secret is required")
	case hasSecret && len(c.Secret) < minSecretBytes:
		return fmt.Errorf("the secret must have %d bytes or more", minSecretBytes)
	case hasJWKS && (c.Issuer == "" || c.Audience == ""):
		return errors.New("jwks needs issuer and audience, or a token meant for another service would count")
	}
	return nil
}

type source struct {
	parser *jwt.Parser
	claims []string
	secret []byte   // for HMAC
	ring   *keyring // or else
	cache  *cache
	log    *warn.Log
	stop   context.CancelFunc

	hits     atomic.Uint64
	rejected [len(reasonNames)]atomic.Uint64
}

// Open returns a source whose values are tokens, without "Bearer". It reads a
// file of keys at once, and fetches a URL in the background.
func Open(c Config) (identity.Source, error) {
	return open(c, http.DefaultTransport)
}

func open(c Config, transport http.RoundTripper) (identity.Source, error) {
	err := check(c)
	if err != nil {
		return nil, err
	}
	s := &source{
		parser: newParser(c),
		claims: slices.Clone(c.Claims),
		secret: slices.Clone(c.Secret),
		cache:  newCache(cacheBytes),
		log:    warn.New(c.Log),
	}
	if c.JWKS != "" {
		s.ring, err = openKeyring(c.JWKS, c.Bounds, transport, s.log)
		if err != nil {
			return nil, fmt.Errorf("jwks: %w", err)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	go s.maintain(ctx)
	return s, nil
}

// maintain keeps the keys current and the cache small, until ctx ends.
func (s *source) maintain(ctx context.Context) {
	sweep := time.Tick(time.Minute)
	refresh := time.Tick(time.Second)
	if s.ring == nil {
		refresh = nil
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-sweep:
			s.cache.sweep()
		case <-refresh:
			s.ring.refreshIfDue()
		}
	}
}

func (s *source) Find(ctx context.Context, value string, _ netip.Addr, _ []string) ([]string, bool, error) {
	if len(value) > maxTokenBytes {
		s.rejected[tooLarge].Add(1)
		return nil, false, nil
	}
	row, cached := s.cache.get(value)
	if cached {
		s.hits.Add(1)
		return row, true, nil
	}

	token, err := s.verify(ctx, value)
	if errors.Is(err, errNoKeys) {
		return nil, false, s.ring.whyEmpty()
	}
	if err != nil {
		s.reject(reasonFor(err))
		return nil, false, nil
	}
	s.cache.put(value, token)
	s.hits.Add(1)
	return token.row, true, nil
}

func (s *source) reject(why reason) {
	s.rejected[why].Add(1)
	if why.suggestsWrongSettings() {
		s.log.Warn("a token with a good signature was rejected; check the jwt settings", reasonNames[why])
	}
}

func (s *source) Stats() identity.Stats {
	stats := identity.Stats{Hits: s.hits.Load(), Rejected: map[string]uint64{}, Rows: s.cache.len()}
	for why, name := range reasonNames {
		count := s.rejected[why].Load()
		stats.Rejected[name] = count
		stats.Misses += count
	}
	if s.ring != nil {
		s.ring.describe(&stats)
	}
	return stats
}

func (s *source) Close() { s.stop() }
