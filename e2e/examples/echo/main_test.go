package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/labstack/echo/v5"
)

func TestRefusalStopsTheHandler(t *testing.T) { synctest.Test(t, refusalStopsTheHandler) }

func refusalStopsTheHandler(t *testing.T) {
	served := 0
	router, err := newRouter(func(c *echo.Context) error {
		served++
		return c.String(http.StatusOK, "hello")
	})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []struct {
		status, served int
		retryAfter     string
	}{{200, 1, ""}, {200, 2, ""}, {429, 2, "30"}} {
		w := httptest.NewRecorder()
		router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		if w.Code != want.status || served != want.served || w.Header().Get("Retry-After") != want.retryAfter || w.Header().Get("RateLimit") == "" {
			t.Errorf("request %d: status %d, %d served, headers %v; want %+v", i+1, w.Code, served, w.Header(), want)
		}
	}
}
