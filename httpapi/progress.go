package httpapi

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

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
