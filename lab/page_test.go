package lab

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const pageLoads = 5

// stopwatch tells how long after the start of a load the lists of rules and keys
// were painted. It loads the page again until that has happened so many times.
const stopwatch = `
const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
while (!document.querySelector("#rules summary") || !document.querySelector("#top li")) await painted();
await painted();
await fetch("/usable?ms=" + performance.now());
sessionStorage.loads = Number(sessionStorage.loads ?? 0) + 1;
if (sessionStorage.loads < %d) location.reload();
`

// A page is the dashboard in Chromium, behind a proxy that adds the stopwatch.
type page struct {
	usable chan float64
	close  func()

	mu    sync.Mutex
	asked map[string]int
}

func openPage(b *testing.B, admin string) *page {
	p := &page{usable: make(chan float64, pageLoads), asked: map[string]int{}}
	node := httputil.NewSingleHostReverseProxy(must(url.Parse(admin)))
	node.ModifyResponse = addStopwatch
	mux := http.NewServeMux()
	mux.HandleFunc("/stopwatch.js", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/javascript")
		fmt.Fprintf(w, stopwatch, pageLoads)
	})
	mux.HandleFunc("/usable", func(_ http.ResponseWriter, r *http.Request) {
		p.usable <- must(strconv.ParseFloat(r.FormValue("ms"), 64))
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		p.note(r.URL.Path)
		node.ServeHTTP(w, r)
	})
	proxy := httptest.NewServer(mux)
	b.Cleanup(proxy.Close)

	// It can find no host but this machine.
	browser := exec.Command("chromium", "--headless", "--window-size=1280,900",
		"--user-data-dir="+b.TempDir(), "--no-first-run", "--disable-background-networking", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", proxy.URL)
	if os.Geteuid() == 0 { // the sandbox does not run as root
		browser.Args = append(browser.Args, "--no-sandbox")
	}
	browser.Stderr = io.Discard // so that Wait waits for its children too
	if err := browser.Start(); err != nil {
		b.Fatal(err)
	}
	p.close = sync.OnceFunc(func() {
		_ = browser.Process.Signal(os.Interrupt)
		_ = browser.Wait()
	})
	b.Cleanup(p.close)
	return p
}

func addStopwatch(response *http.Response) error {
	if response.Request.URL.Path != "/" {
		return nil
	}
	const script = `<script type="module" src="/stopwatch.js"></script>`
	html, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(append(html, script...)))
	response.Header.Del("Content-Length")
	return err
}

// awaitUsable returns the milliseconds that the next load took.
func (p *page) awaitUsable(b *testing.B) float64 {
	select {
	case ms := <-p.usable:
		return ms
	case <-time.After(30 * time.Second):
		b.Fatalf("the page never showed its lists; it asked for %v", p.calls())
		return 0
	}
}

func (p *page) note(path string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isFile := strings.Contains(path, "."); !isFile {
		p.asked[path]++
	}
}

// calls counts the page's requests for data, by path.
func (p *page) calls() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.asked)
}
