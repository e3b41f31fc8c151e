package httpapi

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/wire"
)

// changes streams a live view. It takes no slot of the gate: the aggregator caps views and streams.
func (a api) changes(c *gin.Context) error {
	p, err := readParams(c, "event", "last")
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
	ctx, cancel := a.shutdowns.bound(c.Request.Context())
	live, frames := q.event.Live(q.window), make(chan *frame)
	var follower sync.WaitGroup
	follower.Go(func() { a.follow(ctx, live, frames) })
	defer func() {
		cancel()
		follower.Wait()
		live.Stop()
	}()

	first, err := awaitSnapshot(c, frames)
	if err != nil {
		return err
	}
	stream := openStream(ctx, c.Writer)
	defer stream.close()
	for next := first; next != nil && stream.send(next) == nil; {
		select {
		case next = <-frames:
		case <-time.After(wire.KeepAliveInterval):
			next = keepAlive
		}
	}
	return nil
}

// follow closes frames when ctx or the view has ended.
func (a api) follow(ctx context.Context, live *aggregator.Live, frames chan<- *frame) {
	defer close(frames)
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

// awaitSnapshot is the part of a stream that has an ordinary request's time limit and errors.
func awaitSnapshot(c *gin.Context, frames <-chan *frame) (first *frame, err error) {
	err = inTime(checkRedis, func(c *gin.Context) error {
		select {
		case first = <-frames:
		case <-c.Request.Context().Done():
			return c.Request.Context().Err()
		}
		if first == nil {
			return wire.Errorf(wire.ShuttingDown, "the server is shutting down; connect again, or to another one")
		}
		return first.err
	})(c)
	return first, err
}
