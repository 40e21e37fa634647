package httplimit_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

func TestWhileRedisIsDown(t *testing.T) {
	redis := redistest.Start(t)
	redis.Kill()
	store := must(redisstore.Open(redis.URL, redisstore.WithNodes(2), redisstore.WithLogger(slog.New(slog.DiscardHandler))))
	defer store.Close()
	guard := func(name string, limit mete.Limit, opt httplimit.Option) middleware {
		return must(httplimit.PerClient(limit, httplimit.WithStore(name, store), httplimit.WithXRateLimit(), opt))
	}
	hourly := mete.TokenBucket(2, time.Hour)

	local := guard("local", hourly, httplimit.WithLease())
	wantResponse(t, serve(t, local, from(peer)), 200, `RateLimit: "local";r=0;t=5`, "X-RateLimit-Remaining: 0")
	wantResponse(t, serve(t, local, from(peer)), 429, "Retry-After: 5")
	for policy, status := range map[mete.FailurePolicy]int{mete.FailAllow: 200, mete.FailRefuse: 503} {
		wantResponse(t, serve(t, guard("other", hourly, httplimit.WithFailurePolicy(policy)), from(peer)), status,
			"RateLimit: ", "RateLimit-Policy: ", "Retry-After: ", "X-RateLimit-Remaining: ")
	}

	for policy, during := range map[mete.FailurePolicy]int{mete.FailLocal: 429, mete.FailAllow: 200} {
		slots := guard("slots", mete.Concurrency(2), httplimit.WithFailurePolicy(policy))
		call(t.Context(), slots, func(_ http.ResponseWriter, r *http.Request) {
			wantResponse(t, call(t.Context(), slots, answer(200)), during)
			ticket := httplimit.Ticket(r.Context())
			if err := errors.Join(ticket.Renew(r.Context(), rules.Usage{}), ticket.Settle(r.Context(), rules.Usage{})); err != nil {
				t.Errorf("policy %d: %v", policy, err)
			}
		})
		wantStatuses(t, slots, "200 200", from(peer), from(peer))
	}

	// One failure uses the share of either limit, but earns the ban only if it is the whole.
	for count, wait := range map[int64]string{1: "3600", 2: "5"} {
		login := rules.Rule{
			Name: "login-" + wait, Limit: mete.SlidingLog(count, time.Minute), CountStatus: []int{401}, Ban: time.Hour,
		}
		logins := must(httplimit.New(must(rules.New(rules.Set{Rules: []rules.Rule{login}}, store))))
		wantResponse(t, call(t.Context(), logins, answer(200)), 200)
		wantResponse(t, call(t.Context(), logins, answer(401)), 401)
		wantResponse(t, call(t.Context(), logins, answer(200)), 429, "Retry-After: "+wait)
	}
}

func TestLeaseAndFailureOptionsRefuseMisuse(t *testing.T) {
	engine := engineOf(rules.Rule{Name: "all", Limit: perMinute(1)})
	_, log := httplimit.PerClient(mete.SlidingLog(1, time.Second), httplimit.WithLease())
	_, held := httplimit.PerClient(perMinute(1), httplimit.WithLease(), httplimit.WithHold())
	_, unknown := httplimit.PerClient(perMinute(1), httplimit.WithFailurePolicy(9))
	_, lease := httplimit.New(engine, httplimit.WithLease())
	_, policy := httplimit.New(engine, httplimit.WithFailurePolicy(mete.FailAllow))
	for i, err := range []error{log, held, unknown, lease, policy} {
		if !errors.Is(err, mete.ErrInvalid) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

// flakyStore fails settlements while it is down.
type flakyStore struct {
	mete.Store
	down atomic.Bool
}

func (s *flakyStore) Settle(ctx context.Context, settlements []mete.Settlement, decisions []mete.Decision) error {
	if s.down.Load() {
		return errors.New("down")
	}
	return s.Store.Settle(ctx, settlements, decisions)
}

func TestInterruptedTickets(t *testing.T) {
	timed(t, "a failed settlement is retried", func(t *testing.T) {
		store := &flakyStore{Store: must(mete.NewMemory())}
		guard := must(httplimit.PerClient(mete.Concurrency(1), httplimit.WithStore("slots", store)))
		store.down.Store(true)
		wantStatuses(t, guard, "200 429", from(peer), from(peer))
		time.Sleep(3 * time.Second)
		store.down.Store(false)
		time.Sleep(3 * time.Second)
		wantStatuses(t, guard, "200", from(peer))
	})
	timed(t, "a request cancelled in its delay gives back its turn and slot", func(t *testing.T) {
		guard := guardOf(rules.Rule{Name: "pace", Limit: mete.LeakyBucket(1, time.Minute).WithQueue(1)}, rules.Rule{Name: "slots", Limit: mete.Concurrency(1)})
		start := time.Now()
		wantStatuses(t, guard, "200", from(peer))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantStatuses(t, guard, "503 200", from(peer).WithContext(ctx), from(peer))
		if took := time.Since(start); took != time.Minute {
			t.Errorf("the next request went after %v", took)
		}
	})
}
