package service

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/stats"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A clock stands still until it is moved. It starts on a Wednesday, 15 seconds into an hour.
type clock struct{ passed atomic.Int64 }

func (c *clock) now() time.Time {
	return time.Date(2030, time.January, 16, 23, 0, 15, 0, time.UTC).Add(time.Duration(c.passed.Load()))
}

// A bench is a service, on a store with a clock of its own.
type bench struct {
	*Service
	t     testing.TB
	clock *clock
}

func openRedis(t *testing.T, server *redistest.Server, c *clock, opts ...redisstore.Option) *redisstore.Store {
	store := must(redisstore.Open(server.URL, append(opts,
		redisstore.WithClock(c.now), redisstore.WithTimeout(10*time.Second), redisstore.WithLogger(quiet))...))
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func newBench(t testing.TB, store mete.Store, c *clock, o Options, nodes ...tree.Node) *bench {
	engine := must(rules.New(Rules(nil, o), store))
	b := &bench{must(New(engine, o, stats.New(stats.Options{Log: quiet}), quiet)), t, c}
	b.load(nodes...)
	return b
}

func inMemory(t testing.TB, o Options, nodes ...tree.Node) *bench {
	c := new(clock)
	return newBench(t, must(mete.NewMemory(mete.WithClock(c.now))), c, o, nodes...)
}

func onEachStore(t *testing.T, o Options, nodes []tree.Node, test func(*bench)) {
	t.Run("memory", func(t *testing.T) { test(inMemory(t, o, nodes...)) })
	t.Run("redis", func(t *testing.T) {
		c := new(clock)
		test(newBench(t, openRedis(t, redistest.Start(t), c), c, o, nodes...))
	})
}

func (b *bench) load(nodes ...tree.Node) {
	if err := b.Load(must(tree.Build([]tree.Config{{Domain: "shop", Descriptors: nodes}}, false))); err != nil {
		b.t.Error(err)
	}
}

func (b *bench) pass(d time.Duration) { b.clock.passed.Add(int64(d)) }

func hourly(key string, count uint32) tree.Node {
	return tree.Node{Key: key, Limit: &tree.Limit{Unit: tree.Hour, Count: count}}
}

// encode reads descriptors as in "a=1,b=2 +3 a=2 -1 <5/hour": entries, and then any cost,
// refund or limit of their own. "*3" is the request's cost.
func encode(spelt string) []byte {
	q := &rls.RateLimitRequest{Domain: "shop"}
	var d *common.RateLimitDescriptor
	for word := range strings.FieldsSeq(spelt) {
		var n uint64
		var unit string
		_, _ = fmt.Sscanf(word[1:], "%d/%s", &n, &unit) // each part is optional
		switch word[0] {
		case '*':
			q.HitsAddend = uint32(n)
		case '+', '-':
			d.HitsAddend = wrapperspb.UInt64(n)
			d.IsNegativeHits = word[0] == '-'
		case '<':
			d.Limit = &common.RateLimitDescriptor_RateLimitOverride{
				RequestsPerUnit: uint32(n), Unit: envoytype.RateLimitUnit(tree.ParseUnit(unit)),
			}
		default:
			d = new(common.RateLimitDescriptor)
			q.Descriptors = append(q.Descriptors, d)
			for entry := range strings.SplitSeq(word, ",") {
				key, value, _ := strings.Cut(entry, "=")
				d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
			}
		}
	}
	return must(proto.Marshal(q))
}

func (b *bench) ask(spelt string) *rls.RateLimitResponse {
	response := new(rls.RateLimitResponse)
	if err := proto.Unmarshal(must(b.Decide(b.t.Context(), encode(spelt))), response); err != nil {
		b.t.Error(err)
	}
	return response
}

// want checks an answer, spelt as the overall code and then each status's code and remainder.
func (b *bench) want(spelt, want string) {
	b.t.Helper()
	words := map[rls.RateLimitResponse_Code]string{rls.RateLimitResponse_OK: "ok", rls.RateLimitResponse_OVER_LIMIT: "over"}
	response := b.ask(spelt)
	got := words[response.OverallCode] + ":"
	for _, s := range response.Statuses {
		got += fmt.Sprintf(" %s/%d", words[s.Code], s.LimitRemaining)
	}
	if got != want {
		b.t.Errorf("%s: got %q, want %q", spelt, got, want)
	}
}
