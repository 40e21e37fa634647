package examples_test

import (
	"bufio"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete/internal/fleet/redistest"
)

func TestPrograms(t *testing.T) {
	bin := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", bin, "./...").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for store, redis := range map[string]string{"memory": "", "redis": redistest.Start(t).URL} {
		for name, job := range map[string]func(*testing.T, program){"saas": saas, "llm-gateway": gateway, "login": login} {
			t.Run(name+" on "+store, func(t *testing.T) { job(t, start(t, filepath.Join(bin, name), redis)) })
		}
	}
}

// program is a running example.
type program struct {
	t   *testing.T
	url string
}

func start(t *testing.T, binary, redis string) program {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), binary, "-listen", "127.0.0.1:0", "-redis", redis)
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return program{t, strings.TrimSpace(url)}
}

// open sends a request, and leaves the response's body to be read.
func (p program) open(method, path, key, form string) *http.Response {
	request, _ := http.NewRequestWithContext(p.t.Context(), method, p.url+path, strings.NewReader(form))
	request.Header.Set("X-API-Key", key)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		p.t.Error(err)
		return &http.Response{Body: http.NoBody}
	}
	return response
}

func (p program) call(method, path, key, form string) (int, http.Header) {
	response := p.open(method, path, key, form)
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode, response.Header
}

func (p program) want(status int, method, path, key, form string) http.Header {
	p.t.Helper()
	got, header := p.call(method, path, key, form)
	if got != status {
		p.t.Fatalf("%s %s %s: got %d, want %d; %v", path, key, form, got, status, header)
	}
	return header
}

func retryAfter(h http.Header) time.Duration {
	seconds, _ := strconv.Atoi(h.Get("Retry-After"))
	return time.Duration(seconds) * time.Second
}

func saas(t *testing.T, p program) {
	p.want(401, "GET", "/v1/reports", "made-up", "")
	for range 5 {
		p.want(200, "GET", "/v1/reports", "trial-key", "")
	}
	wait := retryAfter(p.want(429, "GET", "/v1/reports", "trial-key", ""))
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	if reset := time.Now().Add(wait).Round(time.Minute).In(paris); reset.Format("02 15:04") != "15 00:00" {
		t.Errorf("the quota resets at %v", reset)
	}
	for range 30 {
		p.want(200, "GET", "/v1/reports", "pro-key", "")
	}
}

func gateway(t *testing.T, p program) {
	p.want(401, "POST", "/v1/chat", "made-up", "prompt=a")
	// Each estimate is most of a minute's budget, so the second needs the first's refund.
	p.want(200, "POST", "/v1/chat", "acme-key", "prompt=a+b+c&max_tokens=9000")
	left := p.want(200, "POST", "/v1/chat", "acme-key", "prompt=a&max_tokens=9000").Values("RateLimit")
	if !strings.Contains(strings.Join(left, ","), `"tokens-per-month";r=4990997`) {
		t.Errorf("after 3 tokens, and with 9000 held: %q", left)
	}

	long := "max_tokens=4000&prompt=" + strings.Repeat("a+", 4000)
	first, second := p.open("POST", "/v1/chat", "acme-key", long), p.open("POST", "/v1/chat", "acme-key", long)
	defer second.Body.Close()
	p.want(429, "POST", "/v1/chat", "acme-key", "prompt=a&max_tokens=1")
	_ = first.Body.Close()
	redistest.Await(t, "a client that left to give back its slot", func() bool {
		status, _ := p.call("POST", "/v1/chat", "acme-key", "prompt=a&max_tokens=1")
		return status == 200
	})
	p.want(200, "POST", "/v1/chat", "acme-key", "prompt=a&max_tokens=5000")
}

func login(t *testing.T, p program) {
	const right = "account=demo&password=open+sesame"
	for range 8 {
		p.want(200, "POST", "/login", "", right)
	}
	var mu sync.Mutex
	var wg sync.WaitGroup
	statuses := map[int]int{}
	for range 20 {
		wg.Go(func() {
			status, _ := p.call("POST", "/login", "", "account=demo&password=guess")
			mu.Lock()
			defer mu.Unlock()
			statuses[status]++
		})
	}
	wg.Wait()
	if !maps.Equal(statuses, map[int]int{401: 5, 429: 15}) {
		t.Errorf("parallel guesses got %v", statuses)
	}
	if wait := retryAfter(p.want(429, "POST", "/login", "", right)); wait < 59*time.Minute || wait > time.Hour {
		t.Errorf("the ban lasts %v", wait)
	}
}
