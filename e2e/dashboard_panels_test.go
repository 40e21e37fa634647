package e2e

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"os"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

const panelRules = `
lookups: {accounts: {by: api_key, file: %q}}
jwt: {jwks: %q, issuer: "https://id.example", audience: api}
llm: {prices: [{model: "small-*", input: 1, output: 2}]}
attributes:
  api_key: {from: caller}
  account: {lookup: accounts}
  user: {jwt: sub}
  tenant: {from: caller}
  team: {from: caller}
rules:
  - {name: spend, key: [tenant], limit: $100/month, cost: llm.dollars, record: true}
  - {name: pool, match: {path: /pool}, limit: 10/day, algorithm: token-bucket, fair: {by: [team]}}
  - {name: accounts, match: {path: /account}, key: [account], limit: 5/s}
  - {name: users, match: {path: /user}, key: [user], limit: 5/s}
`

func TestThePanelsShowQuotasSpendSharesAndLookups(t *testing.T) {
	public := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public().(ed25519.PublicKey)
	jwks := `{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "` + base64.RawURLEncoding.EncodeToString(public) + `"}]}`
	accounts := metetest.File(t, "accounts.csv", "api_key,account\nkey-one,acme\nkey-two,globex\n")
	t.Setenv("METE_ADMIN_TOKEN", password)
	node := metetest.Serve(t, fmt.Sprintf(panelRules, accounts, metetest.File(t, "keys.json", jwks)))
	take := func(attributes string, args ...any) {
		node.Post("/v1/take", `{"attributes": {`+fmt.Sprintf(attributes, args...)+`}}`)
	}
	for i := range 30 {
		take(`"tenant": "t%d", "llm.dollars": %d`, i, (i+1)*2_000_000)
	}
	take(`"tenant": %q, "llm.dollars": 95507434`, markup)
	take(`"path": "/account", "api_key": "key-one"`)

	p := openDashboard(t, node)
	p.says("quotas", "$95.50 of $100")
	p.says("quotas", markup)
	p.says("quotas", "Showing 25 of 31")
	p.says("spend", "$95.50")
	p.says("sources", "2\u00a0rows")
	p.says("sources", "1\u00a0key")

	p.says("tenants", "only while this page is open. None has asked since")
	for range 12 {
		take(`"path": "/pool", "team": "noisy"`)
	}
	take(`"path": "/pool", "team": "quiet"`)
	p.refresh()
	p.says("tenants", "8 of 9 admitted · 4 of its 12")

	p.Eval("document.querySelector('#quotas input').focus()")
	p.Type("=t0")
	p.Wait("document.querySelectorAll('#quotas li').length === 1")
	p.says("quotas", "$2 of $100")
	p.Eval("document.querySelector('#spend select').focus()")
	p.Type("by r")
	p.says("spend", "$1,025.50")

	if err := os.Remove(accounts); err != nil {
		t.Fatal(err)
	}
	p.says("banners", "The lookup accounts is failing")
	p.says("sources", "failing")
	p.Phone("dark")
	p.Wait("document.documentElement.scrollWidth <= 360")
	if faults := p.Faults(); len(faults) > 0 {
		t.Errorf("the page had faults: %q", faults)
	}
}
