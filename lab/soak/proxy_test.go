//go:build soak

package soak

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

const (
	// The flood fills proxyMemory in about a minute.
	proxyMemory = 1 << 20
	proxySlots  = 4
)

// An upstream is the application behind the proxy.
type upstream struct {
	mu             sync.Mutex
	served         map[string]int // by path
	busy, mostBusy int            // with requests that hold a slot
}

func (u *upstream) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	u.mu.Lock()
	u.served[r.URL.Path]++
	u.mu.Unlock()
	if r.URL.Path == "/proxy-slots" {
		u.addBusy(1)
		time.Sleep(job)
		u.addBusy(-1)
	}
}

func (u *upstream) addBusy(n int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.busy += n
	u.mostBusy = max(u.mostBusy, u.busy)
}

func (f *fleet) startProxy(t *testing.T) {
	f.upstream.served = map[string]int{}
	server := httptest.NewServer(&f.upstream)
	t.Cleanup(server.Close)
	f.proxy = f.start(t, "proxy", proxyMemory, "proxy", "--rules", "proxy.yaml", "--upstream", server.URL)
}

// askProxy sends a new key each time, except to /known.
func askProxy(n node, path, key string) (answer, error) {
	if path == "/known" {
		key = "known"
	}
	request := must(http.NewRequest(http.MethodGet, n.api+path, nil))
	request.Header.Set("X-Key", key)
	return askHTTP(request)
}

// checkProxy sets what clients were told against what the upstream saw.
func (f *fleet) checkProxy(t *testing.T, answers map[string][]answer) {
	u := &f.upstream
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, s := range streams {
		if !s.proxied {
			continue
		}
		outcomes := map[string]int{}
		for _, a := range answers[s.path] {
			outcomes[a.Outcome]++
		}
		if outcomes["allowed"] != u.served[s.path] || outcomes["unavailable"] > 0 {
			t.Errorf("%s: the upstream served %d, and clients were told %v", s.path, u.served[s.path], outcomes)
		}
	}
	if u.mostBusy != proxySlots {
		t.Errorf("the upstream had at most %d requests at once, want %d", u.mostBusy, proxySlots)
	}
	m, err := f.proxy.metrics()
	if err != nil {
		t.Fatal(err)
	}
	if m["mete_degraded_requests_total"] == 0 {
		t.Error("the flood never filled the proxy's memory, so the run shows nothing about it")
	}
	if m["mete_memory_bytes"] > proxyMemory {
		t.Errorf("the proxy keeps %v bytes of usage, over its budget", m["mete_memory_bytes"])
	}
}
