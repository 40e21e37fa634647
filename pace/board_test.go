package pace

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

func sharing(server http.RoundTripper, name string, store mete.Store, limit mete.Limit) *Transport {
	return must(NewTransport(server, PerHost(limit), WithStore(name, store), WithRetries(0)))
}

var ample = mete.TokenBucket(1000, time.Second)

func TestAPauseHoldsForAllWhoShareTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, store := serve("200", "429|Retry-After: 60"), must(mete.NewMemory())
		told, other := sharing(server, "api", store, ample), sharing(server, "api", store, ample)
		must(get(t.Context(), other, api))
		must(get(t.Context(), told, api))
		must(get(t.Context(), other, "http://elsewhere.test/"))
		must(get(t.Context(), sharing(server, "another name", store, ample), api))
		must(get(t.Context(), other, api))
		if server.times[3] != 0 || server.times[4] != time.Minute {
			t.Errorf("sent at %v", server.times)
		}
	})
}

func TestAPauseHoldsForOneWhoWasWaitingOnTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, store, limit := serve("429|Retry-After: 60"), must(mete.NewMemory()), mete.TokenBucket(1, 5*time.Second)
		slow := roundTripFunc(func(r *http.Request) (*http.Response, error) {
			time.Sleep(time.Second)
			return server.RoundTrip(r)
		})
		go func() { must(get(t.Context(), sharing(slow, "api", store, limit), api)) }()
		synctest.Wait()
		must(get(t.Context(), sharing(server, "api", store, limit), api))
		if server.times[1] != 61*time.Second {
			t.Errorf("sent at %v", server.times)
		}
	})
}

func TestTooLongAPauseShutsTheHostForAllUntilTheLongestWaitIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, store := serve("429|Retry-After: 86400"), must(mete.NewMemory())
		must(get(t.Context(), sharing(server, "api", store, ample), api))
		time.Sleep(time.Minute)
		other := sharing(server, "api", store, ample)
		if _, err := get(t.Context(), other, api); !errors.Is(err, ErrPaused) || time.Since(server.start) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(server.start))
		}
		time.Sleep(4 * time.Minute)
		if status := must(get(t.Context(), other, api)); status != http.StatusOK {
			t.Errorf("status %d", status)
		}
	})
}

func TestTheLongestPauseIsSharedThroughRedis(t *testing.T) {
	url := redistest.Start(t).URL
	open := func() mete.Store {
		store := must(redisstore.Open(url, redisstore.WithTimeout(time.Minute), redisstore.WithLogger(slog.New(slog.DiscardHandler))))
		t.Cleanup(func() { store.Close() })
		return store
	}
	server := serve("429|Retry-After: 200")
	told := sharing(server, "api", open(), ample)
	must(get(t.Context(), told, api))
	told.board.post(t.Context(), told.hosts.get("api.test:80", told.maxWait), time.Second) // a later, shorter one

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := get(ctx, sharing(server, "api", open(), ample), api); !errors.Is(err, mete.ErrDeadline) {
		t.Errorf("got %v, after %d requests", err, len(server.times))
	}
}
