package main

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
)

const maxReviewBytes = 1 << 10

var onlineWindow = aggregator.Last(5 * time.Minute)

// app keeps in memory what a real app would keep in its database.
type app struct {
	agg     *aggregator.Aggregator
	online  *aggregator.Live // like those of the courses, it ends when agg is closed
	courses map[string]course
	now     func() time.Time

	mu     sync.Mutex
	decks  map[string]deck  // by user ID
	curves map[string]curve // by user ID; only for learners who are online
}

func newApp(agg *aggregator.Aggregator, now func() time.Time) (*app, error) {
	courses, err := openCourses(agg)
	if err != nil {
		return nil, err
	}
	return &app{
		agg:     agg,
		online:  agg.Live(onlineWindow),
		courses: courses,
		now:     now,
		decks:   map[string]deck{},
		curves:  map[string]curve{},
	}, nil
}

func (a *app) routes() http.Handler {
	router := gin.New()
	router.Use(gin.Recovery())
	userID := httpapi.FromContext(userIDKey)

	// Every request of a learner marks them active.
	study := router.Group("", requireToken(learnerTokens), httpapi.Track(a.agg, userID))
	study.POST("/reviews", a.postReview)
	study.GET("/curve", a.getCurve)
	study.GET("/courses", a.getCatalogue)
	study.GET("/courses/:name", a.getCourse)

	// So does a ping from a client that is open but idle.
	router.POST("/heartbeat", requireToken(learnerTokens), httpapi.Heartbeat(a.agg, userID))

	// Basic auth, so that a browser can open the dashboard there.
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
		c.JSON(http.StatusNotFound, gin.H{
			"error": "no curve yet: review a card, or if you have just come back, ask again in a second",
		})
		return
	}
	c.JSON(http.StatusOK, computed)
}

// userIDKey is where the token check leaves the caller's ID, for the handlers
// and for rollcall.
const userIDKey = "userID"

// These stand in for an app's real authentication.
var (
	learnerTokens = map[string]string{"ada": "1", "grace": "2", "alan": "3"}
	admins        = gin.Accounts{"admin": "admin"}
)

func requireToken(userIDByToken map[string]string) gin.HandlerFunc {
	return func(c *gin.Context) {
		token, isBearer := strings.CutPrefix(c.GetHeader("Authorization"), "Bearer ")
		userID, known := userIDByToken[token]
		if !isBearer || !known {
			c.AbortWithStatusJSON(http.StatusUnauthorized, gin.H{
				"error": "send a valid token as Authorization: Bearer <token>",
			})
			return
		}
		c.Set(userIDKey, userID)
	}
}
