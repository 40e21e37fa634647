package main

import (
	"encoding/json/v2"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/mete/mete/internal/fleet/redistest"
)

const outageRules = withUser + `
  - {name: local, match: {path: /local}, key: [user], algorithm: fixed-window, limit: 10/400d}
  - {name: allow, match: {path: /allow}, key: [user], algorithm: fixed-window, limit: 1/400d, on_failure: allow}
  - {name: refuse, match: {path: /refuse}, key: [user], algorithm: fixed-window, limit: 1/400d, on_failure: refuse}
  - {name: leased, match: {path: /leased}, key: [user], algorithm: fixed-window, limit: 1000000/400d, lease: true}
`

// verdict is an answer, with what shows how it was reached.
type verdict struct {
	answer
	Degraded bool
	status   int
	header   http.Header
}

func (n running) decide(path, user string, peek bool) (v verdict) {
	n.Helper()
	body := fmt.Sprintf(`{"attributes": {"path": %q, "user": %q}, "peek": %v}`, path, user, peek)
	response, err := n.client.Post(n.url("take"), "application/json", strings.NewReader(body))
	if err != nil {
		n.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.UnmarshalRead(response.Body, &v, json.MatchCaseInsensitiveNames(true)); err != nil {
		n.Fatal(err)
	}
	v.status, v.header = response.StatusCode, response.Header
	return v
}

func (n running) expectTakes(times int, path, user string, status int, degraded bool) (v verdict) {
	n.Helper()
	for i := range times {
		if v = n.decide(path, user, false); v.status != status || v.Degraded != degraded {
			n.Fatalf("take %d of %s: got %+v; want %d with degraded = %v", i+1, path, v, status, degraded)
		}
	}
	return v
}

// leftInRedis waits for an exact answer.
func (n running) leftInRedis(path, user string) int {
	n.Helper()
	var v verdict
	redistest.Await(n.T, "an exact answer", func() bool {
		v = n.decide(path, user, true)
		return !v.Degraded
	})
	return v.Limits[0].Remaining
}

func (n running) awaitLeftInRedis(path, user string, want int) {
	n.Helper()
	redistest.Await(n.T, "usage to be written back", func() bool { return n.leftInRedis(path, user) <= want })
	if got := n.leftInRedis(path, user); got != want {
		n.Errorf("%d left, want %d", got, want)
	}
}

func TestProcessesKeepLimitingThroughFaults(t *testing.T) {
	for name, test := range map[string]func(t *testing.T, start func(url string, flags ...string) running){
		"Redis is absent, then restarts": testAbsentRedis,
		"Redis hangs":                    testHungRedis,
		"Sentinel promotes the replica":  testPromotion,
		"nodes with leases end":          testLeaseHoldersEnd,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(url string, flags ...string) running {
				return startNode(t, ownProcess(), "serve", outageRules, append([]string{"--store", url, "--store-timeout", "1s"}, flags...)...)
			})
		})
	}
}

func testAbsentRedis(t *testing.T, start func(string, ...string) running) {
	server := redistest.Start(t)
	server.Kill()
	a, b := start(server.URL, "--nodes", "2"), start(server.URL, "--nodes", "2")
	a.expectTakes(5, "/local", "ann", 200, true)
	a.expectTakes(1, "/local", "ann", 429, true)
	b.expectTakes(3, "/local", "ann", 200, true)
	a.expectTakes(3, "/allow", "ann", 200, true)
	if v := a.expectTakes(1, "/refuse", "ann", 503, true); v.Outcome != "unavailable" || v.header.Get("RateLimit") != "" {
		t.Errorf("a refusal for want of Redis is %+v", v)
	}

	server.Restart()
	a.awaitLeftInRedis("/local", "ann", 2)
	b.awaitLeftInRedis("/local", "ann", 2)
	b.expectTakes(2, "/local", "ann", 200, false)
	a.expectTakes(1, "/local", "ann", 429, false)

	server.Kill()
	b.expectTakes(3, "/local", "ann", 429, true) // its share has room, but it saw the key run out
	server.Restart()
	b.awaitLeftInRedis("/local", "bob", 10)
	if log := b.stop(); strings.Count(log, "the store is down;") != 2 || strings.Count(log, "the store is back") != 2 {
		t.Errorf("two outages were logged as:\n%s", log)
	}
}

func testHungRedis(t *testing.T, start func(string, ...string) running) {
	server := redistest.Start(t)
	n := start(server.URL)
	n.awaitLeftInRedis("/local", "ann", 10)
	server.Pause()
	n.expectTakes(3, "/refuse", "ann", 503, true) // these open the breaker
	n.expectTakes(10, "/local", "ann", 200, true)
	n.expectTakes(1, "/local", "ann", 429, true)
	server.Resume()
	n.awaitLeftInRedis("/local", "ann", 0)
	n.expectTakes(1, "/local", "ann", 429, false)
}

func testPromotion(t *testing.T, start func(string, ...string) running) {
	set := redistest.StartSentinel(t)
	n := start(set.URL)
	n.awaitLeftInRedis("/local", "ann", 10)
	n.expectTakes(3, "/local", "ann", 200, false)
	set.Sync()
	set.Primary.Kill()
	n.expectTakes(3, "/refuse", "ann", 503, true)
	n.expectTakes(4, "/local", "ann", 200, true)
	set.Promote()
	n.awaitLeftInRedis("/local", "ann", 3)
	n.expectTakes(3, "/local", "ann", 200, false)
	n.expectTakes(1, "/local", "ann", 429, false)
}

func testLeaseHoldersEnd(t *testing.T, start func(string, ...string) running) {
	const limit = 1_000_000
	url := redistest.Start(t).URL
	watcher := start(url)
	// lease uses a key until Redis has been paid for units that are not yet spent.
	lease := func(n running, user string) (admitted int) {
		n.awaitLeftInRedis("/leased", user, limit)
		redistest.Await(t, "a block to be held", func() bool {
			n.expectTakes(50, "/leased", user, 200, false)
			admitted += 50
			return watcher.leftInRedis("/leased", user) < limit-admitted
		})
		return admitted
	}

	stopped := start(url)
	admitted := lease(stopped, "ann")
	stopped.stop()
	if left := watcher.leftInRedis("/leased", "ann"); left != limit-admitted {
		t.Errorf("a node that admitted %d and stopped left %d used", admitted, limit-left)
	}

	killed := start(url)
	admitted = lease(killed, "bob")
	killed.end(os.Kill)
	if used := limit - watcher.leftInRedis("/leased", "bob"); used < admitted || used > 6*admitted {
		t.Errorf("a node that admitted %d and was killed left %d used", admitted, used)
	}
	watcher.expectTakes(50, "/leased", "bob", 200, false)
}
