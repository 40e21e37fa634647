// Gin serves a Gin router that admits two requests a minute from each client.
package main

import (
	"log"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
)

func newRouter(hello gin.HandlerFunc) (*gin.Engine, error) {
	guard, err := httplimit.PerClient(mete.TokenBucket(2, time.Minute))
	if err != nil {
		return nil, err
	}
	router := gin.New()
	router.Use(func(c *gin.Context) {
		if !httplimit.Run(guard, c.Writer, c.Request, func(r *http.Request) { c.Request = r; c.Next() }) {
			c.Abort()
		}
	})
	router.GET("/", hello)
	return router, nil
}

func main() {
	router, err := newRouter(func(c *gin.Context) { c.String(http.StatusOK, "hello\n") })
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(router.Run("127.0.0.1:8080"))
}
