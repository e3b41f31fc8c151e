package main

import (
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
)

const maxReviewBytes = 1 << 10

// app keeps in memory what a real app would keep in its database.
type app struct {
	agg          *aggregator.Aggregator
	courses      map[string]course
	sessions     sessions
	now          func() time.Time
	pingInterval time.Duration

	mu     sync.Mutex
	decks  map[string]deck  // by user ID
	curves map[string]curve // by user ID
}

func newApp(agg *aggregator.Aggregator, now func() time.Time) (*app, error) {
	courses, err := openCourses(agg)
	if err != nil {
		return nil, err
	}
	return &app{
		agg:          agg,
		courses:      courses,
		sessions:     sessions{byCookie: map[string]session{}},
		now:          now,
		pingInterval: pingInterval,
		decks:        map[string]deck{},
		curves:       map[string]curve{},
	}, nil
}

func (a *app) routes() http.Handler {
	router := gin.New()
	router.Use(gin.Recovery())
	userID := httpapi.FromContext(userIDKey)
	track := httpapi.Track(a.agg, userID)

	// Every request of a learner marks them active.
	study := router.Group("", requireToken, track)
	study.POST("/reviews", a.postReview)
	study.GET("/curve", a.getCurve)
	study.GET("/courses", a.getCatalogue)
	study.GET("/courses/:name", a.requireCourse, a.getCourse)
	study.POST("/session", a.sessions.signIn)

	// So does a ping from a client that is open but idle.
	router.POST("/heartbeat", requireToken, httpapi.Heartbeat(a.agg, userID))

	// The page shows who has a course open. A browser's sockets and streams carry a cookie, but no token.
	router.GET("/", servePage("index.html"))
	router.GET("/here.js", servePage("here.js"))
	browser := router.Group("", a.sessions.require, track)
	browser.GET("/session", func(c *gin.Context) { c.Status(http.StatusNoContent) })
	browser.DELETE("/session", a.sessions.signOut)
	browser.GET("/courses/:name/socket", a.requireCourse, a.holdSocket)
	browser.GET("/courses/:name/here", a.requireCourse, httpapi.Presence(a.agg, a.whoIsHere))

	// These routes can list and erase anybody, so they are for administrators alone.
	httpapi.Register(router.Group("/admin/activity", gin.BasicAuth(admins)), a.agg)
	return router
}

func (a *app) postReview(c *gin.Context) {
	var review struct {
		Card     string `json:"card" binding:"required"`
		Recalled bool   `json:"recalled"`
	}
	c.Request.Body = http.MaxBytesReader(c.Writer, c.Request.Body, maxReviewBytes)
	if err := c.ShouldBindJSON(&review); err != nil {
		c.JSON(http.StatusBadRequest, gin.H{"error": `send a review such as {"card":"hola","recalled":true}`})
		return
	}
	userID := c.GetString(userIDKey)

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.decks[userID] == nil {
		a.decks[userID] = deck{}
	}
	a.decks[userID].review(review.Card, review.Recalled, a.now())
	a.recomputeCurve(userID)
	c.Status(http.StatusNoContent)
}

func (a *app) getCurve(c *gin.Context) {
	a.mu.Lock()
	computed, ok := a.curves[c.GetString(userIDKey)]
	a.mu.Unlock()
	if !ok {
		c.JSON(http.StatusNotFound, gin.H{"error": "no curve yet: review a card"})
		return
	}
	c.JSON(http.StatusOK, computed)
}
