package recipes

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
)

func TestAGoService(t *testing.T) {
	r := newReader(t)
	r.addresses["6379"] = redistest.Start(t).Addr
	r.edits = append(r.edits, "WithTimeout(time.Second)", "WithTimeout(10*time.Second)") // for a busy machine
	r.follow("docs/go-service.md")
}

func TestTestingWithSynctest(t *testing.T) {
	newReader(t).follow("docs/testing.md")
}

func TestAnAPIWithPlans(t *testing.T) {
	r := newReader(t)
	_, appPort, _ := strings.Cut(r.address("3000"), ":")
	r.edits = append(r.edits, "listen(3000,", "listen("+appPort+",")
	r.follow("docs/api-plans.md")
}

func TestLLMBudgets(t *testing.T) {
	var served atomic.Int64
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		if r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != "Bearer provider-dummy" {
			t.Errorf("the provider got %s with %v", r.URL, r.Header)
		}
		w.Header().Set("Content-Type", "application/json")
		must(io.WriteString(w, `{"choices":[{"message":{"role":"assistant","content":"Hi"}}],`+
			`"usage":{"prompt_tokens":100,"completion_tokens":900}}`))
	}))
	t.Cleanup(provider.Close)

	r := newReader(t)
	r.edits = append(r.edits, "https://api.openai.com", provider.URL)
	r.env = append(r.env, "OPENAI_API_KEY=provider-dummy")
	r.follow("docs/llm-budgets.md")
	if served.Load() != 2 {
		t.Errorf("the provider got %d calls, want the 2 that were admitted", served.Load())
	}
	r.expectExample("llm-gateway", "accounts.csv", "proxy.yaml", "rules.yaml")
}

func TestALoginGuard(t *testing.T) {
	r := newReader(t)
	r.follow("docs/login-guard.md")
	r.expectExample("login", "rules.yaml")
}

func TestASharedDatabase(t *testing.T) {
	newReader(t).follow("docs/shared-database.md")
}

// expectExample holds the page's files to an example's, which may begin with a comment.
func (r *reader) expectExample(example string, names ...string) {
	for _, name := range names {
		shipped := must(os.ReadFile(metetest.Root("examples/" + example + "/" + name)))
		if !strings.HasSuffix(string(shipped), r.saved(name)) {
			r.t.Errorf("the page's %s is not the one in examples/%s", name, example)
		}
	}
}
