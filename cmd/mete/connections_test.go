//go:build unix

package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mete/mete/internal/fleet/redistest"
)

// withFewFiles runs the binary under a limit of 256 open files.
func withFewFiles(t *testing.T, args []string, log io.Writer) (signal func(os.Signal), wait func() error) {
	process := exec.Command("sh", append([]string{"-c", `ulimit -n 256 && exec "$@"`, "sh", buildMete(t)}, args...)...)
	process.Stderr = log
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	return func(s os.Signal) { _ = process.Process.Signal(s) }, process.Wait
}

func TestAFloodOfConnectionsStopsNoClientPortOrSave(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer upstream.Close()
	envoy := "127.0.0.1:" + redistest.FreePort(t)
	for command, flag := range map[string]string{"serve": "--envoy-listen=" + envoy, "proxy": "--upstream=" + upstream.URL} {
		t.Run(command, func(t *testing.T) {
			state := filepath.Join(t.TempDir(), "state")
			n := startNode(t, withFewFiles, command, plenty, flag, "--state-file", state)
			before, _ := os.ReadFile(state)
			flooded := []string{n.api, n.admin}
			if command == "serve" {
				flooded = append(flooded, envoy)
			}
			flooder := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IP{127, 0, 0, 2}}}
			for _, address := range flooded {
				for range 300 {
					defer ok(flooder.Dial("tcp", address)).Close()
				}
			}
			take, probe := statusAnew(http.MethodPost, n.url("take")), statusAnew(http.MethodGet, "http://"+n.admin+"/healthz")
			if take != http.StatusOK || probe != http.StatusOK {
				t.Errorf("got %d, and %d from the admin port", take, probe)
			}
			redistest.Await(t, "a save", func() bool {
				after, _ := os.ReadFile(state)
				return len(after) > len(before)
			})
			if log := n.log.String(); strings.Contains(log, "too many open files") || !strings.Contains(log, "--max-connections") {
				t.Errorf("the log is\n%s", log)
			}
		})
	}
}

func TestTheProxyCountsHTTP2StreamsAsConnections(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(upstream.Close)
	cert, key, trust := selfSigned(t)
	both := tempFile(t, "both.pem", cert+key)
	n := startNode(t, inProcess, "proxy", plenty, "--upstream", upstream.URL,
		"--max-connections", "3", "--drain-timeout", "0s", "--tls-cert", both, "--tls-key", both)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: trust, ForceAttemptHTTP2: true}}
	for i, want := range []int{200, 200, 200, 503} {
		response, err := client.Get("https://" + n.api)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if response.StatusCode != want || response.ProtoMajor != 2 {
			t.Errorf("stream %d: got %s %d, want %d", i, response.Proto, response.StatusCode, want)
		}
	}
}
