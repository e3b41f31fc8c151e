package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

// change alters a namespace. Its reply is sent as JSON, or as 204 if it is nil or a wire.Erased.
type change func(context.Context) (reply any, err error)

func unfinished(what string) string {
	return what + " is not finished; it goes on in the background, and is safe to repeat"
}

// withoutTimeLimit lifts the server's time limit from a route. Where middleware hides the connection, it is inTime.
func withoutTimeLimit(route func(*gin.Context) error) func(*gin.Context) error {
	return func(c *gin.Context) error {
		if !liftWriteDeadline(c.Writer) {
			return withTimeLimit(unfinished("the operation"), route)(c)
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

// progressInterval also keeps a proxy from giving up, since progress is sent even if it has not changed.
const progressInterval = 250 * time.Millisecond

func wantsProgress(c *gin.Context) bool {
	return c.NegotiateFormat(gin.MIMEJSON, api.StreamType) == api.StreamType
}

// streamProgress finishes work, and answers with its progress and its outcome as server-sent events.
// An error that comes before the first event is an ordinary reply.
func streamProgress(c *gin.Context, what string, work change) error {
	var latest atomic.Pointer[api.Progress]
	latest.Store(&api.Progress{})
	report := func(done, total int64) { latest.Store(&api.Progress{Done: done, Total: total}) }
	reporting := func(ctx context.Context) (any, error) { return work(aggregator.ReportProgress(ctx, report)) }

	var events *stream
	send := func(f *frame) {
		if events == nil {
			events = openStream(c.Request.Context(), c.Writer)
		}
		_ = events.send(f) // the work goes on without a client
	}
	reply, err := finish(c, what, reporting, func() {
		// Once a reply has begun, nginx forwards no more of the request, and Go's server discards it.
		if !isUploading(c) {
			send(eventFrame(api.ProgressEvent, latest.Load()))
		}
	})
	switch {
	case err != nil && events == nil:
		return err
	case err != nil:
		_ = c.Error(err) // for the log, since the status says 200
		send(eventFrame(api.TroubleEvent, api.CountRefusal(err)))
	case reply == nil:
		send(eventFrame(api.EndEvent, struct{}{}))
	default:
		send(eventFrame(api.EndEvent, reply))
	}
	events.close()
	return nil
}

// await runs work to its end, but waits for it only as long as ctx lasts.
// Work must not use the request's gin.Context, which is reused after the reply.
func await(ctx context.Context, work func()) error { return awaitBusily(ctx, nil, work) }

// awaitBusily is await, and calls meanwhile, if any, at intervals.
func awaitBusily(ctx context.Context, meanwhile, work func()) error {
	done := make(chan any, 1)
	run := func() {
		// Here a panic would end the process, so it is handed to the request.
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
			close(done)
		}()
		work()
	}
	if hosting := api.HostingOf(ctx); hosting != nil {
		hosting.Background.Go(run)
	} else {
		go run()
	}
	var ticks <-chan time.Time
	if meanwhile != nil {
		ticks = time.Tick(progressInterval)
	}
	for {
		select {
		case cause, panicked := <-done:
			if panicked {
				panic(cause)
			}
			return nil
		case <-ticks:
			meanwhile()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
