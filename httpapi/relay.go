package httpapi

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

// streamKind is how a route's stream is sent.
type streamKind struct {
	// patience is for each write.
	patience time.Duration
	// isLive says that the stream has no end, and so is of no use unless each frame is sent at once.
	isLive bool
	// cutShort returns the frame that says why the stream ends early.
	cutShort func(error) *frame
}

var liveStream = streamKind{patience: writePatience, isLive: true, cutShort: lastFrame}

// relay streams the frames that produce sends until it returns. If the first reports an error, that is the reply.
func (h handlers) relay(c *gin.Context, kind streamKind, produce func(ctx context.Context, frames chan<- *frame)) error {
	if kind.isLive && !canFlush(c.Writer) {
		return errCannotFlush
	}
	timeIsUp := endOfTime(c)
	ctx, cancel := h.shutdowns.bound(c.Request.Context())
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
	if kind.isLive && isHeldBack(c.Writer) {
		if c.Writer.Written() { // the flush has sent the status
			_ = stream.send(troubleFrame(errCannotFlush))
			return nil
		}
		c.Writer.Header().Del("Content-Type")
		return errCannotFlush
	}
	stream.patience = kind.patience
	for next := first; next != nil && stream.send(next) == nil; {
		select {
		case next = <-frames:
		case <-time.After(api.KeepAliveInterval):
			next = keepAlive
		case <-timeIsUp:
			_ = stream.send(kind.cutShort(errTimeIsUp))
			return nil
		}
	}
	return nil
}

// awaitFirst is the part of a stream that has an ordinary request's time limit and errors.
func awaitFirst(c *gin.Context, frames <-chan *frame) (first *frame, err error) {
	err = withTimeLimit(checkRedis, func(c *gin.Context) error {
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

// shutdowns tells streams that their server is shutting down. Server.Shutdown
// waits for requests without cancelling them, so it would wait for a stream for ever.
type shutdowns struct {
	mu      sync.Mutex
	serving map[*http.Server]context.Context // each ends when its server's Shutdown begins
}

// bound returns a context that also ends when the request's server begins to shut down.
func (s *shutdowns) bound(request context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(request)
	server, _ := request.Value(http.ServerContextKey).(*http.Server)
	if server == nil {
		return ctx, cancel
	}
	unwatch := context.AfterFunc(s.of(server), cancel)
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// of returns the context that ends with a server. It registers once for each, since a registration cannot be undone.
func (s *shutdowns) of(server *http.Server) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving[server] == nil {
		serving, stop := context.WithCancel(context.Background())
		server.RegisterOnShutdown(stop)
		s.serving[server] = serving
	}
	return s.serving[server]
}
