package main

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/labstack/echo/v5"
	"github.com/labstack/echo/v5/middleware"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/rules"
)

func TestOnlyFailedLoginsCount(t *testing.T) {
	t.Run("alone", func(t *testing.T) { onlyFailedLoginsCount(t) })
	t.Run("with Echo's writer wrapped", func(t *testing.T) { onlyFailedLoginsCount(t, middleware.Gzip()) })
}

func onlyFailedLoginsCount(t *testing.T, outer ...echo.MiddlewareFunc) {
	store, _ := mete.NewMemory()
	login := rules.Rule{Name: "login", Limit: mete.SlidingLog(2, time.Hour), CountStatus: []int{401}}
	engine, err := rules.New(rules.Set{Rules: []rules.Rule{login}}, store)
	if err != nil {
		t.Fatal(err)
	}
	guard, err := httplimit.New(engine)
	if err != nil {
		t.Fatal(err)
	}
	router := echo.New()
	router.Use(outer...)
	router.Use(echo.WrapMiddleware(guard))
	router.GET("/401", func(*echo.Context) error { return echo.ErrUnauthorized }) // answered too late to be seen
	router.GET("/400", func(*echo.Context) error { return echo.ErrBadRequest }, answerErrors)
	router.GET("/200", func(c *echo.Context) error { return c.NoContent(http.StatusOK) })
	for i, step := range [][2]int{{200, 200}, {400, 400}, {401, 401}, {200, 200}, {401, 401}, {200, 429}} {
		w := httptest.NewRecorder()
		r := httptest.NewRequest(http.MethodGet, "/"+strconv.Itoa(step[0]), nil)
		r.Header.Set("Accept-Encoding", "gzip")
		router.ServeHTTP(w, r)
		if w.Code != step[1] {
			t.Errorf("request %d: status %d, want %d", i+1, w.Code, step[1])
		}
	}
}
