package modeltest

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/service"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/stats"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

func TestTheServiceAgreesWithTheModelInMemory(t *testing.T) {
	store, err := mete.NewMemory()
	check(t, err)
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { compare(t, store, seed) })
	}
}

func TestTheServiceAgreesWithTheModelOnRedis(t *testing.T) {
	store, err := redisstore.New(redistest.Start(t).Client(), redisstore.WithTimeout(10*time.Second))
	check(t, err)
	defer store.Close()
	for seed := range uint64(80) {
		t.Run(fmt.Sprint(1000+seed), func(t *testing.T) { compare(t, store, 1000+seed) })
	}
}

// compare sends one random tree's requests to the service and to the model.
func compare(t *testing.T, store mete.Store, seed uint64) {
	r := dice{rand.New(rand.NewPCG(seed, 0))}
	want := model{
		config:  tree.Config{Source: "random", Domain: fmt.Sprint("domain", seed), Descriptors: r.nodes(3)},
		options: service.Options{Shadow: r.percent(10), Quota: r.percent(20)},
		counts:  map[string]uint64{},
	}
	s := start(t, store, want.config, want.options)

	today := time.Now().UTC().YearDay()
	for range 30 {
		request := r.request(want.config)
		got := ask(t, s, request)
		if time.Now().UTC().YearDay() != today {
			return // a window has turned, which the model does not know
		}
		expected := want.answer(request)
		t.Log(request)
		if !proto.Equal(got, expected) {
			t.Fatalf("\n got %v\nwant %v", got, expected)
		}
	}
}

func start(t *testing.T, store mete.Store, config tree.Config, options service.Options) *service.Service {
	log := slog.New(slog.DiscardHandler)
	engine, err := rules.New(service.Rules(nil, options), store)
	check(t, err)
	s, err := service.New(engine, options, stats.New(stats.Options{Log: log}), log)
	check(t, err)
	built, err := tree.Build([]tree.Config{config}, false)
	check(t, err)
	check(t, s.Load(built))
	return s
}

// ask returns the service's answer, without its times.
func ask(t *testing.T, s *service.Service, request *rls.RateLimitRequest) *rls.RateLimitResponse {
	message, err := proto.Marshal(request)
	check(t, err)
	answer, err := s.Decide(t.Context(), message)
	check(t, err)
	response := &rls.RateLimitResponse{}
	check(t, proto.Unmarshal(answer, response))
	for _, status := range response.Statuses {
		status.DurationUntilReset = nil
	}
	return response
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
