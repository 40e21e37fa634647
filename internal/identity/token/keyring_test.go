package token

import (
	"context"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/MicahParks/jwkset"
)

func TestAnUnknownKidRefetchesAtMostEveryTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer(edKey)
		s := inMemory(t, i)
		s.accepts(edKey.sign(nil))
		i.publish(edKey, ecKey)
		time.Sleep(9 * time.Second)
		s.rejects(ecKey.sign(nil), "unknown_key")
		i.wantFetches(t, 1)

		time.Sleep(time.Second)
		var callers sync.WaitGroup
		for range 32 {
			callers.Go(func() { s.accepts(ecKey.sign(nil)) })
		}
		callers.Wait()
		i.wantFetches(t, 2)

		for n := range 300 {
			time.Sleep(100 * time.Millisecond)
			s.rejects(edKey.as(strconv.Itoa(n), "EdDSA").sign(nil), "unknown_key")
		}
		i.wantFetches(t, 5)
	})
}

func TestRotationForgetsOnlyTheTokensOfDroppedKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer(rsaKey, rsaKey, ecKey, edKey)
		s := inMemory(t, i)
		dropped, replaced, kept := rsaKey.sign(nil), ecKey.sign(nil), edKey.sign(nil)
		for _, token := range []string{dropped, replaced, kept} {
			s.accepts(token)
		}
		successor := newEC("ec", "ES256", elliptic.P256())
		i.publish(successor, edKey)
		time.Sleep(5*time.Minute - time.Second)
		s.accepts(dropped)
		i.wantFetches(t, 1)

		time.Sleep(time.Second)
		i.wantFetches(t, 2)
		s.rejects(dropped, "unknown_key")
		s.rejects(replaced, "signature")
		s.accepts(successor.sign(nil))
		if _, cached := s.Source.(*source).cache.get(kept); !cached {
			t.Error("a token of a key that stays has left the cache")
		}

		i.answer(http.StatusOK, `{"keys": []}`)
		time.Sleep(5*time.Minute + time.Second)
		s.cannotTell(kept, "no key for signatures")
	})
}

func TestKeysOutlastAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer(edKey)
		s := inMemory(t, i)
		s.accepts(edKey.sign(nil))
		checked := time.Now()
		i.answer(http.StatusOK, `{"error": "busy"}`)
		time.Sleep(5*time.Minute + 25*time.Second)
		s.accepts(edKey.sign(nil))
		s.rejects(ecKey.sign(nil), "unknown_key")
		if stats := s.Stats(); stats.Errors != 3 || stats.Err == nil || !stats.Checked.Equal(checked) {
			t.Errorf("in the outage: %+v", stats)
		}
		if strings.Count(s.log(), "cannot read the keys") != 1 {
			t.Errorf("logged: %s", s.log())
		}

		i.publish(edKey)
		time.Sleep(10 * time.Second)
		if stats := s.Stats(); stats.Err != nil || !stats.Checked.After(checked) {
			t.Errorf("after it: %+v", stats)
		}
	})
}

func TestWithNoKeysYetASourceCannotTell(t *testing.T) {
	redirect := func(to string) func(*issuer) {
		return func(i *issuer) { i.handle(http.RedirectHandler(to, http.StatusFound).ServeHTTP) }
	}
	body := func(text string) func(*issuer) {
		return func(i *issuer) { i.answer(http.StatusOK, text) }
	}
	for cause, fail := range map[string]func(*issuer){
		"status 503":          func(i *issuer) { i.answer(http.StatusServiceUnavailable, "hunter2") },
		"not a JSON object":   body("<html>hunter2"),
		"larger than 1 MiB":   body(jwksOf(edKey.jwk()) + strings.Repeat(" ", 1<<20)),
		"more than 1000 keys": body(`{"keys": [{}` + strings.Repeat(",{}", 1000) + `]}`),
		"only public keys":    body(`{"keys": [{"kty": "oct", "k": "hunter2"}]}`),
		"not https":           redirect("http://id.example.com/hunter2"),
		"more than 5 times":   redirect("/again"),
	} {
		synctest.Test(t, func(t *testing.T) {
			i := &issuer{}
			fail(i)
			s := inMemory(t, i)
			s.cannotTell(edKey.sign(nil), cause)
			s.rejects("sk-123", "malformed") // which needs no key
			i.publish(edKey)
			time.Sleep(10 * time.Second)
			s.accepts(edKey.sign(nil))
		})
	}
}

func TestASlowIssuerHoldsRequestsOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{}
		i.handle(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		began := time.Now()
		s := inMemory(t, i)
		token := edKey.sign(nil)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, _, err := s.Find(ctx, token, netip.Addr{}, nil)
		if err == nil || time.Since(began) != time.Second {
			t.Errorf("got %v after %v, want an error at the caller's deadline", err, time.Since(began))
		}
		s.cannotTell(token, "not answered yet")
		s.cannotTell(token, "not answered yet")
		if waited := time.Since(began); waited != 2*time.Second {
			t.Errorf("waited %v", waited)
		}
		time.Sleep(7 * time.Second)
		s.cannotTell(token, "did not answer within 8s")
	})
}

func TestARedirectToHTTPSIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{}
		i.handle(func(w http.ResponseWriter, r *http.Request) {
			if r.Referer() != "" {
				t.Errorf("the first URL was passed on: %s", r.Referer())
			}
			if r.URL.Path != "/moved" {
				http.Redirect(w, r, "https://keys.example.com/moved", http.StatusFound)
				return
			}
			_, _ = io.WriteString(w, jwksOf(edKey.jwk()))
		})
		inMemory(t, i).accepts(edKey.sign(nil))
	})
}

func TestAnUntrustedCertificateGivesNoKeys(t *testing.T) {
	server := httptest.NewUnstartedServer(newIssuer(edKey))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	s := start(t, configFor(server.URL+"?key=hunter2"), http.DefaultTransport)
	s.awaitFetch()
	s.cannotTell(edKey.sign(nil), "certificate")
}

func TestAKeyIsUsedOnlyAsItsSetSays(t *testing.T) {
	weak := signer{"weak", "RS256", must(rsa.GenerateKey(rand.Reader, 1024))}
	edit := func(id string, change func(*jwkset.JWKMarshal)) jwkset.JWKMarshal {
		fields := rsaKey.as(id, "").jwk()
		change(&fields)
		return fields
	}
	i := &issuer{}
	i.answer(http.StatusOK, jwksOf(
		weak.jwk(),
		edit("pinned", func(k *jwkset.JWKMarshal) { k.ALG = jwkset.AlgPS256 }),
		edit("enc", func(k *jwkset.JWKMarshal) { k.USE = jwkset.UseEnc }),
		edit("wrap", func(k *jwkset.JWKMarshal) { k.KEYOPS = []jwkset.KEYOPS{jwkset.KeyOpsWrapKey} }),
		edit("hmac", func(k *jwkset.JWKMarshal) { k.ALG = jwkset.AlgHS256 }),
		edit("future", func(k *jwkset.JWKMarshal) { k.KTY = "new" }),
		ecKey.as("", "").jwk(),
	))
	s := onLoopback(t, i)
	s.accepts(rsaKey.as("pinned", "PS256").sign(nil))
	s.rejects(rsaKey.as("pinned", "RS256").sign(nil), "algorithm")
	s.accepts(ecKey.as("any", "ES256").sign(nil))
	s.rejects(weak.sign(nil), "unknown_key")
	for _, id := range []string{"enc", "wrap", "hmac", "future"} {
		s.rejects(rsaKey.as(id, "RS256").sign(nil), "unknown_key")
	}
	if !strings.Contains(s.log(), "key 1: it has 1024 bits") {
		t.Errorf("logged: %s", s.log())
	}
}

func TestAFileOfKeysIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "keys.json")
		write := func(text string) {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write(`{"keys": []}`)
		if _, err := Open(configFor(path)); err == nil {
			t.Error("a file with no keys was opened")
		}
		write(jwksOf(edKey.jwk()))
		s := start(t, configFor(path), nil)
		old := edKey.sign(nil)
		s.accepts(old)
		write(jwksOf(ecKey.jwk()))
		time.Sleep(10 * time.Second)
		s.accepts(ecKey.sign(nil))
		s.rejects(old, "unknown_key")
	})
}

func TestAClosedSourceStopsFetchingAndStillAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer(edKey)
		s := inMemory(t, i)
		s.Close()
		s.accepts(edKey.sign(nil))
		time.Sleep(time.Hour)
		i.wantFetches(t, 1)
	})
}

func FuzzParseKeys(f *testing.F) {
	f.Add(jwksOf(rsaKey.jwk(), ecKey.jwk(), edKey.jwk()))
	f.Add(`{"keys": [null, 1, {"kty": "oct", "k": "AA"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		keys, _, _ := parseKeys([]byte(text))
		for _, k := range keys {
			if len(k.algorithms) == 0 || strings.HasPrefix(k.algorithms[0], "HS") || !k.equal(k) {
				t.Errorf("an unusable key: %q, for %v", k.id, k.algorithms)
			}
		}
	})
}
