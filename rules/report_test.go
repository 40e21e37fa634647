package rules_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/internal/observe/loss"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

func (r *rig) lost(cause loss.Cause) uint64 { return (*engine.Engine)(r.Engine).Lost().Units(cause) }

func (r *rig) useRedisAt(url string, log *slog.Logger) {
	store, err := redisstore.Open(url, redisstore.WithTimeout(5*time.Second), redisstore.WithLogger(log))
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = store.Close() })
	r.store = store
}

func TestARefusedEstimateRecordsNothing(t *testing.T) {
	url := redistest.Start(t).URL
	for _, where := range []string{"memory", "redis", "apart"} {
		r := newRig(t, everyone)
		used := postpaid(mete.SlidingWindow(1000, time.Hour))
		calls := rules.Rule{Name: "calls", Limit: mete.SlidingLog(1, time.Hour)}
		if where != "memory" {
			r.useRedisAt(url, slog.New(slog.DiscardHandler))
		}
		if where == "apart" { // the estimate is charged first, and then taken back
			used.Scope = rules.ScopeNode
			calls.Name = "other-calls"
		}
		r.load(used, calls)
		for range 4 {
			req := r.request("tokens=300")
			req.Hold = time.Minute
			if _, err := r.Take(t.Context(), req); err != nil {
				t.Fatal(err)
			}
		}
		r.remains("tokens=0", 700, 0)
		r.admits(0, 1, "tokens=50")
		r.remains("tokens=0", 650, 0)
	}
}

func TestAReportTakesOneRoundTrip(t *testing.T) {
	server := redistest.Start(t)
	reads := func() int {
		n, err := strconv.Atoi(server.Client().InfoMap(t.Context(), "stats").Item("Stats", "total_reads_processed"))
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	r := newRig(t, everyone)
	r.useRedisAt(server.URL, slog.New(slog.DiscardHandler))
	const reports = 300
	for _, c := range []struct {
		name        string
		tokens      int64
		calls       int64
		wantAllowed int
	}{
		{"roomy", 1_000_000, 1000, reports},
		{"in-debt", 1000, 1000, 10},
		{"refused-by-another", 1_000_000, 1, 1},
	} {
		used := postpaid(mete.SlidingWindow(c.tokens, time.Hour))
		used.Name = c.name
		r.load(used, rules.Rule{Name: c.name + "-calls", Limit: mete.SlidingLog(c.calls, time.Hour)})
		before := reads()
		r.admits(c.wantAllowed, reports, "tokens=100")
		// Connecting and the heartbeat add a few.
		if got := reads() - before; got < reports || got > reports+reports/4 {
			t.Errorf("%s: Redis read %d requests for %d reports", c.name, got, reports)
		}
	}
}

func TestAReportWhoseReplyIsLostIsRecordedWholeAndFlagged(t *testing.T) {
	server := redistest.Start(t)
	proxy := redistest.StartProxy(t, server.Addr)
	var log syncedLog
	r := newRig(t, everyone)
	r.useRedisAt("redis://"+proxy.Addr, slog.New(slog.NewTextHandler(&log, nil)))
	r.load(postpaid(mete.SlidingWindow(100_000, time.Hour)))
	if res := r.take("tokens=10"); res.Unrecorded || res.Degraded {
		t.Fatalf("with Redis well: %+v", res)
	}

	// The heartbeat can draw the dropped reply instead, so try until a report has.
	left := int64(99_990)
	for range 10 {
		proxy.DropReply()
		left -= 5000
		if res := r.take("tokens=5000"); res.Unrecorded && res.Degraded {
			break
		}
	}
	if got := r.lost(loss.Unconfirmed); got != 5000 || !strings.Contains(log.String(), "usage may be lost") {
		t.Errorf("%d units are counted as unconfirmed, and the log is:\n%s", got, log.String())
	}
	r.useRedisAt(server.URL, slog.New(slog.DiscardHandler))
	r.load(postpaid(mete.SlidingWindow(100_000, time.Hour)))
	r.remains("tokens=0", left)
}

func TestAReportThatFindsNoRoomIsFlaggedAndCounted(t *testing.T) {
	r := newRig(t, everyone)
	r.useMemory(1 << 20)
	used := postpaid(mete.FixedWindow(10, time.Hour))
	used.Key = []string{"tenant"}
	used.OnFailure = mete.FailRefuse
	r.load(used)
	for i := range 200_000 {
		if res := r.take("tokens=70 tenant=" + strconv.Itoa(i)); res.Unrecorded {
			if res.Outcome != mete.Unavailable {
				t.Errorf("got %v, want unavailable", res.Outcome)
			}
			break
		}
	}
	if got := r.lost(loss.Unrecorded); got != 70 {
		t.Errorf("%d units are counted as unrecorded, want 70", got)
	}
}

// syncedLog can be read while a store's heartbeat writes to it.
type syncedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *syncedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *syncedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// noRefunds is a store whose corrections fail.
type noRefunds struct{ mete.Store }

func (noRefunds) Amend(context.Context, []mete.Amendment, []mete.Decision) error {
	return errors.New("no route")
}

func TestARefundThatFailsIsCounted(t *testing.T) {
	r := newRig(t, everyone)
	r.store = noRefunds{r.store}
	r.load(rules.Rule{Name: "wide", Limit: perMinute(100), Cost: rules.CostFrom("tokens")})
	group := (*engine.Engine)(r.Engine).NewGroup(rules.ViaEnvoy)
	part := group.Add()
	part.Refund = true
	if err := part.Set("tokens", "30"); err != nil {
		t.Fatal(err)
	}
	(*engine.Engine)(r.Engine).TakeGroup(t.Context(), group)
	if got := r.lost(loss.NotRefunded); got != 30 {
		t.Errorf("%d units are counted as not refunded, want 30", got)
	}
}

func TestAReportIsRecordedOnceWhenRedisHasNoRoomForAnotherKey(t *testing.T) {
	server := redistest.Start(t)
	r := newRig(t, everyone)
	r.useRedisAt(server.URL, slog.New(slog.DiscardHandler))
	r.load(postpaid(mete.TokenBucket(1000, 1000*time.Hour)),
		rules.Rule{Name: "calls", Key: []string{"tenant"}, Limit: perMinute(9)})
	r.admits(1, 1, "tokens=100 tenant=known")
	admin := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer admin.Close()
	if err := admin.ConfigSet(t.Context(), "maxmemory", "1").Err(); err != nil {
		t.Fatal(err)
	}
	r.admits(1, 1, "tokens=100 tenant=new")
	r.remains("tokens=0", 800)
}
