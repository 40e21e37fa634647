package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/mete/mete/internal/fleet/redistest"
)

const plenty = "rules: [{name: all, limit: 100/h}]"

// statusAnew makes a call on a new connection, and returns 0 if that fails.
func statusAnew(method, url string, header ...string) int {
	request := ok(http.NewRequest(method, url, strings.NewReader(`{"attributes":{}}`)))
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 30 * time.Second}
	response, err := client.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestDuringTheDrainDelayOnlyReadinessFails(t *testing.T) {
	envoy := "127.0.0.1:" + redistest.FreePort(t)
	n := startNode(t, ownProcess(), "serve", plenty, "--drain-delay", "1h", "--envoy-listen", envoy)
	defer n.end(syscall.SIGKILL)
	n.signal(syscall.SIGTERM)
	redistest.Await(t, "the stop", func() bool { return strings.Contains(n.log.String(), "msg=stopping") })
	time.Sleep(100 * time.Millisecond)
	ready, take := statusAnew(http.MethodGet, "http://"+n.admin+"/readyz"), statusAnew(http.MethodPost, n.url("take"))
	if ready != http.StatusServiceUnavailable || take != http.StatusOK {
		t.Errorf("got %d from /readyz, and %d from a take", ready, take)
	}
	conn := ok(grpc.NewClient(envoy, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	if health.GetStatus() != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
		t.Errorf("gRPC health: got %v, %v", health, err)
	}
}

func TestNegativeDrainTimesAreRefused(t *testing.T) {
	for _, flag := range []string{"--drain-delay=-1s", "--drain-timeout=-1s"} {
		if code, _, said := runMete(t, "", "serve", "--rules", "r.yaml", flag); code != 2 || !strings.Contains(said, "negative") {
			t.Errorf("%s: got %d %q", flag, code, said)
		}
	}
}

func TestAStreamHasTheDrainTimeoutToFinish(t *testing.T) {
	t.Parallel()
	for want, flags := range map[string][]string{"begun, ended": nil, "begun": {"--drain-timeout", "100ms"}} {
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, "begun")
			_ = http.NewResponseController(w).Flush()
			select {
			case <-time.After(9 * time.Second):
				_, _ = io.WriteString(w, ", ended")
			case <-r.Context().Done():
			}
		}))
		t.Cleanup(upstream.Close)
		n := startNode(t, inProcess, "proxy", plenty, append(flags, "--upstream", upstream.URL)...)
		response, err := n.client.Get("http://" + n.api)
		if err != nil {
			t.Fatal(err)
		}
		n.stop()
		got, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if string(got) != want {
			t.Errorf("%q: got %q, want %q", flags, got, want)
		}
	}
}
