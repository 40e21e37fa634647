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

func TestUpstreamHeadersAreCheckedAndNeverShown(t *testing.T) {
	rules := tempFile(t, "open.yaml", "rules: [{name: all, limit: 1/h}]")
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{"--upstream-header", "X-Key: s3cret,b"}, 1, "open.yaml:1"},
		{[]string{"--upstream-header", "s3cret"}, 2, "header 1 is not like"},
		{[]string{"--upstream-header", "A: b", "--upstream-header", "Bearer s3cret: a"}, 2, "header 2 is not like"},
		{[]string{"--upstream-header", "X-Key: "}, 2, "has no value"},
		{[]string{"--upstream-header", ""}, 2, "is empty"},
		{[]string{"--upstream-header", "X-Key: s3cret\x01"}, 2, "control character"},
		{[]string{"--upstream-header", "host: s3cret"}, 2, "sets itself"},
		{[]string{"--upstream-header", "X-Key:", "s3cret"}, 2, "with the quotes"},
		{[]string{"--upstream-header", "-s3cret"}, 2, "--upstream-header"},
		{[]string{"--listen", "--upstream-header=X-Key: s3cret"}, 2, "--listen"},
	} {
		args := append([]string{"proxy", "--rules", rules, "--upstream", "http://localhost:3000"}, c.args...)
		code, _, said := runMete(t, "", args...)
		if code != c.code || !strings.Contains(said, c.says) || strings.Contains(said, "s3cret") {
			t.Errorf("%q: got %d %q", c.args, code, said)
		}
	}
}

func TestUpstreamHeadersFromTheEnvironmentGoOnlyWithVerifiedCallers(t *testing.T) {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != "s3cret,1" || r.Header.Get("X-Org") != "a" || r.URL.Path != "/api/page" {
			w.WriteHeader(http.StatusTeapot)
		}
	}))
	defer app.Close()
	t.Setenv("METE_UPSTREAM_HEADER", "X-Key: s3cret,1\nX-Org: a\n")
	rules := "lookups: {accounts: {by: pass, file: '" + tempFile(t, "accounts.csv", "pass,tenant\nk1,acme\n") + "'}}\n" +
		"attributes: {pass: {query: pass}, tenant: {lookup: accounts}}\nrules: [{name: each, key: [tenant], limit: 1/h}]"
	n := startNode(t, inProcess, "proxy", rules, "--shadow", "--upstream", app.URL+"/api")
	for query, want := range map[string]int{"?pass=k1": 200, "?pass=k2": 401, "": 401} {
		res, err := n.client.Get("http://" + n.api + "/page" + query)
		if err != nil {
			t.Fatal(err)
		}
		_ = res.Body.Close()
		if res.StatusCode != want {
			t.Errorf("%q: got %d, want %d", query, res.StatusCode, want)
		}
	}
}
