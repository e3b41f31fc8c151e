package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

// change alters a namespace. Its reply is sent as JSON, or as 204 if it is nil or a wire.Erased.
type change func(context.Context) (reply any, err error)

func unfinished(what string) string {
	return what + " is not finished; it goes on in the background, and is safe to repeat"
}

// unhurried lifts the server's time limit from a route. Where middleware hides the connection, it is inTime.
func unhurried(route func(*gin.Context) error) func(*gin.Context) error {
	return func(c *gin.Context) error {
		if !liftWriteDeadline(c.Writer) {
			return inTime(unfinished("the operation"), route)(c)
		}
		if limit, limited := timeLimitOf(c.Request.Context()); limited {
			defer func() { _ = http.NewResponseController(c.Writer).SetWriteDeadline(time.Now().Add(limit.reply)) }()
		}
		return route(c)
	}
}

// liftWriteDeadline reports whether writer leads to the connection.
func liftWriteDeadline(writer http.ResponseWriter) bool {
	return http.NewResponseController(writer).SetWriteDeadline(time.Time{}) == nil
}

// operate finishes work and answers with its outcome. A client that asks gets progress
// first, unless the connection is hidden or the route has a time limit.
func operate(c *gin.Context, what string, work change) error {
	if wantsProgress(c) && liftWriteDeadline(c.Writer) {
		return streamProgress(c, what, work)
	}
	reply, err := finish(c, what, work, nil)
	if err != nil {
		return err
	}
	switch reply := reply.(type) {
	case nil:
		c.Status(http.StatusNoContent)
	case api.Erased:
		c.Header(api.ErasedHeader, strconv.Itoa(reply.Erased))
		c.Status(http.StatusNoContent)
	default:
		c.JSON(http.StatusOK, reply)
	}
	return nil
}

// finish runs work to its end and has the host save the outcome, even if the request
// ends first: neither a time limit nor a client that hangs up may leave a change half made.
func finish(c *gin.Context, what string, work change, meanwhile func()) (any, error) {
	var reply any
	var workErr error
	ctx := context.WithoutCancel(c.Request.Context())
	err := awaitBusily(c.Request.Context(), meanwhile, func() {
		reply, workErr = work(ctx)
		if hosting := api.HostingOf(ctx); hosting != nil && hosting.Changed != nil {
			workErr = hosting.Changed(ctx, what, workErr)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, unfinished(what))
	}
	return reply, workErr
}
