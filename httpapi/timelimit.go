package httpapi

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/calendar"
)

// What to do about a request that ran out of time.
const (
	askForLess   = "ask for a shorter window or fewer users, or check Redis and the link to it"
	checkRedis   = "check Redis and the link to it, and try again"
	stillPending = "the marks are still pending; " + checkRedis
)

// timeLimit is how long a server lets a request take.
type timeLimit struct {
	work, reply time.Duration
	name        string
}

func timeLimitOf(ctx context.Context) (limit timeLimit, limited bool) {
	server, _ := ctx.Value(http.ServerContextKey).(*http.Server)
	if server == nil || server.WriteTimeout <= 0 {
		return limit, false
	}
	timeout := server.WriteTimeout
	if hosting := api.HostingOf(ctx); hosting != nil {
		return timeLimit{work: hosting.WorkLimit, reply: timeout, name: calendar.FormatDuration(hosting.WorkLimit)}, true
	}
	name := calendar.FormatDuration(timeout) + " (its WriteTimeout)"
	return timeLimit{work: lessMargin(timeout), reply: timeout, name: name}, true
}

// lessMargin shortens a time limit. Ending early leaves time to answer where the write deadline cannot be moved.
func lessMargin(limit time.Duration) time.Duration { return limit - min(limit/10, time.Second) }

// withTimeLimit ends a route that waits for Redis with an error reply, where the
// server's time limit would otherwise close the connection without one.
func withTimeLimit(cure string, route func(*gin.Context) error) func(*gin.Context) error {
	return func(c *gin.Context) error {
		request, writer := c.Request, c.Writer
		limit, limited := timeLimitOf(request.Context())
		if !limited {
			return route(c)
		}
		deadline := time.Now().Add(limit.work)
		ctx, cancel := context.WithDeadline(request.Context(), deadline)
		defer cancel()

		reply := &timedReply{ResponseWriter: writer, patience: limit.reply}
		reply.allow(limit.work + limit.reply) // now, since a deadline that has passed cannot be moved
		c.Request, c.Writer = request.WithContext(ctx), reply
		defer func() {
			reply.begin()                         // a refusal, or a reply without a body, is still to be written
			c.Request, c.Writer = request, writer // the app's middleware goes on with them
		}()

		err := route(c)
		// This goes by the clock, because a socket may notice the deadline before ctx does.
		isLate := !time.Now().Before(deadline)
		if isLate && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, aggregator.ErrUnavailable)) {
			return api.Errorf(api.RedisUnavailable, "the request ran into the server's time limit of %s; %s",
				limit.name, cure)
		}
		return err
	}
}

// timedReply gives the client the same time to read a reply, however long the work took.
type timedReply struct {
	gin.ResponseWriter
	patience time.Duration
	begun    bool
}

func (r *timedReply) Write(data []byte) (int, error) {
	r.begin()
	return r.ResponseWriter.Write(data)
}

func (r *timedReply) begin() {
	if !r.begun {
		r.begun = true
		r.allow(r.patience)
	}
}

func (r *timedReply) allow(d time.Duration) {
	// Middleware may hide the connection, which leaves the server's own deadline in force.
	_ = http.NewResponseController(r.ResponseWriter).SetWriteDeadline(time.Now().Add(d))
}
