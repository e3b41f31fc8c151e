package httpapi

import (
	"context"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

// relay streams the frames that produce sends until it returns. If the first reports an error, that is the reply.
func (a handlers) relay(c *gin.Context, patience time.Duration, produce func(ctx context.Context, frames chan<- *frame)) error {
	ctx, cancel := a.shutdowns.bound(c.Request.Context())
	frames := make(chan *frame)
	var producer sync.WaitGroup
	producer.Go(func() {
		defer close(frames)
		produce(ctx, frames)
	})
	defer producer.Wait()
	defer cancel()

	first, err := awaitFirst(c, frames)
	if err != nil {
		return err
	}
	stream := openStream(ctx, c.Writer)
	defer stream.close()
	stream.patience = patience
	for next := first; next != nil && stream.send(next) == nil; {
		select {
		case next = <-frames:
		case <-time.After(api.KeepAliveInterval):
			next = keepAlive
		}
	}
	return nil
}

// awaitFirst is the part of a stream that has an ordinary request's time limit and errors.
func awaitFirst(c *gin.Context, frames <-chan *frame) (first *frame, err error) {
	err = inTime(checkRedis, func(c *gin.Context) error {
		select {
		case first = <-frames:
		case <-c.Request.Context().Done():
			return c.Request.Context().Err()
		}
		if first == nil {
			return api.Errorf(api.ShuttingDown, "the server is shutting down; connect again, or to another one")
		}
		return first.err
	})(c)
	return first, err
}
