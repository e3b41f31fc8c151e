package httpapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/wire"
)

// Option adjusts [Track] or [Heartbeat].
type Option func(*tracker)

// WithEvent marks the event that pick returns for each request, instead of
// the default one; nil leaves the request unmarked. [Track] calls pick after
// the handlers, so it sees what they stored and the reply's status.
func WithEvent(pick func(*gin.Context) *aggregator.Event) Option {
	return func(t *tracker) { t.pickEvent = pick }
}

// Track returns middleware that marks the user of every authenticated request,
// whether authentication runs before or after it. It does no I/O and never
// fails a request: a mark that is refused shows in the aggregator's Stats.
func Track(agg *aggregator.Aggregator, user Identity, opts ...Option) gin.HandlerFunc {
	t := newTracker(agg, user, opts)
	return func(c *gin.Context) {
		// Marking first, where possible, counts a long stream from its start.
		if t.pickEvent == nil && t.markIfKnown(c) {
			return
		}
		// Deferred, because a user whose handler panics was active too.
		defer t.markIfKnown(c)
		c.Next()
	}
}

// Heartbeat returns a handler for a client's periodic ping. It marks the
// authenticated user and answers 204, or 401 to an anonymous request. It never
// reads the body, so a client cannot mark anybody else.
func Heartbeat(agg *aggregator.Aggregator, user Identity, opts ...Option) gin.HandlerFunc {
	t := newTracker(agg, user, opts)
	return handle(func(c *gin.Context) error {
		id, known := t.user.of(c)
		if !known {
			return wire.Errorf(wire.Unauthorized, "a heartbeat needs an authenticated user; sign in first")
		}
		if err := t.mark(c, id); err != nil {
			return err
		}
		c.Status(http.StatusNoContent)
		return nil
	})
}

type tracker struct {
	agg       *aggregator.Aggregator
	user      Identity
	pickEvent func(*gin.Context) *aggregator.Event
}

func newTracker(agg *aggregator.Aggregator, user Identity, opts []Option) *tracker {
	t := &tracker{agg: agg, user: user}
	for _, opt := range opts {
		opt(t)
	}
	return t
}

func (t *tracker) markIfKnown(c *gin.Context) bool {
	id, known := t.user.of(c)
	if known {
		// The error is not passed to c.Error, since many apps turn that into a failed reply.
		_ = t.mark(c, id)
	}
	return known
}

func (t *tracker) mark(c *gin.Context, id any) error {
	if t.pickEvent == nil {
		return t.agg.MarkValue(id)
	}
	if event := t.pickEvent(c); event != nil {
		return event.MarkValue(id)
	}
	return nil
}
