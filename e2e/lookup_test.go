package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/browsertest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

const customerRules = `
lookups: {accounts: {by: api_key, file: %q}}
attributes: {api_key: {header: X-Api-Key}, tenant: {lookup: accounts}, plan: {lookup: accounts}}
llm: {prices: [{model: "*", input: 1, output: 1}]}
rules:
  - {name: burst, key: [tenant], limit: 9/100d, ban: 1h, overrides: [{match: {plan: free}, limit: 2/100d}]}
  - {name: per-key, key: [api_key], limit: 2/100d}
  - {name: spend, key: [tenant], limit: $50/month, cost: llm.dollars, record: true}
  - {name: login, key: [ip], limit: 1/100d}
`

func TestLookingUpACustomerOnAPhone(t *testing.T) {
	const apiKey = "sk-never-shown"
	accounts := metetest.File(t, "accounts.csv", "api_key,tenant,plan\n"+apiKey+",<i>acme</i>,free\n")
	node := metetest.Serve(t, fmt.Sprintf(customerRules, accounts))
	for range 3 {
		node.Post("/v1/take", `{"attributes": {"api_key": "`+apiKey+`", "llm.dollars": 1250000}}`)
		node.Post("/v1/take", `{"attributes": {"ip": "2001:db8::7", "llm.dollars": 0}}`)
	}

	var answeredGrant atomic.Bool
	port := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: node.Admin})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.RequestURI, apiKey) {
			t.Errorf("the API key is in a URL: %s", r.RequestURI)
		}
		if r.URL.Path != "/v1/grant" || answeredGrant.Swap(true) {
			port.ServeHTTP(w, r)
			return
		}
		port.ServeHTTP(httptest.NewRecorder(), r) // the first grant is made, and its answer lost
		w.WriteHeader(http.StatusBadGateway)
	}))
	t.Cleanup(server.Close)
	p := &tab{Page: browsertest.Start(t)}
	p.Phone("light")
	p.Open(server.URL)
	p.Wait("document.querySelector('#key-lines option')")
	const topmost = "[...document.querySelectorAll('section:not([hidden])')].sort((a, b) => a.offsetTop - b.offsetTop)[0].id"
	if first := p.Eval(topmost); first != "key-panel" {
		t.Errorf("the first panel is %s", first)
	}

	p.Tap("#key-lines input")
	p.Type("api_key=" + apiKey + "\r")
	p.says("key-verdict", "Refused under 2 of 3\u00a0rules.")
	p.says("key-rules", "2 per 100 days · by an override · plan=free")
	p.says("key-rules", "tenant=<i>acme</i>")
	p.says("key-rules", "$2.50 used")
	p.Tap("#key-rules details:not([hidden]) summary")
	p.says("key-rules", "\t$2.50\t$0")
	if width := p.Eval("document.documentElement.scrollWidth"); width != "360" {
		t.Errorf("the page is %s px wide", width)
	}

	p.Tap("#key-rules .grant[aria-label$=spend]")
	p.Type("0.07\r")
	p.says("grant-problem", "may have been made")
	p.Tap("#grant-send")
	p.says("key-outcome", "Granted $0.07")
	p.says("key-rules", "$47.57 left · $0.07 granted")

	p.Tap("#key-reset-all")
	p.Tap("#confirm .primary")
	p.says("key-verdict", "None of its 3\u00a0rules refuses it.")
	p.says("key-rules", "$2.50 used")
	if shown := p.Eval("document.body.innerText") + node.Log(); strings.Contains(shown, apiKey) {
		t.Errorf("the API key is in the page or the log:\n%s", shown)
	}

	p.refresh()
	p.Wait("document.querySelectorAll('#top li').length === 1")
	p.Tap("#top .key")
	p.says("key-rules", "ip=2001:db8::/64")
	p.Tap("#key-rules .reset")
	p.Tap("#confirm .primary")
	p.says("key-outcome", "under login: cleared its usage.")
	for _, fault := range p.Faults() {
		if !strings.Contains(fault, "502") {
			t.Error(fault)
		}
	}
}
