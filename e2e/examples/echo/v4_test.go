package main

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/rules"
)

func TestOnlyFailedLoginsCountInEchoV4(t *testing.T) {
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
	router.Use(echo.WrapMiddleware(guard))
	router.GET("/401", func(echo.Context) error { return echo.ErrUnauthorized }) // answered too late to be seen
	router.GET("/400", func(echo.Context) error { return echo.ErrBadRequest }, answerErrorsInV4)
	router.GET("/200", func(c echo.Context) error { return c.NoContent(http.StatusOK) })
	for i, step := range [][2]int{{200, 200}, {400, 400}, {401, 401}, {200, 200}, {401, 401}, {200, 429}} {
		w := httptest.NewRecorder()
		router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/"+strconv.Itoa(step[0]), nil))
		if w.Code != step[1] {
			t.Errorf("request %d: status %d, want %d", i+1, w.Code, step[1])
		}
	}
}

func answerErrorsInV4(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if err := next(c); err != nil {
			c.Error(err)
		}
		return nil
	}
}
