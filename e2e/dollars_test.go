package e2e

import (
	"encoding/json/v2"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/rules"
)

const dollarRules = `
attributes: {tenant: {from: caller}}
llm:
  prices:
    - {model: "small-*", input: 0.25, cached_input: 0.025, output: 2}
    - {model: "large-*", input: 3, cache_write: 3.75, output: 1500}
rules:
  - {name: spend, key: [tenant], limit: $1200.50/month, cost: llm.dollars, record: true, notify: [80%]}
`

const spend1000 = `{"attributes": {"tenant": "acme", "llm.dollars": 1000000123}}`

func wantAll(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in\n%s", want, got)
		}
	}
}

// printed returns the output of a command that must succeed.
func printed(t *testing.T, args ...string) string {
	t.Helper()
	result := metetest.Run(t, "", args...)
	if result.Code != 0 {
		t.Fatalf("mete %q: %+v", args, result)
	}
	return result.Stdout
}

func TestPeopleReadDollarsAndProgramsMillionths(t *testing.T) {
	bodies := make(chan []byte, 4)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		bodies <- must(io.ReadAll(r.Body))
	}))
	defer receiver.Close()
	t.Setenv("METE_WEBHOOK_SECRET", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	node := metetest.Serve(t, dollarRules, "--webhook", receiver.URL)
	t.Setenv("METE_ADMIN", node.Admin)

	taken := node.Post("/v1/take", spend1000)
	wantAll(t, taken.Body, `"limit":1200500000,"remaining":200499877`)
	wantAll(t, taken.Header.Get("RateLimit-Policy"), `"spend";q=1200500000;mete-unit="microdollars"`)
	wantAll(t, taken.Header.Get("RateLimit"), `"spend";r=200499877;t=`)

	select {
	case body := <-bodies:
		var event rules.Event
		err := json.Unmarshal(body, &event)
		if err != nil || event.Threshold != 80 || event.Used != 1000000123 || event.Limit != 1200500000 {
			t.Errorf("got the event %s: %v", body, err)
		}
	case <-time.After(30 * time.Second):
		t.Fatalf("no event came:\n%s", node.Log())
	}

	wantAll(t, printed(t, "grant", "spend", "tenant=acme", "--units", "$5", "--id", "order-1"),
		"Granted $5, with the id order-1.", "has $5 granted, and $205.499877 remaining.")
	bare := metetest.Run(t, "", "grant", "spend", "tenant=acme", "--units", "5")
	if bare.Code == 0 || !strings.Contains(bare.Stderr, "$") {
		t.Errorf("a grant without its $: %+v", bare)
	}
	wantAll(t, node.Post("/v1/take", spend1000).Header.Get("RateLimit-Policy"), `q=1205500000;mete-unit="microdollars"`)

	wantAll(t, printed(t, "usage", "spend"), "Z,$1000.000123,$5\n")
	wantAll(t, printed(t, "usage", "spend", "--format", "json"), `"used":1000000123,"granted":5000000}`)
	wantAll(t, node.Post("/v1/usage", `{"attributes": {"tenant": "acme"}}`).Body, `"used":1000000123,"granted":5000000`)
}

func TestCheckSpeaksOfDollars(t *testing.T) {
	more := `  - {name: pace, limit: $1/min, burst: $0.50, cost: llm.dollars}
  - {name: tokens, limit: 200000/min, cost: llm.tokens}`
	wantAll(t, printed(t, "check", metetest.File(t, "rules.yaml", dollarRules+more), "--nodes", "2"),
		"a call's tokens at its model's price",
		"sustained   $1,200.50 per calendar month",
		"at worst    $2,401 at once",
		"share       $600.25 for each node",
		"fleet       $0.50 at once, and $1.499999 in any minute",
		"sustained   200,000 per minute",
		"small-*     input $0.25, cached input $0.025, output $2\n",
		"large-*     input $3, cache writes $3.75, output $1,500\n")
}

func TestReplayShowsDollarsAndKnowsThatAccessLogsHaveNone(t *testing.T) {
	file := metetest.File(t, "rules.yaml", "rules: [{name: spend, key: [ip], limit: $1200.50/month, cost: llm.dollars}]")
	take := `{"time": "2027-01-05T10:00:00Z", "attributes": {"ip": "192.0.2.1", "llm.dollars": 700000000}}` + "\n"
	page := filepath.Join(t.TempDir(), "report.html")
	wantAll(t, printed(t, "replay", "--rules", file, "--report", page, metetest.File(t, "takes.log", take+take)),
		"1 allowed, 1 refused")
	wantAll(t, string(must(os.ReadFile(page))), "$1,200.50 per month", "limit $1,200.50", "more than $1,200.50")

	line := `192.0.2.1 - - [05/Jan/2027:10:00:00 +0000] "POST /v1/messages HTTP/1.1" 200 5` + "\n"
	wantAll(t, printed(t, "replay", "--rules", file, metetest.File(t, "access.log", line)),
		"not evaluated", "the attribute llm.dollars")
}

func TestTheDashboardShowsDollars(t *testing.T) {
	t.Setenv("METE_ADMIN_TOKEN", password)
	node := metetest.Serve(t, dollarRules)
	node.Post("/v1/take", spend1000)
	p := openDashboard(t, node)
	p.says("rules", "$1,200.50 per month for each tenant")
	p.Eval("document.querySelector('[name=tenant]').value = 'acme'")
	p.tabTo(t, "[name='llm.dollars']")
	p.Type("$300\r")
	p.says("verdict", "$1,200.50 per month. It costs $300, with $200.499877 left")
}
