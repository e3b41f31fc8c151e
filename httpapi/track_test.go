package httpapi_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"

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
