package sidecar

import (
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/api"
)

func newEngine(agg *aggregator.Aggregator, middleware []gin.HandlerFunc, log *zap.Logger) *gin.Engine {
	engine := gin.New()
	engine.HandleMethodNotAllowed = true
	engine.RedirectTrailingSlash = false // a redirect would be the one reply that is not JSON

	engine.Use(gin.CustomRecoveryWithWriter(nil, func(c *gin.Context, cause any) {
		log.Error("a request panicked", zap.String("route", c.FullPath()), zap.Any("cause", cause), zap.Stack("stack"))
		api.Refuse(c, api.Errorf(api.Internal, "the server failed on this request; its log has the cause"))
	}))
	engine.Use(middleware...)
	engine.NoRoute(func(c *gin.Context) {
		api.Refuse(c, api.Errorf(api.NotFound, "there is no route %.100q; try GET /v1/active or POST /v1/marks",
			c.Request.URL.Path))
	})
	engine.NoMethod(func(c *gin.Context) {
		api.Refuse(c, api.Errorf(api.MethodNotAllowed, "%.100q does not take %.20s; use %s",
			c.Request.URL.Path, c.Request.Method, c.Writer.Header().Get("Allow")))
	})
	httpapi.Register(engine, agg)
	httpapi.RegisterOperations(engine.Group("", logOperation(log)), agg)
	return engine
}

// withOneLeadingSlash serves what nginx sends where its location lacks the last slash and its proxy_pass has it.
// Gin's RemoveExtraSlash would also clean the slashes of an ID.
func withOneLeadingSlash(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "//") {
			http.StripPrefix("/", next).ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// logOperation leaves a record of what operators did, and the cause of a backup that broke off.
func logOperation(log *zap.Logger) gin.HandlerFunc {
	return func(c *gin.Context) {
		began := time.Now()
		c.Next()
		fields := []zap.Field{
			zap.String("route", c.Request.Method+" "+c.FullPath()),
			zap.String("query", c.Request.URL.RawQuery),
			zap.Duration("took", time.Since(began)),
		}
		if failure := c.Errors.Last(); failure != nil {
			log.Error("an operation broke off", append(fields, zap.Error(failure.Err))...)
			return
		}
		log.Info("answered an operation", append(fields, zap.Int("status", c.Writer.Status()))...)
	}
}
