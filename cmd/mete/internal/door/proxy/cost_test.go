package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const byResponse = "{name: work, limit: 100/day, cost: {response_header: x-cost}}"

// costFromQuery gives the costs in the query, and echoes any that the client sent.
func costFromQuery(w http.ResponseWriter, r *http.Request) {
	w.Header()["X-Cost"] = append(r.URL.Query()["cost"], r.Header["X-Cost"]...)
}

// used waits for the bubble's requests to end.
func (g *rig) used() int64 {
	synctest.Wait()
	req := g.engine.NewRequest(rules.ViaHTTP)
	defer req.Release()
	req.Peek = true
	return must(g.engine.Take(context.Background(), req)).Limits[0].Decision.Used
}

func TestAResponseHeaderSettlesTheCost(t *testing.T) {
	for _, c := range []struct {
		query  string
		used   int64
		logged bool
	}{
		{"cost=7", 7, false}, {"cost=0", 0, false}, {"cost=150", 150, false}, {"", 1, false},
		{"cost=-1", 1, true}, {"cost=1.5", 1, true}, {"cost=", 1, true}, {"cost=2&cost=3", 1, true},
		{"cost=1000000000000000", 1, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := startInBubble(t, "rules: ["+byResponse+"]", costFromQuery)
			before := g.used()
			seen := g.expect(200, "GET /?"+c.query, "X-Cost: 0").Values("X-Cost")
			used := g.used() - before
			g.stop()
			logged := strings.Contains(g.log.String(), "bad cost")
			if seen != nil || used != c.used || logged != c.logged {
				t.Errorf("%+v: the client saw %q, %d was used, and the log is %q", c, seen, used, &g.log)
			}
		})
	}
}

func TestAResponseHeaderSettlesBesideLLMRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text := "rules: [" + byResponse + ", {name: tokens, match: {method: POST}, limit: 9999/day, cost: llm.tokens}]"
		g := startInBubble(t, text, costFromQuery)
		before := g.used()
		const body = `{"model":"m","messages":[]}`
		res := g.request("POST /v1/chat/completions?cost=7", fmt.Sprint("Content-Length: ", len(body))).send(body).reply()
		if used := g.used() - before; res.status != 200 || res.Get("X-Cost") != "" || used != 7 {
			t.Errorf("got %d %v, and %d was used", res.status, res.Header, used)
		}
	})
}

func TestACostsHeaderIsHiddenWhereNoRuleApplies(t *testing.T) {
	const text = "rules: [{name: work, match: {path: /a}, limit: 9/day, cost: {response_header: X-Cost}}]"
	if seen := start(t, text, costFromQuery).expect(200, "GET /b?cost=3").Values("X-Cost"); seen != nil {
		t.Errorf("the client saw %q", seen)
	}
}

func TestACostsHeaderFreesNoSlotEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish := make(chan struct{})
		text := "rules: [" + byResponse + ", {name: slot, algorithm: concurrency, limit: 1}]"
		g := startInBubble(t, text, func(w http.ResponseWriter, r *http.Request) {
			costFromQuery(w, r)
			w.(http.Flusher).Flush()
			<-finish
		})
		before := g.used()
		stream := g.expect(200, "GET /?cost=40")
		g.expect(429, "GET /")
		close(finish)
		must(io.ReadAll(stream.body))
		if used := g.used() - before; used != 40 {
			t.Errorf("%d was used", used)
		}
	})
}

func TestOtherDoorsRefuseACostFromTheResponse(t *testing.T) {
	const inOverride = "{name: work, limit: 9/day, overrides: [{match: {path: /a}, cost: {response_header: X-Cost}}]}"
	for _, rule := range []string{byResponse, inOverride} {
		set := must(rulefile.Parse("rules.yaml", []byte("rules: ["+rule+"]"))).Set
		engine := must(rules.New(set, must(mete.NewMemory())))
		_, err := httplimit.New(engine)
		faults := []error{err}
		for _, via := range []rules.Via{rules.ViaAPI, rules.ViaGRPC, rules.ViaEnvoy, rules.ViaForwardAuth} {
			faults = append(faults, (*core.Engine)(engine).AddDoor(via))
		}
		for i, err := range faults {
			if !strings.Contains(fmt.Sprint(err), "only mete proxy") {
				t.Errorf("%s, door %d: got %v", rule, i, err)
			}
		}
	}
}

func TestBadCostsFromTheResponseDoNotLoad(t *testing.T) {
	for fields, want := range map[string]string{
		"limit: 9/s, cost: {}":                                         "name of a header",
		"limit: 9/s, cost: {response_header: a b}":                     "name of a header",
		"limit: 9/s, cost: {header: X-Cost}":                           "response_header",
		"limit: 9/s, cost: {response_header: content-length}":          "they need",
		"limit: 9/s, lease: true, cost: {response_header: A}":          "a lease",
		"limit: 9, algorithm: concurrency, cost: {response_header: A}": "not for concurrency",
	} {
		_, err := rulefile.Parse("rules.yaml", []byte("rules: [{name: a, "+fields+"}]"))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", fields, err)
		}
	}
}
