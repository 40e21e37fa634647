package llm

import (
	"encoding/json/v2"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

func TestMain(m *testing.M) { metetest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const (
	tenantKey = "tenant-dummy"
	patience  = 20 * time.Second
)

// prompt is estimated at 100 tokens.
var prompt = strings.Repeat("private ", 50)

const gatewayRules = `
llm:
  prices:
    - {model: "large-*", input: 3, cached_input: 0.3, cache_write: 3.75, output: 15}
lookups:
  accounts: {by: api_key, file: accounts.csv}
attributes:
  api_key: {header: [Authorization, X-Api-Key, X-Goog-Api-Key]}
  tenant: {lookup: accounts}
rules:
  - {name: input, key: [tenant], limit: 100000000/month, cost: llm.input_tokens, record: true}
  - {name: output, key: [tenant], limit: 100000000/month, cost: llm.output_tokens, record: true}
  - {name: spend, key: [tenant], limit: $500/month, cost: llm.dollars, record: true}
`

// A spend is what the three rules have recorded, or should have.
type spend struct{ input, output, millionths int64 }

func (s spend) plus(other spend) spend {
	return spend{s.input + other.input, s.output + other.output, s.millionths + other.millionths}
}

// A gateway is mete proxy in front of a provider.
type gateway struct {
	t    *testing.T
	node *metetest.Node
}

func startGateway(t *testing.T, p *provider, moreRules string, flags ...string) *gateway {
	rules := metetest.File(t, "rules.yaml", gatewayRules+moreRules)
	metetest.Write(t, filepath.Join(filepath.Dir(rules), "accounts.csv"), "api_key,tenant\n"+tenantKey+",acme\n")
	args := []string{
		"proxy", "--rules", rules, "--upstream", p.url, "--upstream-header", "Authorization: Bearer " + providerKey,
	}
	node := metetest.Start(t, append(args, flags...)...)
	t.Cleanup(func() {
		node.Stop()
		for _, secret := range []string{tenantKey, providerKey, "private"} {
			if strings.Contains(node.Log(), secret) {
				t.Errorf("the log has %q:\n%s", secret, node.Log())
			}
		}
	})
	return &gateway{t: t, node: node}
}

func (g *gateway) newCall(stream bool) *call {
	return &call{url: "http://" + g.node.Listen, key: tenantKey, model: "large-1", prompt: prompt, stream: stream}
}

func (g *gateway) used(rule string) (used int64) {
	admin := http.Client{Transport: direct, Timeout: patience}
	response, err := admin.Get("http://" + g.node.Admin + "/v1/usage?key=tenant=acme&rule=" + rule)
	if err != nil {
		g.t.Fatal(err)
	}
	defer response.Body.Close()
	var page struct {
		Rows []struct {
			Used int64 `json:"used"`
		} `json:"rows"`
	}
	err = json.UnmarshalRead(response.Body, &page)
	if err != nil || response.StatusCode != http.StatusOK {
		g.t.Fatalf("the usage of %s: %s, %v", rule, response.Status, err)
	}
	for _, row := range page.Rows {
		used += row.Used
	}
	return used
}

func (g *gateway) recorded() spend {
	return spend{input: g.used("input"), output: g.used("output"), millionths: g.used("spend")}
}

// expect waits, since a call may be settled after its client has the answer.
func (g *gateway) expect(want spend) {
	g.t.Helper()
	deadline := time.Now().Add(patience)
	for g.recorded() != want {
		if time.Now().After(deadline) {
			g.t.Fatalf("recorded %+v, want %+v\n%s", g.recorded(), want, g.node.Log())
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// A gate keeps a provider waiting until a test opens it.
type gate struct {
	t       *testing.T
	arrived chan struct{}
	opened  chan struct{}
}

func newGate(t *testing.T, calls int) *gate {
	return &gate{t: t, arrived: make(chan struct{}, calls), opened: make(chan struct{})}
}

func (g *gate) wait() {
	g.arrived <- struct{}{}
	select {
	case <-g.opened:
	case <-g.t.Context().Done():
	}
}

func (g *gate) open() { close(g.opened) }

func await[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}
