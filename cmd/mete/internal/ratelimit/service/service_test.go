package service

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

func TestEveryCostIsCountedInOrderUntilTheWindowEnds(t *testing.T) {
	onEachStore(t, Options{}, []tree.Node{hourly("a", 5), hourly("b", 10), hourly("z", 0)}, func(b *bench) {
		b.want("*2 a=1 a=1 b=1 a=1", "over: ok/3 ok/1 ok/8 over/0")
		b.want("b=1 a=1 +0", "over: ok/7 over/0")
		b.want("a=1 -1 a=1 +0", "ok: ok/0 ok/0")
		b.want("a=2 +2 a=2 -1 a=2 -9 a=2 +1", "ok: ok/3 ok/4 ok/5 ok/4")
		b.want("z=1 +0", "ok: ok/0")
		b.want("z=1", "over: over/0")
		b.want("z=1 <3/hour", "ok: ok/1")
		b.want("a=1 +18446744073709551615 a=1", "over: over/0 over/0")
		b.pass(time.Hour)
		b.want("a=1 other=1", "ok: ok/4 ok/0")
	})
}

func TestAllOrNothingChargesNoRefusedRequest(t *testing.T) {
	quota, shadow := hourly("q", 1), hourly("s", 0)
	quota.Quota = true
	shadow.Shadow = true
	onEachStore(t, Options{AllOrNothing: true}, []tree.Node{hourly("a", 3), hourly("b", 10), quota, shadow}, func(b *bench) {
		b.want("*2 b=1 a=1 a=1", "over: ok/10 ok/3 over/0")
		b.want("b=1 a=1 s=1 q=1", "ok: ok/9 ok/2 ok/0 ok/0")
		b.want("b=1 q=1 q=2", "ok: ok/8 over/0 ok/0")
		b.want("b=1 q=1 q=2", "over: ok/8 over/0 over/0")
		b.want("b=1 +0 a=1 +0", "ok: ok/8 ok/2")
	})
}

func TestOverridesShareTheCounterOfTheSameEntriesAndUnit(t *testing.T) {
	shared := hourly("file", 5)
	shared.Value = "img*"
	shared.ShareThreshold = true
	shadow := hourly("s", 5)
	shadow.Shadow = true
	onEachStore(t, Options{}, []tree.Node{hourly("a", 5), shared, shadow}, func(b *bench) {
		b.want("a=1 a=1 <9/hour a=1 <9/day a=1 <2/hour", "over: ok/4 ok/7 ok/8 over/0")
		b.want("new=1 <4/day new=1 <9/day new=2 <9/day", "ok: ok/3 ok/7 ok/8")
		b.want("file=img1 file=img2 file=img1 <5/hour", "ok: ok/4 ok/3 ok/4")
		b.want("s=1 <0/hour", "over: over/0")
	})
}

func TestReplacedAndUnlimitedDescriptorsAreNotCounted(t *testing.T) {
	named := hourly("a", 5)
	named.Limit.Name = "usual"
	free := tree.Node{Key: "free", Limit: &tree.Limit{Unlimited: true, Replaces: []string{"usual"}}}
	b := inMemory(t, Options{}, named, free)
	b.want("a=1 free=1", "ok: ok/0 ok/4294967295")
	b.want("a=1", "ok: ok/4")
}

func TestShadowModeChangesOnlyTheOverallCode(t *testing.T) {
	inMemory(t, Options{Shadow: true}, hourly("a", 1)).want("a=1 a=1", "ok: ok/0 over/0")
}

func TestWindowsEndWhereTheOptionsSay(t *testing.T) {
	const toMidnight, day = 3585, 24 * 3600
	for _, c := range []struct {
		options Options
		unit    tree.Unit
		want    int64
	}{
		{Options{}, tree.Minute, 45},
		{Options{}, tree.Week, toMidnight},
		{Options{MondayWeeks: true}, tree.Week, toMidnight + 4*day},
		{Options{}, tree.Month, toMidnight + 29*day},
		{Options{CalendarMonth: true}, tree.Month, toMidnight + 15*day},
	} {
		b := inMemory(t, c.options, tree.Node{Key: "a", Limit: &tree.Limit{Unit: c.unit, Count: 1}})
		if got := b.ask("a=1").Statuses[0].DurationUntilReset.Seconds; got != c.want {
			t.Errorf("a %v under %+v ends in %d s, want %d", c.unit, c.options, got, c.want)
		}
	}
}

func TestOtherAlgorithmsKeepReportsAndLockNobodyOut(t *testing.T) {
	for _, algorithm := range []mete.Algorithm{
		mete.AlgTokenBucket, mete.AlgSlidingWindow, mete.AlgSlidingCounter, mete.AlgSlidingLog,
	} {
		t.Run(string(algorithm), func(t *testing.T) {
			onEachStore(t, Options{Algorithm: algorithm}, []tree.Node{hourly("a", 10), hourly("z", 0)}, func(b *bench) {
				b.want("*6 a=1", "ok: ok/4")
				b.want("*6 a=1", "over: over/0")
				b.want("z=1 a=1 +6", "over: over/0 ok/4")
				b.want("a=1 +0", "ok: ok/4")
				b.want("a=1 +6", "ok: ok/0")
				b.want("a=2 +1000000", "over: over/0")
				for range 20 {
					b.want("a=1 +6 a=2 +6", "over: over/0 over/0")
				}
				b.want("a=1 +0 a=2 +0", "over: over/0 over/0")
				b.pass(2 * time.Hour)
				b.want("a=1 a=2", "ok: ok/9 ok/9")
			})
		})
	}
}

func TestAlgorithmsThatEnvoyCannotUseAreRefused(t *testing.T) {
	for _, algorithm := range []mete.Algorithm{mete.AlgConcurrency, mete.AlgLeakyBucket, "abacus"} {
		o := Options{Algorithm: algorithm}
		if err := o.Check(); err == nil || !strings.Contains(err.Error(), string(algorithm)) {
			t.Errorf("%s: got %v", algorithm, err)
		}
	}
}

func TestSharesDecideWhileRedisIsDown(t *testing.T) {
	server, c := redistest.Start(t), new(clock)
	server.Kill()
	b := newBench(t, openRedis(t, server, c, redisstore.WithNodes(2)), c, Options{}, hourly("a", 6))
	b.want("a=1 a=1", "ok: ok/2 ok/1")
	b.want("a=1", "ok: ok/0")
	b.want("a=1 a=2", "over: over/0 ok/2")

	registry := prometheus.NewRegistry()
	registry.MustRegister(b.stats)
	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
	if want := `{err_type="redis_error"} 3`; !strings.Contains(scrape.Body.String(), want) {
		t.Errorf("the metrics lack %s:\n%s", want, scrape.Body)
	}
}

func TestReloadsKeepUsageAndNeverMixTrees(t *testing.T) {
	const calls = 500
	b := inMemory(t, Options{}, hourly("a", 1000))
	var loads sync.WaitGroup
	loads.Go(func() {
		for range 50 {
			b.load(hourly("b", 1), hourly("a", 1000))
			b.load(hourly("a", 1000))
		}
	})
	for i := range calls {
		b.want("a=1", fmt.Sprint("ok: ok/", 999-i))
	}
	loads.Wait()
	b.load(hourly("a", calls+3))
	b.want("a=1", "ok: ok/2")
	b.load()
	b.want("a=1", "ok: ok/0")
}

func TestAnyKeyThatIsShownCanBeReset(t *testing.T) {
	deep, deepEntries := hourly("k", 1), "k=v"
	for range 19 {
		deep = tree.Node{Key: "k", Children: []tree.Node{deep}}
		deepEntries += ",k=v"
	}
	b := inMemory(t, Options{}, hourly("user", 1), hourly("path", 1), hourly("api_key", 1), deep)
	var rule string
	var key map[string]string
	b.engine.Observe(func(_ context.Context, res *rules.Result) {
		rule = res.Limits[0].Rule
		key = map[string]string{}
		for _, part := range res.Limits[0].ShownKey() {
			key[part.Name] = part.Value
		}
	})
	for spelt, shown := range map[string]string{
		"user=ann": "user:ann", "path=/a/../b": "value-1:/a/../b", "api_key=s": "api_key:digest:",
		"new=1 <1/day": "entries:digest:", deepEntries: "k:v",
	} {
		b.want(spelt, "ok: ok/0")
		cleared := must(b.engine.Reset(t.Context(), rule, key))
		if !cleared.Usage || !strings.Contains(fmt.Sprint(key), shown) {
			t.Errorf("%s: shown as %v, and cleared %+v", spelt, key, cleared)
		}
		b.want(spelt, "ok: ok/0")
	}
}

func TestHeadersTellOfTheLastRefusalOrTheLeastLeft(t *testing.T) {
	b := inMemory(t, Options{ResponseHeaders: &HeaderNames{"L", "R", "T"}, UnitHeaders: true}, hourly("a", 2), hourly("b", 3))
	for spelt, want := range map[string]string{
		"b=1 a=1":    "RateLimit-Limit-Hours=2 RateLimit-Remaining-Hours=1 L=2 R=1 T=3585",
		"*9 a=2 b=2": "RateLimit-Limit-Hours=2 RateLimit-Remaining-Hours=0 L=3 R=0 T=3585",
		"other=1":    "",
	} {
		var got []string
		for _, h := range b.ask(spelt).ResponseHeadersToAdd {
			got = append(got, h.Key+"="+h.Value)
		}
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s: got %v, want %s", spelt, got, want)
		}
	}
}

func TestMetadataNamesOnlyModelsWithAllTheirQuotasLeft(t *testing.T) {
	model := hourly(keyBackend, 9)
	model.Children = []tree.Node{hourly("team", 1)}
	model.Metadata = map[string]any{"route": map[string]any{"tier": "any"}}
	model.Children[0].Metadata = map[string]any{"route": map[string]any{"tier": "team", "paid": true}}
	b := inMemory(t, Options{Quota: true, Metadata: true}, model)
	b.want("backend_name=x,team=1", "ok: ok/0")
	b.want("backend_name=x backend_name=x,team=1", "over: ok/8 over/0")
	all := b.ask("backend_name=x backend_name=x,team=1 backend_name=y backend_name=y,team=1").DynamicMetadata.AsMap()
	got := string(must(json.Marshal([]any{all["metadata"], all["passedBackends"]}, json.Deterministic(true))))
	const want = `[{"route":{"paid":true,"tier":"any"}},[{"backend_name":"y","model_name_override":""}]]`
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadRequestsChargeNothing(t *testing.T) {
	b := inMemory(t, Options{}, hourly("a", 5))
	for _, message := range [][]byte{nil, encode(""), encode("a=1 a=1 <3/never"), append(encode("a=1"), 0xff)} {
		if _, err := b.Decide(t.Context(), message); status.Code(err) != codes.Unknown {
			t.Errorf("%q: got %v", message, err)
		}
	}
	b.want(strings.Repeat("a=1 ", maxDescriptors+1), "over:")
	b.want("a=1"+strings.Repeat(",a=1", maxEntries), "over:")
	b.want("a=1", "ok: ok/4")
}

// FuzzDecide holds every answer to what Envoy can read.
func FuzzDecide(f *testing.F) {
	f.Add(encode("*2 a=1 +3 a=1 -1 a=1,b=2 <3/day"))
	f.Add([]byte("\n\x04shop\x12\x08\n\x06\n\x01a\x12\x01\xff"))
	b := inMemory(f, Options{Metadata: true, Quota: true, UnitHeaders: true}, hourly("a", 5))
	f.Fuzz(func(t *testing.T, message []byte) {
		answer, err := b.Decide(t.Context(), message)
		if err != nil {
			return
		}
		var response rls.RateLimitResponse
		if err := proto.Unmarshal(answer, &response); err != nil || response.OverallCode == 0 {
			t.Errorf("got %v, %v", &response, err)
		}
	})
}
