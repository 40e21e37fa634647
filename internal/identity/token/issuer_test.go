package token

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json/v2"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/mete/mete/internal/identity"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A signer is a private key, with the kid and alg of the tokens that it signs.
type signer struct {
	id, algorithm string
	private       any
}

var (
	secret = []byte("0123456789abcdef0123456789abcdef")
	hmac   = signer{"", "HS256", secret}
	rsaKey = signer{"rsa", "RS256", must(rsa.GenerateKey(rand.Reader, 2048))}
	ecKey  = newEC("ec", "ES256", elliptic.P256())
	edKey  = signer{"ed", "EdDSA", ed25519.NewKeyFromSeed(secret)}
)

func newEC(id, algorithm string, curve elliptic.Curve) signer {
	return signer{id, algorithm, must(ecdsa.GenerateKey(curve, rand.Reader))}
}

func (s signer) as(id, algorithm string) signer { return signer{id, algorithm, s.private} }

type claims = map[string]any

// sign returns a good token for ann, after some changes. A nil removes a claim.
func (s signer) sign(changes claims) string {
	all := jwt.MapClaims{"iss": "https://id.example", "aud": "api", "sub": "ann", "exp": in(time.Hour)}
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	token := jwt.NewWithClaims(jwt.GetSigningMethod(s.algorithm), all)
	if s.id != "" {
		token.Header["kid"] = s.id
	}
	return must(token.SignedString(s.private))
}

func in(d time.Duration) int64 { return time.Now().Add(d).Unix() }

func (s signer) jwk() jwkset.JWKMarshal {
	fields := must(jwkset.NewJWKFromKey(s.private.(crypto.Signer).Public(), jwkset.JWKOptions{})).Marshal()
	fields.KID = s.id
	return fields
}

func jwksOf(keys ...jwkset.JWKMarshal) string {
	return string(must(json.Marshal(jwkset.JWKSMarshal{Keys: keys})))
}

// An issuer serves a JWKS that a test can change.
type issuer struct {
	handler atomic.Pointer[http.HandlerFunc]
	fetches atomic.Int64
}

func newIssuer(signers ...signer) *issuer {
	i := &issuer{}
	i.publish(signers...)
	return i
}

func (i *issuer) publish(signers ...signer) {
	var keys []jwkset.JWKMarshal
	for _, s := range signers {
		keys = append(keys, s.jwk())
	}
	i.answer(http.StatusOK, jwksOf(keys...))
}

func (i *issuer) answer(status int, body string) {
	i.handle(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	})
}

func (i *issuer) handle(h http.HandlerFunc) { i.handler.Store(&h) }

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.fetches.Add(1)
	(*i.handler.Load())(w, r)
}

func (i *issuer) wantFetches(t *testing.T, want int64) {
	t.Helper()
	synctest.Wait()
	if got := i.fetches.Load(); got != want {
		t.Errorf("%d fetches, want %d", got, want)
	}
}

func configFor(jwks string) Config {
	return Config{JWKS: jwks, Issuer: "https://id.example", Audience: "api", Claims: []string{"sub"}}
}

// A subject is a source under test, with what it logged.
type subject struct {
	identity.Source
	t      *testing.T
	mu     sync.Mutex
	logged strings.Builder
}

func (s *subject) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logged.Write(line)
}

func (s *subject) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logged.String()
}

func start(t *testing.T, c Config, transport http.RoundTripper) *subject {
	t.Helper()
	s := &subject{t: t}
	c.Log = slog.New(slog.NewTextHandler(s, nil))
	source, err := open(c, transport)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(source.Close)
	s.Source = source
	return s
}

// onLoopback serves the issuer on a real port, and waits for the first fetch however slow the machine is.
func onLoopback(t *testing.T, i *issuer) *subject {
	t.Helper()
	server := httptest.NewServer(i)
	t.Cleanup(server.Close)
	s := start(t, configFor(server.URL), http.DefaultTransport)
	s.awaitFetch()
	return s
}

func (s *subject) awaitFetch() {
	s.t.Helper()
	for range 3000 {
		if stats := s.Stats(); stats.Err != nil || !stats.Checked.IsZero() {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
	s.t.Fatal("the first fetch did not end")
}

// inMemory serves the issuer on a network that synctest's clock can run.
func inMemory(t *testing.T, i *issuer) *subject {
	t.Helper()
	server := httptest.NewTestServer(t, i)
	return start(t, configFor("https://id.example.com/keys?key=hunter2"), server.Client().Transport)
}

func (s *subject) find(token string) ([]string, bool, error) {
	return s.Find(s.t.Context(), token, netip.Addr{}, nil)
}

func (s *subject) accepts(token string) {
	s.t.Helper()
	row, known, err := s.find(token)
	if err != nil || !known || row[0] != "ann" {
		s.t.Errorf("got %q, %v, %v; want ann. Rejected: %v", row, known, err, s.Stats().Rejected)
	}
}

func (s *subject) rejects(token, why string) {
	s.t.Helper()
	before := s.Stats()
	row, known, err := s.find(token)
	after := s.Stats()
	if err != nil || known || row != nil {
		s.t.Errorf("got %q, %v, %v; want it rejected for %s", row, known, err, why)
	}
	if after.Rejected[why] != before.Rejected[why]+1 || after.Misses != before.Misses+1 {
		s.t.Errorf("want one more miss for %s; had %v, have %v", why, before.Rejected, after.Rejected)
	}
}

func (s *subject) cannotTell(token, cause string) {
	s.t.Helper()
	_, known, err := s.find(token)
	if known || err == nil || !strings.Contains(err.Error(), cause) {
		s.t.Fatalf("got %v, %v; want an error with %q", known, err, cause)
	}
	if shown := err.Error() + s.log(); strings.Contains(shown, "hunter2") || strings.Contains(shown, token) {
		s.t.Errorf("a secret is shown: %s", shown)
	}
}
