package httpapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/alicebob/miniredis/v2"
	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
)

func Example() {
	server, _ := miniredis.Run()
	defer server.Close()
	// A client for rollcall alone: a tracing hook on a shared one would record user IDs.
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	agg, _ := aggregator.New(rdb)
	defer agg.Close(context.Background())

	router := gin.New()
	user := httpapi.FromContext(gin.AuthUserKey)
	app := router.Group("/", gin.BasicAuth(gin.Accounts{"ann": "secret", "bob": "secret"}))
	app.GET("/cards", httpapi.Track(agg, user), func(c *gin.Context) { c.Status(http.StatusOK) })
	app.POST("/heartbeat", httpapi.Heartbeat(agg, user))
	httpapi.Register(router.Group("/admin/activity", gin.BasicAuth(gin.Accounts{"admin": "secret"})), agg)

	send := func(name, method, path string) *httptest.ResponseRecorder {
		request, reply := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
		request.SetBasicAuth(name, "secret")
		router.ServeHTTP(reply, request)
		return reply
	}
	send("ann", http.MethodGet, "/cards")
	send("bob", http.MethodPost, "/heartbeat")
	send("eve", http.MethodGet, "/cards") // refused, and so not counted

	var online struct{ Count int }
	_ = json.NewDecoder(send("admin", http.MethodGet, "/admin/activity/v1/active/count").Body).Decode(&online)
	fmt.Println(online.Count, "online")
	// Output: 2 online
}
