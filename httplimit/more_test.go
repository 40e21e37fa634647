package httplimit_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

func TestTheHeaderSaysWhenThereIsMoreQuota(t *testing.T) {
	timed(t, "a bucket's last token", func(t *testing.T) {
		guard := must(httplimit.PerClient(mete.TokenBucket(1000, time.Hour)))
		for range 999 {
			serve(t, guard, from(peer))
		}
		wantResponse(t, serve(t, guard, from(peer)), 200, `RateLimit: "per-client";r=0;t=4`)
	})
	// Two requests, 20 seconds apart, use up two a minute.
	for limit, want := range map[mete.Limit]struct {
		t    string
		wait time.Duration
	}{
		mete.TokenBucket(2, time.Minute):    {"10", 10 * time.Second},
		mete.FixedWindow(2, time.Minute):    {"40", 40 * time.Second},
		mete.SlidingLog(2, time.Minute):     {"40", 40 * time.Second},
		mete.SlidingWindow(2, time.Minute):  {"46", 46 * time.Second},
		mete.SlidingCounter(2, time.Minute): {"70", 70 * time.Second},
	} {
		timed(t, limit.String(), func(t *testing.T) {
			guard := must(httplimit.PerClient(limit))
			serve(t, guard, from(peer))
			time.Sleep(20 * time.Second)
			wantResponse(t, serve(t, guard, from(peer)), 200, `RateLimit: "per-client";r=0;t=`+want.t)
			time.Sleep(want.wait - time.Microsecond)
			wantStatuses(t, guard, "429", from(peer))
			time.Sleep(time.Microsecond)
			wantStatuses(t, guard, "200", from(peer))
		})
	}
}

func TestTheHeaderSaysWhenThereIsMoreQuotaOnRedis(t *testing.T) {
	redis, start := redistest.Start(t), time.Now()
	// drain checks every admitted answer. The first token is back after an interval.
	drain := func(name string, interval time.Duration, opts ...httplimit.Option) {
		store := must(redisstore.Open(redis.URL, redisstore.WithNodes(2), redisstore.WithTimeout(time.Minute),
			redisstore.WithLogger(slog.New(slog.DiscardHandler))))
		defer store.Close()
		guard := must(httplimit.PerClient(mete.TokenBucket(100, 100*time.Hour), append(opts, httplimit.WithStore(name, store))...))
		for range 50 {
			w := serve(t, guard, from(peer))
			var left, seconds int
			_, err := fmt.Sscanf(w.Header().Get("RateLimit"), `"`+name+`";r=%d;t=%d`, &left, &seconds)
			wait := time.Duration(seconds) * time.Second
			right := wait <= interval+time.Second && wait >= interval-time.Since(start)
			if left == 0 { // only a share runs out here, and Redis may soon be back with room
				right = wait == 5*time.Second
			}
			if err != nil || w.Code != http.StatusOK || !right {
				t.Fatalf("%s: status %d with %v, want t near %v", name, w.Code, w.Header(), interval)
			}
		}
	}
	drain("exact", time.Hour)
	drain("leased", time.Hour, httplimit.WithLease())
	redis.Kill()
	drain("share", 2*time.Hour)
}
