package httpapi

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/wire"
)

const progressInterval = 250 * time.Millisecond

// change alters a namespace. Its reply is sent as JSON, or as 204 if it is nil or only an http.Header.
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

// operate is finish for an unhurried route, with progress for a client that asks.
// Others get none, since some clients and proxies take any status for the final one.
func operate(c *gin.Context, what string, work change) error {
	if c.GetHeader(wire.ProgressHeader) == "" || !c.Request.ProtoAtLeast(1, 1) || !liftWriteDeadline(c.Writer) {
		return finish(c, what, work, nil)
	}
	var latest atomic.Pointer[wire.Progress]
	reporting := func(ctx context.Context) (any, error) {
		return work(aggregator.ReportProgress(ctx, func(done, total int64) { latest.Store(&wire.Progress{Done: done, Total: total}) }))
	}
	return finish(c, what, reporting, func() {
		if progress := latest.Load(); progress != nil {
			sendProgress(c.Writer, *progress)
		}
	})
}

// finish runs work to its end and has the host save the outcome, even if the request
// ends first: neither a time limit nor a client that hangs up may leave a change half made.
func finish(c *gin.Context, what string, work change, meanwhile func()) error {
	var reply any
	var workErr error
	ctx := context.WithoutCancel(c.Request.Context())
	err := awaitBusily(c.Request.Context(), meanwhile, func() {
		reply, workErr = work(ctx)
		if hosting := wire.HostingOf(ctx); hosting != nil && hosting.Changed != nil {
			workErr = hosting.Changed(ctx, what, workErr)
		}
	})
	switch {
	case err != nil:
		return fmt.Errorf("%w; %s", err, unfinished(what))
	case workErr != nil:
		return workErr
	}
	switch reply := reply.(type) {
	case nil:
		c.Status(http.StatusNoContent)
	case http.Header:
		maps.Copy(c.Writer.Header(), reply)
		c.Status(http.StatusNoContent)
	default:
		c.JSON(http.StatusOK, reply)
	}
	return nil
}

// sendProgress goes past Gin's writer, which would keep 102 as the reply's status.
func sendProgress(writer http.ResponseWriter, progress wire.Progress) {
	for {
		wrapper, wraps := writer.(interface{ Unwrap() http.ResponseWriter })
		if !wraps {
			break
		}
		writer = wrapper.Unwrap()
	}
	_ = http.NewResponseController(writer).SetWriteDeadline(time.Now().Add(writePatience)) // operate has seen that it works
	defer liftWriteDeadline(writer)
	writer.Header().Set(wire.ProgressHeader, progress.String())
	writer.WriteHeader(http.StatusProcessing)
	writer.Header().Del(wire.ProgressHeader)
}
