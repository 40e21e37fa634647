// Echo serves an Echo router that admits two requests a minute from each client.
package main

import (
	"log"
	"net/http"
	"time"

	"github.com/labstack/echo/v5"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
)

func newRouter(hello echo.HandlerFunc) (*echo.Echo, error) {
	guard, err := httplimit.PerClient(mete.TokenBucket(2, time.Minute))
	if err != nil {
		return nil, err
	}
	router := echo.New()
	router.Use(echo.WrapMiddleware(guard), answerErrors)
	router.GET("/", hello)
	return router, nil
}

// answerErrors writes a handler's error while the limiter can still see its
// status, which rules with count_status need.
func answerErrors(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c *echo.Context) error {
		if err := next(c); err != nil {
			c.Echo().HTTPErrorHandler(c, err)
		}
		return nil
	}
}

func main() {
	router, err := newRouter(func(c *echo.Context) error { return c.String(http.StatusOK, "hello\n") })
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(router.Start("127.0.0.1:8080"))
}
