package main

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/rules"
)

func TestOnlyFailedLoginsCount(t *testing.T) {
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
	router := gin.New()
	router.Use(func(c *gin.Context) {
		if !httplimit.Run(guard, c.Writer, c.Request, func(r *http.Request) { c.Request = r; c.Next() }) {
			c.Abort()
		}
	})
	router.GET("/:status", func(c *gin.Context) {
		status, _ := strconv.Atoi(c.Param("status"))
		c.Status(status)
	})
	for i, step := range [][2]int{{200, 200}, {400, 400}, {401, 401}, {200, 200}, {401, 401}, {200, 429}} {
		w := httptest.NewRecorder()
		router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/"+strconv.Itoa(step[0]), nil))
		if w.Code != step[1] {
			t.Errorf("request %d: status %d, want %d", i+1, w.Code, step[1])
		}
	}
}
