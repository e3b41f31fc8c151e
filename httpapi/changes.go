package httpapi

import (
	"context"
	"errors"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
)

// changes streams a live view. It takes no slot of the gate: the aggregator caps views and streams.
func (a handlers) changes(c *gin.Context) error {
	p, err := readParams(c.Request.URL.RawQuery, "event", "last")
	if err != nil {
		return err
	}
	q, err := a.queryOf(p)
	if err != nil {
		return err
	}
	if err := a.refuseBody(c.Request); err != nil {
		return err
	}
	live := q.event.Live(q.window)
	defer live.Stop()
	return a.relay(c, writePatience, func(ctx context.Context, frames chan<- *frame) { a.follow(ctx, live, frames) })
}

// follow returns when ctx or the view has ended.
func (a handlers) follow(ctx context.Context, live *aggregator.Live, frames chan<- *frame) {
	for change, err := range live.Changes(ctx) {
		var next *frame
		switch {
		case err == nil:
			next = a.framer.frame(change)
		case errors.Is(err, aggregator.ErrUnavailable), errors.Is(err, aggregator.ErrConflict):
			next = troubleFrame(err)
		default:
			next = lastFrame(err)
		}
		select {
		case frames <- next:
		case <-ctx.Done():
		}
	}
}
