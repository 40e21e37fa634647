package manual

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

// These tests hold docs/from-redis-rate.md to redis_rate.

// onSomeTry passes if any of several tries does. A busy machine can bend a
// timeline on the real clock, while a wrong mapping fails every time.
func onSomeTry(t *testing.T, try func(key string) error) {
	t.Helper()
	var err error
	for i := range 8 {
		if err = try(strconv.Itoa(i)); err == nil {
			return
		}
	}
	t.Error(err)
}

func sideBySide(t *testing.T, limit mete.Limit) (*redistest.Server, *redis_rate.Limiter, *mete.Shared) {
	server := redistest.Start(t)
	store := must(redisstore.New(server.Client(), redisstore.WithTimeout(5*time.Second)))
	t.Cleanup(func() { _ = store.Close() })
	return server, redis_rate.NewLimiter(server.Client()), must(mete.NewShared(store, "api", limit))
}

func TestRedisRateGivesTheSameVerdicts(t *testing.T) {
	t.Parallel()
	_, theirs, ours := sideBySide(t, mete.TokenBucket(2, time.Second).WithBurst(4))
	limit := redis_rate.Limit{Rate: 2, Period: time.Second, Burst: 4}
	near := func(a, b time.Duration) bool { return (a - b).Abs() < 100*time.Millisecond }
	onSomeTry(t, func(key string) error {
		for i, step := range []struct {
			pause   time.Duration
			cost    int
			allowed bool
		}{{0, 1, true}, {0, 2, true}, {0, 2, false}, {0, 1, true}, {0, 1, false}, {1250 * time.Millisecond, 3, false}, {0, 2, true}, {0, 1, false}} {
			time.Sleep(step.pause)
			res, d := must(theirs.AllowN(t.Context(), key, limit, step.cost)), must(ours.Take(t.Context(), key, int64(step.cost)))
			if d.Allowed() != step.allowed || (res.Allowed > 0) != step.allowed || step.allowed && d.Remaining != int64(res.Remaining) ||
				!near(d.RetryAfter, res.RetryAfter) || !near(d.ResetAfter, res.ResetAfter) {
				return fmt.Errorf("step %d: got %+v, and from redis_rate %+v", i, d, res)
			}
		}
		return nil
	})
}

func TestRedisRateDiffersAsTheGuideSays(t *testing.T) {
	t.Parallel()
	server, theirs, ours := sideBySide(t, mete.TokenBucket(4, time.Hour))
	both := func(cost int) (*redis_rate.Result, mete.Decision) {
		return must(theirs.AllowN(t.Context(), "ann", redis_rate.PerHour(4), cost)), must(ours.Take(t.Context(), "ann", int64(cost)))
	}
	if res, d := both(3); res.Allowed != 3 || res.RetryAfter != -1 || !d.Allowed() || d.RetryAfter != 0 {
		t.Errorf("admitted, each on its own usage: %+v and %+v", res, d)
	}
	if res, d := both(2); res.Remaining != 0 || d.Remaining != 1 {
		t.Errorf("refused: %+v and %+v", res, d)
	}
	if res, d := both(5); res.RetryAfter <= 0 || d.Outcome != mete.Never {
		t.Errorf("above the burst: %+v and %+v", res, d)
	}
	server.Kill()
	if _, err := theirs.Allow(t.Context(), "bob", redis_rate.PerHour(4)); err == nil {
		t.Error("redis_rate decided without Redis")
	}
	if d, err := ours.Take(t.Context(), "bob", 1); err != nil || !d.Allowed() || !d.Degraded {
		t.Errorf("without Redis: %+v, %v", d, err)
	}
}
