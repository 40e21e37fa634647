// What the manual's fragments take for granted.
package manual

import (
	"context"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-redis/redis_rate/v10"
	"github.com/labstack/echo/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"

	"github.com/mete/mete"
	"github.com/mete/mete/grpclimit"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/metrics"
	"github.com/mete/mete/metrics/redismetrics"
	"github.com/mete/mete/pace"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

var (
	ctx    context.Context
	logger *slog.Logger
	file   *os.File
	conn   net.Conn
	query  func(context.Context) error
	used   int64
	rdb    *redis.Client

	limit  mete.Limit
	store  *redisstore.Store
	engine *rules.Engine

	mux              *http.ServeMux
	r                *http.Request
	resp             *http.Response
	guard            func(http.Handler) http.Handler
	userOf, tenantOf func(*http.Request) string

	router       *gin.Engine
	e            *echo.Echo
	answerErrors echo.MiddlewareFunc
)
