package e2e

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/e2e/internal/browsertest"
	"github.com/mete/mete/cmd/mete/internal/door/access"
)

// callingPage calls the server that sent it, by its own name and by another.
const callingPage = `<!doctype html><body><script>
const own = location.hostname, other = "http://127.0.0.1:" + location.port;
const call = (url, method) => fetch(url + "?" + own, {method, mode: "no-cors"}).catch(() => {});
onload = async () => {
  await call("/api/own", "POST");
  await call("/admin/own", "GET");
  await call(other + "/api/other", "POST");
  await call(other + "/admin/other", "GET");
  if (own != "localhost") location = "http://localhost:" + location.port + "/page";
  else location = other + "/?link";
};
</script>`

func TestPagesInARealBrowserReachOnlyTheirOwnLocalOrigin(t *testing.T) {
	var mu sync.Mutex
	got, done := map[string]bool{}, make(chan struct{})
	finish := sync.OnceFunc(func() { close(done) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case r.URL.Path == "/page":
			_, _ = io.WriteString(w, callingPage)
		case strings.HasPrefix(r.URL.Path, "/api/"):
			got[r.RequestURI] = access.Token{}.AdmitProgram(w, r)
		case r.URL.RawQuery != "":
			got[r.RequestURI] = access.Token{}.AdmitOperator(w, r)
		}
		if r.RequestURI == "/?link" {
			finish()
		}
	}))
	defer server.Close()

	browsertest.Start(t, "rebound.test").Open(strings.Replace(server.URL, "127.0.0.1", "rebound.test", 1) + "/page")
	select {
	case <-done:
	case <-time.After(time.Minute):
		t.Error("the page never followed its last link")
	}
	want := map[string]bool{
		"/api/own?rebound.test": false, "/admin/own?rebound.test": false,
		"/api/other?rebound.test": false, "/admin/other?rebound.test": false,
		"/api/own?localhost": true, "/admin/own?localhost": true,
		"/api/other?localhost": false, "/admin/other?localhost": false,
		"/?link": true,
	}
	mu.Lock()
	defer mu.Unlock()
	if !maps.Equal(got, want) {
		t.Errorf("admitted %v\nwant     %v", got, want)
	}
}
