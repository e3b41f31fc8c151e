package webtest

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-contrib/cors"
	"github.com/gin-contrib/gzip"
	"github.com/gin-contrib/sessions"
	"github.com/gin-contrib/sessions/cookie"
	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// app is a Gin app that embeds the routes.
type app struct {
	// site is the app's, and direct has the same routes without its middleware.
	site, direct site
	agg          *aggregator.Aggregator
}

// appSetup is what stands between an app's clients and the routes.
type appSetup struct {
	// redis is a new server's client, and group is /admin/activity/, unless they are set.
	redis redis.UniversalClient
	group string

	middleware   []gin.HandlerFunc
	wrap         func(http.Handler) http.Handler
	writeTimeout time.Duration
	http2        bool
}

func checkedBy(check gin.HandlerFunc) appSetup { return appSetup{middleware: []gin.HandlerFunc{check}} }

func startApp(t *testing.T, setup appSetup) app {
	t.Helper()
	redistest.Slow(t)
	if setup.redis == nil {
		setup.redis = redistest.Real(t).Client()
	}
	agg := rig.Start(t, setup.redis, aggregator.WithFlushInterval(time.Second)).Aggregator
	serve := func(setup appSetup) site {
		engine := gin.New()
		engine.Use(setup.middleware...)
		group := engine.Group(cmp.Or(setup.group, "/admin/activity/"))
		httpapi.Register(group, agg)
		httpapi.RegisterOperations(group, agg)
		group.GET("presence", httpapi.Presence(agg, func(*gin.Context) (httpapi.Scope, error) {
			return httpapi.Scope{User: "ann", Event: "active", Everybody: true}, nil
		}))
		server := httptest.NewUnstartedServer(engine)
		if setup.wrap != nil {
			server.Config.Handler = setup.wrap(engine)
		}
		server.Config.WriteTimeout = setup.writeTimeout
		server.EnableHTTP2 = setup.http2
		if setup.http2 {
			server.StartTLS()
		} else {
			server.Start()
		}
		t.Cleanup(func() {
			server.CloseClientConnections()
			server.Close()
		})
		return site{t: t, url: server.URL + "/admin/activity/", client: server.Client()}
	}
	return app{site: serve(setup), direct: serve(appSetup{}), agg: agg}
}

// usualMiddleware is what many Gin apps put on their whole router.
func usualMiddleware(compression ...gzip.Option) []gin.HandlerFunc {
	return []gin.HandlerFunc{
		gzip.Gzip(gzip.DefaultCompression, compression...),
		cors.New(cors.Config{AllowOrigins: []string{"https://app.test"}, AllowMethods: []string{"GET", "POST"}, AllowCredentials: true}),
		sessions.Sessions("session", cookie.NewStore([]byte(rand.Text()))),
		checkCSRF,
	}
}

// checkCSRF refuses all but a GET unless it has the session's token.
func checkCSRF(c *gin.Context) {
	session := sessions.Default(c)
	if session.Get("csrf") == nil {
		session.Set("csrf", rand.Text())
		_ = session.Save()
	}
	if c.Request.Method != http.MethodGet && c.GetHeader("X-CSRF-Token") != session.Get("csrf") {
		c.AbortWithStatus(http.StatusForbidden)
	}
}
