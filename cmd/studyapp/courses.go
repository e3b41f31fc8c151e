package main

import (
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
)

var courseNames = []string{"spanish", "music"}

type course struct {
	visits *aggregator.Event
	online *aggregator.Live
}

func openCourses(agg *aggregator.Aggregator) (map[string]course, error) {
	courses := map[string]course{}
	for _, name := range courseNames {
		visits, err := agg.Event("course:" + name)
		if err != nil {
			return nil, err
		}
		courses[name] = course{visits, visits.Live(onlineWindow)}
	}
	return courses, nil
}

// getCourse shows who is online in this course, with no I/O. While Redis is
// down a view gives what it last knew, which will do for a green dot.
func (a *app) getCourse(c *gin.Context) {
	course, ok := a.courses[c.Param("name")]
	if !ok {
		c.JSON(http.StatusNotFound, gin.H{"error": "no such course", "courses": courseNames})
		return
	}
	_ = course.visits.MarkString(c.GetString(userIDKey))
	classmates := map[string]bool{}
	for _, userID := range learnerTokens {
		classmates[userID], _ = course.online.Has(userID)
	}
	count, err := course.online.Count()
	c.JSON(http.StatusOK, gin.H{"online": count.Users, "classmates": classmates, "stale": err != nil})
}

// getCatalogue counts every course in one call, which suits thousands of them.
func (a *app) getCatalogue(c *gin.Context) {
	counts, err := a.agg.CountEachCached(c.Request.Context(), onlineWindow, 2*time.Second, "course:*")
	if err != nil {
		c.JSON(http.StatusServiceUnavailable, gin.H{"error": "the catalogue cannot be counted now"})
		return
	}
	online := map[string]int{}
	for _, name := range courseNames {
		online[name] = counts.Users["course:"+name]
	}
	c.JSON(http.StatusOK, online)
}
