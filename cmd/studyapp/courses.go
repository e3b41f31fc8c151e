package main

import (
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
)

var courseNames = []string{"spanish", "music"}

type course struct {
	event *aggregator.Event
	here  *aggregator.Live // it ends when the aggregator is closed
}

func eventOf(courseName string) string { return "course:" + courseName }

func openCourses(agg *aggregator.Aggregator) (map[string]course, error) {
	courses := map[string]course{}
	for _, name := range courseNames {
		event, err := agg.Event(eventOf(name))
		if err != nil {
			return nil, err
		}
		courses[name] = course{event, event.Live(aggregator.Connected())}
	}
	return courses, nil
}

// requireCourse keeps a client from making up events.
func (a *app) requireCourse(c *gin.Context) {
	if _, ok := a.courses[c.Param("name")]; !ok {
		c.AbortWithStatusJSON(http.StatusNotFound, gin.H{"error": "no such course", "courses": courseNames})
	}
}

func (a *app) courseOf(c *gin.Context) course { return a.courses[c.Param("name")] }

// getCourse shows who has this course open now, with no I/O. While Redis is
// down a view gives what it last knew, which will do for a green dot.
func (a *app) getCourse(c *gin.Context) {
	course := a.courseOf(c)
	_ = course.event.MarkString(c.GetString(userIDKey))
	classmates := map[string]bool{}
	for _, userID := range learnerTokens {
		classmates[userID], _ = course.here.Has(userID)
	}
	count, err := course.here.Count()
	c.JSON(http.StatusOK, gin.H{"here": count.Users, "classmates": classmates, "stale": err != nil})
}

// getCatalogue counts the recent learners of every course in one call, which suits thousands of courses.
func (a *app) getCatalogue(c *gin.Context) {
	counts, err := a.agg.CountEachCached(c.Request.Context(), aggregator.Last(5*time.Minute), 2*time.Second, eventOf("*"))
	if err != nil {
		c.JSON(http.StatusServiceUnavailable, gin.H{"error": "the catalogue cannot be counted now"})
		return
	}
	online := map[string]int{}
	for _, name := range courseNames {
		online[name] = counts.Users[eventOf(name)]
	}
	c.JSON(http.StatusOK, online)
}
