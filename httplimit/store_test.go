package httplimit_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/rules"
)

func TestReplicasShareAStoreByName(t *testing.T) {
	store, limit := must(mete.NewMemory()), mete.TokenBucket(2, time.Hour)
	replica := func(name string) middleware {
		return must(httplimit.PerKey(limit, func(*http.Request) string { return "ann" }, httplimit.WithStore(name, store)))
	}
	for i, step := range []struct{ name, want string }{
		{"api", `"api";r=1;t=1800`}, {"api", `"api";r=0;t=1800`}, {"web", `"web";r=1;t=1800`},
	} {
		if got := serve(t, replica(step.name), from(peer)).Header().Get("RateLimit"); got != step.want {
			t.Errorf("request %d: got %s, want %s", i, got, step.want)
		}
	}
	// Shared's keys are the same in every process, so these must be too.
	if d := must(must(mete.NewShared(store, "api", limit)).Peek(t.Context(), "ann", 1)); d.Outcome != mete.Limited {
		t.Errorf("the same name and key in Shared: got %+v", d)
	}
}

func TestWithStoreRefusesMisuse(t *testing.T) {
	store := must(mete.NewMemory())
	_, noName := httplimit.PerClient(perMinute(1), httplimit.WithStore("", store))
	_, noStore := httplimit.PerClient(perMinute(1), httplimit.WithStore("api", nil))
	_, twoStores := httplimit.New(engineOf(rules.Rule{Name: "all", Limit: perMinute(1)}), httplimit.WithStore("api", store))
	for i, err := range []error{noName, noStore, twoStores} {
		if !errors.Is(err, mete.ErrInvalid) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}
