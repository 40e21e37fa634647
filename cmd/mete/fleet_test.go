package main

import (
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
)

type answer struct {
	Outcome string
	Limits  []struct{ Remaining int }
}

func (n running) take(path, user string) (a answer) {
	body := fmt.Sprintf(`{"attributes": {"path": %q, "user": %q}}`, path, user)
	response, err := n.client.Post(n.url("take"), "application/json", strings.NewReader(body))
	if err == nil {
		defer response.Body.Close()
		err = json.UnmarshalRead(response.Body, &a, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		n.Error(err)
	}
	return a
}

// flood sends 240 takes, from 8 callers at each of three nodes, and counts the outcomes.
func flood(nodes []running, path string) map[string]int {
	var mu sync.Mutex
	var wg sync.WaitGroup
	outcomes := map[string]int{}
	for caller := range 24 {
		wg.Go(func() {
			for range 10 {
				a := nodes[caller%len(nodes)].take(path, "ann")
				mu.Lock()
				outcomes[a.Outcome]++
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	return outcomes
}

const withUser = "attributes: {user: {from: caller}}\nrules:\n"

func TestThreeProcessesAdmitExactlyTheLimit(t *testing.T) {
	// Nothing refills within the test. On a Cluster, "all" is in a slot of its own.
	rules := withUser + `
  - {name: all, algorithm: fixed-window, limit: 10000/400d}
  - {name: each-node, match: {path: /node}, limit: 20/400d, scope: node}
`
	for _, algorithm := range mete.Algorithms() {
		limit := "100/400d"
		if algorithm == mete.AlgLeakyBucket {
			limit += ", queue: 99"
		}
		if algorithm == mete.AlgConcurrency {
			limit = "100"
		}
		rules += fmt.Sprintf("  - {name: %s, match: {path: /%[1]s}, key: [user], algorithm: %[1]s, limit: %s}\n", algorithm, limit)
	}
	for name, start := range map[string]func(*testing.T) string{
		"one server": func(t *testing.T) string { return redistest.Start(t).URL },
		"cluster":    func(t *testing.T) string { return redistest.StartCluster(t).URL },
	} {
		t.Run(name, func(t *testing.T) {
			url := start(t)
			var nodes []running
			for range 3 {
				nodes = append(nodes, startNode(t, ownProcess(), "serve", rules, "--store", url, "--store-timeout", "10s"))
			}
			admits, total := map[string]int{"/node": 3 * 20}, 0
			for _, algorithm := range mete.Algorithms() {
				admits["/"+string(algorithm)] = 100
			}
			for path, n := range admits {
				total += n
				if got, want := flood(nodes, path), (map[string]int{"allowed": n, "limited": 240 - n}); !maps.Equal(got, want) {
					t.Errorf("%s: got %v, want %v", path, got, want)
				}
			}
			if a := nodes[0].take("/", "ann"); len(a.Limits) != 1 || a.Limits[0].Remaining != 10000-total-1 {
				t.Errorf("after %d admitted, the limit over all has %+v", total+1, a)
			}
		})
	}
}

func TestStoreFlags(t *testing.T) {
	server := redistest.Start(t)

	t.Run("a rule without a key is one budget, per prefix", func(t *testing.T) {
		const rules = withUser + "  - {name: both, match: {path: [/a, /b]}, algorithm: fixed-window, limit: 2/400d}"
		for _, flags := range [][]string{nil, {"--store", server.URL}, {"--store", server.URL, "--store-prefix", "other:"}} {
			n := startNode(t, ownProcess(), "serve", rules, append(flags, "--store-timeout", "10s")...)
			if got := fmt.Sprint([]string{n.take("/a", "x").Outcome, n.take("/b", "y").Outcome, n.take("/a", "z").Outcome}); got != "[allowed allowed limited]" {
				t.Errorf("%v: got %s", flags, got)
			}
		}
		for _, pattern := range []string{"mete:*", "other:*"} {
			// The heartbeat's keys last only seconds.
			keys := slices.DeleteFunc(server.Client().Keys(t.Context(), pattern).Val(), func(key string) bool {
				return server.Client().TTL(t.Context(), key).Val() < time.Minute
			})
			if len(keys) != 1 {
				t.Errorf("%s: got the keys %q", pattern, keys)
			}
		}
	})

	t.Run("node rules keep to the memory budget", func(t *testing.T) {
		n := startNode(t, ownProcess(), "serve", withUser+"  - {name: node, key: [user], limit: 1/h, scope: node, on_failure: refuse}", "--store", server.URL, "--max-memory", "2KiB")
		users := 0
		for users < 200 && n.take("/", fmt.Sprint(users)).Outcome == "allowed" {
			users++
		}
		if log := n.stop(); users == 0 || users == 200 || !strings.Contains(log, "no room") {
			t.Errorf("%d users fitted, with the log %q", users, log)
		}
	})

	t.Run("without Redis a node admits its share", func(t *testing.T) {
		gone := redistest.Start(t)
		gone.Kill()
		n := startNode(t, ownProcess(), "serve", withUser+"  - {name: all, limit: 40/400d, lease: true}", "--store", gone.URL, "--nodes", "4")
		if got := flood([]running{n}, "/"); got["allowed"] != 10 || got["limited"] != 230 {
			t.Errorf("got %v", got)
		}
	})

	t.Run("a wrong password is reported and not shown", func(t *testing.T) {
		n := startNode(t, ownProcess(), "serve", withUser+"  - {name: all, limit: 1/h, on_failure: refuse}", "--store", "redis://ann:hunter2@"+server.Addr, "--store-timeout", "10s")
		if a, log := n.take("/", "x"), n.stop(); a.Outcome != "unavailable" || !strings.Contains(log, "WRONGPASS") || strings.Contains(log, "hunter2") {
			t.Errorf("got %+v, with the log %q", a, log)
		}
	})

	t.Run("a silent server holds a take for the timeout", func(t *testing.T) {
		n := startNode(t, ownProcess(), "serve", withUser+"  - {name: all, limit: 1/h, on_failure: refuse}", "--store", server.URL, "--store-timeout", "400ms")
		server.Pause()
		defer server.Resume()
		start := time.Now()
		if a := n.take("/", "x"); a.Outcome != "unavailable" || time.Since(start) < 350*time.Millisecond {
			t.Errorf("got %+v after %v", a, time.Since(start))
		}
	})
}

func TestNoMessageShowsAPassword(t *testing.T) {
	const url = "redis://ann:hunter2@localhost:port"
	t.Setenv("METE_STORE", url)
	t.Setenv("METE_UPSTREAM", url)
	t.Setenv("METE_RULES", tempFile(t, "rules.yaml", "rules: [{name: all, limit: 1/h}]"))
	for _, args := range [][]string{
		{"serve"},
		{"serve", "--help"},
		{"serve", url},
		{"serve", "--store-timeout", url},
		{"serve", "--listen", url},
		{"serve", "--store", "ann:hunter2@localhost"},
		{"serve", "--store", "redis://ann:hunter2%zz@localhost"},
		{"serve", "redis://localhost?password=hunter2"},
		{"serve", "--rules", url},
		{"serve", "--state-file", url},
		{"serve", "--rules", "store"},
		{"proxy"},
		{"check", url},
		{"replay", url},
		{"suggest", "--key", url},
		{"suggest", "--field", url + "=x"},
		{"rules", "pull"},
	} {
		if _, stdout, stderr := runMete(t, "", args...); stdout+stderr == "" || strings.Contains(stdout+stderr, "hunter2") {
			t.Errorf("%v: got %q %q", args, stdout, stderr)
		}
	}
}
