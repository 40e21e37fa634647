package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"
)

func statusOfGet(t *testing.T, url string, header http.Header) int {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestProxyLimitsAnApplication(t *testing.T) {
	app := httptest.NewServer(http.NotFoundHandler())
	defer app.Close()
	addr := startNode(t, inProcess, "proxy", "rules: [{name: each, key: [ip], limit: 1/h}]", "--upstream", app.URL).api
	for _, want := range []int{404, 429} {
		if got := statusOfGet(t, "http://"+addr, http.Header{"Sec-Fetch-Site": {"cross-site"}}); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

// The proxy must reach the socket through whatever the node wraps it in.
func TestProxySeesACloseBehindStrayBytes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows a close behind unread bytes")
	}
	ended := make(chan struct{})
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		close(ended)
	}))
	t.Cleanup(app.Close)
	addr := startNode(t, inProcess, "proxy", "rules: [{name: slot, algorithm: concurrency, limit: 1}]", "--upstream", app.URL).api
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	if line, err := bufio.NewReader(conn).ReadString('\n'); line != "HTTP/1.1 200 OK\r\n" {
		t.Errorf("got %q, %v", line, err)
	}
	_, _ = io.WriteString(conn, "\r\n")
	_ = conn.Close()
	select {
	case <-ended:
	case <-time.After(10 * time.Second):
		t.Error("the stream outlived its client")
	}
}

func TestProxyRefusesToStart(t *testing.T) {
	good := tempFile(t, "good.yaml", "rules: [{name: all, limit: 1/h}]")
	caller := tempFile(t, "caller.yaml", "attributes: {user: {from: caller}}\nrules: [{name: each, key: [user], limit: 1/h}]")
	for _, c := range []struct {
		rules, upstream string
		code            int
		says            string
	}{
		{good, "localhost:3000", 2, "http://127.0.0.1:3000"},
		{good, "http://me:s3cret@localhost", 2, "no user"},
		{caller, "http://localhost:3000", 1, "caller.yaml:2"},
	} {
		code, _, said := runMete(t, "", "proxy", "--rules", c.rules, "--upstream", c.upstream)
		if code != c.code || !strings.Contains(said, c.says) || strings.Contains(said, "s3cret") {
			t.Errorf("%+v: got %d %q", c, code, said)
		}
	}
}
