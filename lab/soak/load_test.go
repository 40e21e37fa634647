//go:build soak

package soak

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	patience = 10 * time.Second
	hold     = 2 * time.Second        // a ticket's life
	job      = 400 * time.Millisecond // from a take to its settlement
)

// The pool is small so that it is soon full, and then adds no goroutine to a node.
var client = &http.Client{Timeout: patience, Transport: &http.Transport{MaxConnsPerHost: 16, MaxIdleConnsPerHost: 16}}

// An answer was decided at some time from sent to received.
type answer struct {
	node           int
	sent, received time.Time
	released       time.Time // its ticket was held until then, at least
	err            error

	Outcome  string `json:"outcome"`
	Degraded bool   `json:"degraded"`
	Ticket   string `json:"ticket"`
}

type door func(n node, path, ip string) (answer, error)

var (
	allDoors  = []door{take, askEnvoy, askForwardAuth}
	apiOnly   = []door{take} // the one that tells of tickets and degraded answers
	proxyOnly = []door{askProxy}
)

// Each stream asks for more than its rule admits.
var streams = []struct {
	path      string
	perSecond int
	doors     []door
	proxied   bool
}{
	{"/bucket", 40, allDoors, false},
	{"/log", 20, allDoors, false},
	{"/leased-bucket", 90, allDoors, false},
	{"/leased-window", 90, allDoors, false},
	{"/share-bucket", 30, apiOnly, false},
	{"/share-window", 30, apiOnly, false},
	{"/node", 24, allDoors, false},
	{"/slots", 20, apiOnly, false},
	{"/ban", 10, apiOnly, false},
	{"/churn", 120, allDoors, false},
	{"/login", 26, apiOnly, false},
	{"/proxy-bucket", 40, proxyOnly, true},
	{"/proxy-slots", 20, proxyOnly, true},
	{"/flood", 400, proxyOnly, true},
	{"/known", 1, proxyOnly, true}, // uses up its limit once the memory is full
	{"/neighbour", 20, proxyOnly, true},
}

// offer sends every stream at its rate, over the nodes and its doors in turn,
// and returns the answers by path.
func offer(ctx context.Context, f *fleet) map[string][]answer {
	var (
		work    sync.WaitGroup
		mu      sync.Mutex
		answers = map[string][]answer{}
		clients atomic.Uint32
	)
	call := func(n node, path string, through door, i int) {
		c := clients.Add(1)
		ip := netip.AddrFrom4([4]byte{10 + byte(c>>24), byte(c >> 16), byte(c >> 8), byte(c)})
		sent := time.Now()
		a, err := through(n, path, ip.String())
		a.node, a.sent, a.received, a.released, a.err = i%nodes, sent, time.Now(), sent.Add(hold), err
		if a.Ticket != "" && i%10 != 0 { // the rest expire
			time.Sleep(job)
			if now := time.Now(); now.Before(a.released) {
				a.released = now
			}
			a.err = settle(f.nodes[i/nodes%nodes], a.Ticket, []int{200, 401}[i%2])
		}
		mu.Lock()
		defer mu.Unlock()
		answers[path] = append(answers[path], a)
	}
	for _, s := range streams {
		work.Go(func() {
			every(ctx, time.Second/time.Duration(s.perSecond), func(i int) {
				n := f.nodes[i%nodes]
				if s.proxied {
					n = f.proxy
				}
				work.Go(func() { call(n, s.path, s.doors[i/nodes%len(s.doors)], i) })
			})
		})
	}
	work.Wait()
	return answers
}

type object = map[string]any

func post(url string, body object) (*http.Response, error) {
	return client.Post(url, "application/json", bytes.NewReader(must(json.Marshal(body))))
}

func take(n node, path, ip string) (a answer, err error) {
	body := object{"attributes": object{"path": path, "ip": ip}}
	if path == "/slots" || path == "/login" {
		body["hold_ms"] = hold.Milliseconds()
	}
	response, err := post(n.api+"/v1/take", body)
	if err != nil {
		return a, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && (json.Unmarshal(text, &a) != nil || a.Outcome == "") {
		err = fmt.Errorf("take: %s: %s", response.Status, text)
	}
	return a, err
}

func settle(n node, ticket string, status int) error {
	response, err := post(n.api+"/v1/settle", object{"ticket": ticket, "status": status})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch response.StatusCode {
	case http.StatusOK, http.StatusNotFound, http.StatusServiceUnavailable: // Redis may be away, or have lost it
		return err
	}
	return fmt.Errorf("settle: %s: %s", response.Status, text)
}

func askEnvoy(n node, path, ip string) (answer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	entries := []*common.RateLimitDescriptor_Entry{{Key: "remote_address", Value: ip}, {Key: "path", Value: path}}
	response, err := n.envoy.ShouldRateLimit(ctx, &rls.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{{Entries: entries}}})
	switch {
	case status.Code(err) == codes.Unavailable:
		return answer{Outcome: "unavailable"}, nil
	case response.GetOverallCode() == rls.RateLimitResponse_OK:
		return answer{Outcome: "allowed"}, nil
	}
	return answer{Outcome: "limited"}, err
}

func askForwardAuth(n node, path, ip string) (answer, error) {
	request := must(http.NewRequest(http.MethodGet, n.api+"/v1/auth", nil))
	request.Header = http.Header{
		"X-Forwarded-Method": {"GET"}, "X-Forwarded-Host": {"example.com"}, "X-Forwarded-Uri": {path}, "X-Forwarded-For": {ip},
	}
	return askHTTP(request)
}

func askHTTP(request *http.Request) (answer, error) {
	response, err := client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch response.StatusCode {
	case http.StatusOK, http.StatusNoContent:
		return answer{Outcome: "allowed"}, err
	case http.StatusTooManyRequests:
		return answer{Outcome: "limited"}, err
	case http.StatusServiceUnavailable:
		return answer{Outcome: "unavailable"}, err
	}
	return answer{}, fmt.Errorf("%s: %s: %s", request.URL.Path, response.Status, text)
}
