package httpapi_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
)

var userID = httpapi.FromContext("userID")

func signIn(id any) gin.HandlerFunc {
	return func(c *gin.Context) { c.Set("userID", id) }
}

func servePage(c *gin.Context) {
	if len(c.Errors) > 0 {
		c.Status(http.StatusInternalServerError)
		return
	}
	c.String(http.StatusOK, "page")
}

type accountID struct{ text string }

func (a *accountID) String() string { return a.text }

func TestTrackFindsTheUserOnEitherSideOfAuthentication(t *testing.T) {
	s := newService(t)
	track := httpapi.Track(s.agg, userID)
	s.engine.GET("/before", signIn(1), track, func(c *gin.Context) {
		s.expectActive("", "1") // a long request counts from its start
		servePage(c)
	})
	s.engine.GET("/after", track, signIn(2), servePage)
	s.engine.GET("/panics", gin.RecoveryWithWriter(io.Discard), track, signIn(3), func(*gin.Context) { panic("bug") })

	s.expect(200, "GET /before", "")
	s.expect(200, "GET /after", "")
	s.expect(500, "GET /panics", "")
	s.expectActive("", "1", "2", "3")
}

func TestTrackMarksIDsAndServesEverybody(t *testing.T) {
	type customID uint16
	for name, c := range map[string]struct {
		id   any
		want []string
	}{
		"zero":          {0, []string{"0"}},
		"uint64":        {uint64(7), []string{"7"}},
		"named integer": {customID(8), []string{"8"}},
		"string":        {"9", []string{"9"}},
		"stringer":      {&accountID{"10"}, []string{"10"}},
		"huge":          {uint64(1 << 63), []string{"9223372036854775808"}},
		"nil":           {nil, nil},
		"empty":         {"", nil},
		"nil stringer":  {(*accountID)(nil), nil},
		"float64":       {float64(11), nil},
		"slice":         {[]int{12}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newService(t)
			s.engine.GET("/page", signIn(c.id), httpapi.Track(s.agg, userID), servePage)
			if r := s.expect(200, "GET /page", ""); r.text != "page" {
				t.Errorf("body = %q, want the handler's, once", r.text)
			}
			s.expectActive("", c.want...)
		})
	}
}

func TestFromFuncSkipsAnonymousRequests(t *testing.T) {
	s := newService(t)
	s.engine.Use(httpapi.Track(s.agg, httpapi.FromFunc(func(c *gin.Context) (int, bool) {
		id := c.MustGet("userID").(int)
		return id, id != 99
	})))
	s.engine.GET("/anonymous", servePage)
	s.engine.GET("/guest", signIn(99), servePage)
	s.engine.GET("/member", signIn(4), servePage)
	for _, route := range []string{"GET /anonymous", "GET /guest", "GET /member"} {
		s.expect(200, route, "")
	}
	s.expectActive("", "4")
}

func TestTrackPicksAnEventAfterTheHandler(t *testing.T) {
	s := newService(t)
	review, err := s.agg.Event("review")
	if err != nil {
		t.Fatal(err)
	}
	s.engine.Use(httpapi.Track(s.agg, userID, httpapi.WithEvent(func(c *gin.Context) *aggregator.Event {
		if c.Writer.Status() == http.StatusCreated {
			return review
		}
		return nil
	})))
	s.engine.POST("/review", signIn(1), func(c *gin.Context) { c.Status(http.StatusCreated) })
	s.engine.GET("/page", signIn(2), servePage)

	s.expect(201, "POST /review", "")
	s.expect(200, "GET /page", "")
	s.expectActive("event=review", "1")
	s.expectActive("")
}

func TestHeartbeatMarksOnlyTheAuthenticatedUser(t *testing.T) {
	s := newService(t)
	heartbeat := httpapi.Heartbeat(s.agg, userID)
	s.engine.POST("/member", signIn(int64(5)), heartbeat)
	s.engine.POST("/anonymous", heartbeat)

	s.expect(204, "POST /member", `{"ids":[6]}`)
	s.send("POST /anonymous", `{"ids":[7]}`).expectRefusal(t, 401, "unauthorized", "")
	s.expectActive("", "5")
}

func TestRefusedMarkFailsAHeartbeatButNoTrackedRequest(t *testing.T) {
	s := newService(t)
	s.engine.GET("/page", signIn(1), httpapi.Track(s.agg, userID), servePage)
	s.engine.POST("/heartbeat", signIn(1), httpapi.Heartbeat(s.agg, userID))
	if err := s.agg.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.expect(200, "GET /page", "")
	s.expect(503, "POST /heartbeat", "")
}

func TestTrackKeepsRefusedRequestsOutOfAnEvent(t *testing.T) {
	refuseAfterwards := func(c *gin.Context) {
		defer func() {
			if recover() != nil || c.IsAborted() || len(c.Errors) > 0 {
				c.Status(http.StatusForbidden)
			}
		}()
		c.Next()
	}
	answer := func(status int) gin.HandlerFunc { return func(c *gin.Context) { c.Status(status) } }
	for name, c := range map[string]struct {
		handler gin.HandlerFunc
		status  int
		marked  bool
	}{
		"200":                   {answer(200), 200, true},
		"400":                   {answer(400), 400, true},
		"500":                   {answer(500), 500, true},
		"401":                   {answer(401), 401, false},
		"403":                   {func(c *gin.Context) { c.AbortWithStatus(403) }, 403, false},
		"404":                   {func(c *gin.Context) { c.String(404, "no such tenant") }, 404, false},
		"no route":              {nil, 404, false},
		"an error for later":    {func(c *gin.Context) { _ = c.Error(io.EOF) }, 403, false},
		"aborted for later":     {func(c *gin.Context) { c.Abort() }, 403, false},
		"a panic":               {func(*gin.Context) { panic("forbidden") }, 403, false},
		"a panic in the stream": {func(c *gin.Context) { servePage(c); panic(http.ErrAbortHandler) }, 200, true},
		"an error beside a 200": {func(c *gin.Context) { servePage(c); _ = c.Error(io.EOF) }, 200, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newService(t)
			inTenant := httpapi.WithEvent(func(*gin.Context) *aggregator.Event {
				event, _ := s.agg.Event("tenant:5")
				return event
			})
			s.engine.Use(refuseAfterwards, signIn(7), httpapi.Track(s.agg, userID), httpapi.Track(s.agg, userID, inTenant))
			if c.handler != nil {
				s.engine.GET("/tenants/5", c.handler)
			}
			s.expect(c.status, "GET /tenants/5", "")
			s.expectActive("", "7")
			if got := s.expect(200, "GET /v1/counts?events=tenant:*", "").Counts; (len(got) > 0) != c.marked {
				t.Errorf("counts = %v, want a mark: %t", got, c.marked)
			}
		})
	}
}

func TestTrackSaysOnceThatItNeverFindsAUser(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	s := newService(t, aggregator.WithLogger(zap.New(core)))
	track := httpapi.Track(s.agg, userID)
	s.engine.GET("/member", signIn(1), track)
	s.engine.GET("/guest", track)
	s.engine.GET("/misspelled", httpapi.Track(s.agg, userID), func(c *gin.Context) { c.Set("user_id", "ann") })

	s.expect(200, "GET /member", "")
	for range 2500 {
		s.expect(200, "GET /guest", "")
		s.expect(200, "GET /misspelled", "")
	}
	lines := logs.All()
	if len(lines) != 1 || fmt.Sprint(lines[0].ContextMap()["context_keys"]) != "[user_id]" {
		t.Errorf("log = %v, want one line that names the key which is set", lines)
	}
}
