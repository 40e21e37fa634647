package proxy

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func TestWithLLMRulesTheKeyIsOnlyForKnownCalls(t *testing.T) {
	text := verifying(t) + "rules: [{name: tokens, key: [tenant], limit: 9/h, cost: llm.tokens, shadow: true}]"
	engine := must(rules.New(must(rulefile.Parse("rules.yaml", []byte(text))).Set, must(mete.NewMemory())))
	defer engine.Close()
	g := &rig{Proxy: &Proxy{engine: engine, upstream: Upstream{path: "/api", rawPath: "/api"}}}
	withKey(g)
	for request, want := range map[string]*denial{
		"POST /v1/chat/completions":                       nil,
		"POST /v1/messages/count_tokens":                  nil,
		"POST /v1beta/models/m-2.5:generateContent":       nil,
		"GET /v1/models":                                  nil,
		"GET /v1/models/m":                                nil,
		"POST /v1/files":                                  notMetered,
		"GET /v1/chat/completions":                        notMetered,
		"DELETE /v1/models/m":                             notMetered,
		"GET /v1/models/../files":                         notMetered,
		"GET /v1/models/..%2ffiles":                       notMetered,
		"GET /v1/models/%252e%252e%252ffiles":             notMetered,
		"GET /v1%2fmodels":                                notMetered,
		"GET /../v1/models":                               notMetered,
		"GET /v1/models/m?_method=delete":                 notMetered,
		"GET /v1/models/m X-HTTP-Method-Override:DELETE":  notMetered,
		"POST /v1/messages Content-Type:application/grpc": notMetered,
		"POST /v1/files Authorization:k2":                 unverified,
	} {
		parts := strings.Fields(request)
		r := httptest.NewRequest(parts[0], parts[1], nil)
		r.Header.Set("Authorization", "Bearer k1")
		for _, line := range parts[2:] {
			name, value, _ := strings.Cut(line, ":")
			r.Header.Set(name, value)
		}
		if got := g.gate(r); got != want {
			t.Errorf("%s: got %v, want %v", request, got, want)
		}
	}
	w := httptest.NewRecorder()
	g.deny(w, httptest.NewRequest(http.MethodPost, "/v1/messages", nil), unverified)
	if w.Code != 401 || !strings.Contains(w.Body.String(), "authentication_error") {
		t.Errorf("the answer is not in the API's terms: %d %s", w.Code, w.Body)
	}
}
