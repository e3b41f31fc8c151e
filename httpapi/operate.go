package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

// unfinished is the message for an operation that has outlasted its request.
func unfinished(what string) string {
	return what + " is not finished; it goes on in the background, and is safe to repeat"
}

// withoutTimeLimit lifts the server's time limit from a route.
// Where middleware hides the connection, the limit cannot be lifted, and the route gets withTimeLimit.
func withoutTimeLimit(route func(*gin.Context) error) func(*gin.Context) error {
	return func(c *gin.Context) error {
		if !liftWriteDeadline(c.Writer) {
			return withTimeLimit(unfinished("the operation"), route)(c)
		}
		if limit, limited := timeLimitOf(c.Request.Context()); limited {
			defer func() {
				_ = http.NewResponseController(c.Writer).SetWriteDeadline(time.Now().Add(limit.reply))
			}()
		}
		return route(c)
	}
}

// operate runs work, which changes the namespace, and has reply send its result. A client that asks for
// progress gets a stream of events instead, unless the connection is hidden or the route has a time limit.
func operate[R any](c *gin.Context, what string, work func(context.Context) (R, error), reply func(*gin.Context, R)) error {
	if wantsProgress(c) && liftWriteDeadline(c.Writer) {
		return streamProgress(c, what, work)
	}
	result, err := finish(c, what, work, nil)
	if err != nil {
		return err
	}
	reply(c, result)
	return nil
}

func replyJSON[R any](c *gin.Context, result R) { c.JSON(http.StatusOK, result) }

// finish runs work to its end and has the sidecar save the change, even if the request
// ends first: neither a time limit nor a client that hangs up may leave a change half made.
func finish[R any](c *gin.Context, what string, work func(context.Context) (R, error), onTick func()) (R, error) {
	var result R
	var workErr error
	ctx := context.WithoutCancel(c.Request.Context())
	err := awaitWithTicks(c.Request.Context(), onTick, func() {
		result, workErr = work(ctx)
		if hosting := api.HostingOf(ctx); hosting != nil && hosting.Changed != nil {
			workErr = hosting.Changed(ctx, what, workErr)
		}
	})
	if err != nil {
		var none R // the work may still be writing result
		return none, fmt.Errorf("%w; %s", err, unfinished(what))
	}
	return result, workErr
}

// progressInterval is how often progress is sent. It is sent even if it has not changed, so that no proxy gives up.
const progressInterval = 250 * time.Millisecond

func wantsProgress(c *gin.Context) bool {
	return c.NegotiateFormat(gin.MIMEJSON, api.StreamType) == api.StreamType
}

// streamProgress finishes work, and answers with its progress and its outcome as server-sent events.
// An error that comes before the first event is an ordinary reply.
func streamProgress[R any](c *gin.Context, what string, work func(context.Context) (R, error)) error {
	var latest atomic.Pointer[api.Progress]
	latest.Store(&api.Progress{})
	report := func(done, total int64) { latest.Store(&api.Progress{Done: done, Total: total}) }
	reporting := func(ctx context.Context) (R, error) { return work(aggregator.ReportProgress(ctx, report)) }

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
	default:
		send(eventFrame(api.EndEvent, reply))
	}
	events.close()
	return nil
}

// await runs work to its end, but waits for it only as long as ctx lasts.
// Work must not use the request's gin.Context, which is reused after the reply.
func await(ctx context.Context, work func()) error { return awaitWithTicks(ctx, nil, work) }

// awaitWithTicks is await, and calls onTick, unless it is nil, once every progressInterval.
func awaitWithTicks(ctx context.Context, onTick, work func()) error {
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
	if onTick != nil {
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
			onTick()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
