package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/e2e/internal/doctest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
)

func TestLLMBudgetsWithNoCode(t *testing.T) {
	blocks := doctest.Own(t, "docs/reference/llm.md")
	accounts, rules, start, call, export, grant := blocks[0], blocks[1], blocks[2], blocks[3], blocks[4], blocks[5]
	t.Chdir(metetest.Root(""))
	for name, b := range map[string]doctest.Block{"accounts.csv": accounts, "proxy.yaml": rules} {
		shipped := string(must(os.ReadFile("examples/llm-gateway/" + name)))
		if !strings.HasSuffix(shipped, b.Text) {
			t.Errorf("%s is not the example's %s", b, name)
		}
	}

	command, answer, _ := strings.Cut(strings.TrimPrefix(call.Text, "$ "), "\n")
	var served atomic.Int64
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		if r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != "Bearer provider-dummy" {
			t.Errorf("the provider got %s with %v", r.URL, r.Header)
		}
		w.Header().Set("Content-Type", "application/json")
		must(io.WriteString(w, answer))
	}))
	t.Cleanup(provider.Close)

	const realProvider = "https://api.openai.com"
	if !strings.Contains(start.Text, realProvider) {
		t.Fatalf("%s has an upstream that this test would not replace", start)
	}
	start.Text = strings.Replace(start.Text, realProvider, provider.URL, 1)
	proxy := meteCalls(t, start)[0]
	t.Setenv("OPENAI_API_KEY", "provider-dummy")
	setHeader, _, _ := strings.Cut(start.Text, "\n")
	shell := exec.CommandContext(t.Context(), "sh", "-ec", setHeader+`; printf %s "$METE_UPSTREAM_HEADER"`)
	t.Setenv("METE_UPSTREAM_HEADER", string(must(shell.Output())))
	node := metetest.Start(t, proxy...)
	t.Setenv("METE_ADMIN", node.Admin)

	run := func(b doctest.Block) string {
		result := metetest.Run(t, "", meteCalls(t, b)[0]...)
		return result.Stdout + result.Stderr
	}
	expectStatus := func(command, want string) {
		t.Helper()
		got := curl(t, command+" -i", node.Listen)
		if !strings.HasPrefix(got, "HTTP/1.1 "+want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	}

	expectOutput(t, call, curl(t, command, node.Listen))

	// The page is set in January 2027.
	now := time.Now().UTC()
	thisMonth := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.UTC)
	period := thisMonth.Format(time.RFC3339) + "," + thisMonth.AddDate(0, 1, 0).Format(time.RFC3339)
	export.Text = strings.Replace(export.Text, "2027-01-01T00:00:00Z,2027-02-01T00:00:00Z", period, 1)
	redistest.Await(t, "the call to be settled", func() bool { return strings.Contains(run(export), "$0.0138") })
	expectOutput(t, export, run(export))

	expectStatus(command, "429")
	expectStatus(strings.Replace(command, "k-09e6b4a2", "k-unknown", 1), "401")
	expectOutput(t, grant, run(grant))
	for _, key := range []string{"k-09e6b4a2", "k-4f9a1c07", "k-77b2e5d0"} {
		expectStatus(strings.Replace(command, "k-09e6b4a2", key, 1), "200")
	}
	if served.Load() != 4 {
		t.Errorf("the provider got %d calls, want the 4 that were admitted", served.Load())
	}
}
