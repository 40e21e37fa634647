package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

type brokenStore struct{ mete.Store }

func (brokenStore) Take(context.Context, []mete.Charge, []mete.Decision) error {
	return errors.New("the store is down")
}

func TestTheCauseOfA503IsLoggedOnce(t *testing.T) {
	set := rules.Set{Rules: []rules.Rule{{Name: "all", Limit: mete.TokenBucket(1, time.Hour)}}}
	var log strings.Builder
	p := must(New(must(rules.New(set, brokenStore{})), Upstream{}, slog.New(slog.NewTextHandler(&log, nil))))
	for range 3 {
		w := httptest.NewRecorder()
		if p.serveHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)); w.Code != http.StatusServiceUnavailable {
			t.Errorf("got %d", w.Code)
		}
	}
	if strings.Count(log.String(), "the store is down") != 1 {
		t.Errorf("the log is %q", &log)
	}
}
