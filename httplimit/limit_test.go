package httplimit_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func TestASuppliedLimitReplacesTheRules(t *testing.T) {
	const text = "attributes: {quota: {from: caller}}\nrules: [{name: a, key: [path], limit: 1/h, from: {limit: quota}}]"
	engine := must(rules.New(must(rulefile.Parse("rules.yaml", []byte(text))).Set, must(mete.NewMemory())))
	limits := map[string]mete.Limit{"/pro": mete.TokenBucket(3, time.Hour), "/bad": mete.TokenBucket(-1, time.Hour)}
	option := httplimit.WithLimit("quota", func(r *http.Request) mete.Limit { return limits[r.URL.Path] })
	handler := must(httplimit.New(engine, option))(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for path, statuses := range map[string][]int{"/pro": {200, 200, 200, 429}, "/free": {200, 429}, "/bad": {500}} {
		for i, want := range statuses {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
			if w.Code != want {
				t.Errorf("%s, request %d: got %d, want %d", path, i+1, w.Code, want)
			}
		}
	}
	if _, err := httplimit.New(engine, httplimit.WithLimit("quota", nil)); !errors.Is(err, mete.ErrInvalid) {
		t.Errorf("with no function: got %v", err)
	}
	if _, err := httplimit.PerClient(limits["/pro"], option); !errors.Is(err, mete.ErrInvalid) {
		t.Errorf("with PerClient: got %v", err)
	}
}
