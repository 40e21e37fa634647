package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/internal/fleet/redistest"
)

// adminPortOf returns a handler that passes calls to a node's admin port.
func adminPortOf(node *metetest.Node) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: node.Admin})
	proxy.ModifyResponse = func(r *http.Response) error {
		r.Header.Del("Content-Length") // the transport's, and no part of the API
		return nil
	}
	return proxy
}

func TestOpenAPIDescribesEveryAnswerToExportsAndGrants(t *testing.T) {
	const ruleText = `attributes: {tenant: {from: caller}}
rules:
  - {name: monthly, key: [tenant], limit: 9/month, record: true}
  - {name: spend, key: [tenant], limit: $9/month, cost: llm.dollars, record: true}
  - {name: trial, key: [tenant], limit: 9/month, shadow: true}`
	c := witness{t, loadPort(t, true), map[any]bool{}}
	redis := redistest.Start(t)
	port := adminPortOf(metetest.Serve(t, ruleText, "--store", redis.URL, "--store-timeout", "5s"))
	guarded := adminPortOf(metetest.Serve(t, ruleText, "--admin-token", "long-enough-secret"))
	grant := func(rule string, tenant int) io.Reader {
		return strings.NewReader(fmt.Sprintf(`{"rule": %q, "attributes": {"tenant": %d}, "units": 5}`, rule, tenant))
	}

	for tenant := range 600 { // enough for a second page
		c.call(port, "/v1/grant", grant("monthly", tenant), 200)
	}
	c.call(port, "/v1/grant", grant("trial", 1), 200)
	c.call(port, "/v1/grant", strings.NewReader("{}"), 400)
	c.call(guarded, "/v1/grant", grant("monthly", 1), 401)
	c.call(port, "/v1/grant", grant("monthly", 1), 403, "Origin", "https://other.test")
	c.call(port, "/v1/grant", grant("other", 1), 404)
	c.call(port, "/v1/grant", strings.NewReader(strings.Repeat(" ", wire.MaxBody+1)), 413)

	c.call(port, "/v1/usage?rule=monthly&n=1", nil, 200)
	c.call(port, "/v1/usage?rule=monthly&key=tenant=1", nil, 200)
	c.call(port, "/v1/usage?rule=spend", nil, 200)
	c.call(port, "/v1/usage", nil, 400)
	c.call(guarded, "/v1/usage?rule=monthly", nil, 401)
	c.call(port, "/v1/usage?rule=monthly", nil, 403, "Origin", "https://other.test")
	c.call(port, "/v1/usage?rule=other", nil, 404)

	redis.Kill()
	c.call(port, "/v1/grant", grant("monthly", 1), 503)
	c.call(port, "/v1/usage?rule=monthly", nil, 503)
	c.wantEveryAnswerSeen()
}
