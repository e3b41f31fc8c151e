package httpapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

// suspiciousRequests without any user suggest that Track looks in the wrong place.
const suspiciousRequests = 1000

// Option adjusts [Track] or [Heartbeat].
type Option func(*tracker)

// WithEvent marks the event that pick returns for each request, instead of
// the default one; nil leaves the request unmarked. [Track] calls pick after
// the handlers, so it sees what they stored and the reply's status.
//
// Track skips a request that was answered 401, 403 or 404, so that an outsider
// is not counted in a tenant or a course. It also skips one that panicked, was
// aborted or has an error in c.Errors and is not answered yet, since an outer
// middleware may still refuse it.
func WithEvent(pick func(*gin.Context) *aggregator.Event) Option {
	return func(t *tracker) { t.pickEvent = pick }
}

// WithEvents marks the events that pick returns for each request, such as the user's plan and country, beside the
// default one or that of [WithEvent]. It passes over nil. [Track] calls pick after the handlers, and not for
// the requests that WithEvent skips. Several such options add up.
func WithEvents(pick func(*gin.Context) []*aggregator.Event) Option {
	return func(t *tracker) { t.pickOthers = append(t.pickOthers, pick) }
}

// Track returns middleware that marks the user of every authenticated request,
// whether authentication runs before or after it. It does no I/O and never
// fails a request: a mark that is refused shows in the aggregator's Stats.
// If its first 1,000 requests are all anonymous, it logs one warning.
func Track(agg *aggregator.Aggregator, user Identity, opts ...Option) gin.HandlerFunc {
	t := newTracker(agg, user, opts)
	if t.pickEvent != nil || t.pickOthers != nil {
		return t.markingPicked()
	}
	return t.markingDefault()
}

// Heartbeat returns a handler for a client's periodic ping. It marks the
// authenticated user and answers 204, or 401 to an anonymous request. It never
// reads the body, so a client cannot mark anybody else.
func Heartbeat(agg *aggregator.Aggregator, user Identity, opts ...Option) gin.HandlerFunc {
	t := newTracker(agg, user, opts)
	return handle(func(c *gin.Context) error {
		u, other := t.find(c)
		if !u.known {
			return api.Errorf(api.Unauthorized, "a heartbeat needs an authenticated user; sign in first")
		}
		if err := cmp.Or(t.markDefault(u, other), t.markPicked(c, u, other)); err != nil {
			return err
		}
		c.Status(http.StatusNoContent)
		return nil
	})
}

// tracker is the state of Track or Heartbeat.
// It does not pass the error of a mark to c.Error, since many apps turn that into a failed reply.
type tracker struct {
	find         finder
	defaultEvent *aggregator.Event
	pickEvent    func(*gin.Context) *aggregator.Event
	pickOthers   []func(*gin.Context) []*aggregator.Event
	log          *zap.Logger

	sawUser   atomic.Bool
	anonymous atomic.Int64 // requests before the first user
}

func newTracker(agg *aggregator.Aggregator, identity Identity, opts []Option) *tracker {
	t := &tracker{find: identity.find, log: agg.Logger()}
	t.defaultEvent, _ = agg.Event(aggregator.DefaultEvent) // that name is valid
	if t.find == nil {
		t.find = func(*gin.Context) (user, any) { return user{}, nil }
	}
	for _, opt := range opts {
		opt(t)
	}
	return t
}

// markingDefault is Track for the default event.
//
//go:noinline // see contextFinder
func (t *tracker) markingDefault() gin.HandlerFunc {
	return func(c *gin.Context) {
		// Marking first, where possible, counts a long stream from its start.
		if u, other := t.find(c); u.known {
			t.noteUser()
			_ = markUser(t.defaultEvent, u, other)
			return
		}
		// Deferred, because a user whose handler panics was active too.
		defer func() {
			u, other := t.find(c)
			if !u.known {
				t.noteAnonymous(c)
				return
			}
			t.noteUser()
			_ = markUser(t.defaultEvent, u, other)
		}()
		c.Next()
	}
}

// markingPicked is Track with WithEvent or WithEvents.
//
//go:noinline // see contextFinder
func (t *tracker) markingPicked() gin.HandlerFunc {
	return func(c *gin.Context) {
		if t.pickEvent == nil { // as in markingDefault
			if u, other := t.find(c); u.known {
				_ = t.markDefault(u, other)
			}
		}
		panicked := true
		defer func() {
			u, other := t.find(c)
			if !u.known {
				t.noteAnonymous(c)
				return
			}
			t.noteUser()
			_ = t.markDefault(u, other)
			if !mayBeRefused(c, panicked) {
				_ = t.markPicked(c, u, other)
			}
		}()
		c.Next()
		panicked = false
	}
}

// markDefault marks the default event, unless WithEvent has taken its place.
func (t *tracker) markDefault(u user, other any) error {
	if t.pickEvent != nil {
		return nil
	}
	return markUser(t.defaultEvent, u, other)
}

// markPicked marks the events of WithEvent and WithEvents. It returns the first error, which stops no other mark.
func (t *tracker) markPicked(c *gin.Context, u user, other any) (err error) {
	mark := func(event *aggregator.Event) {
		if event != nil {
			err = cmp.Or(err, markUser(event, u, other))
		}
	}
	if t.pickEvent != nil {
		mark(t.pickEvent(c))
	}
	for _, pick := range t.pickOthers {
		for _, event := range pick(c) {
			mark(event)
		}
	}
	return err
}

// mayBeRefused reports whether the handlers refused the request, or failed and left the answer to an outer middleware.
func mayBeRefused(c *gin.Context, panicked bool) bool {
	switch c.Writer.Status() {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return true
	case http.StatusOK: // also the status of a request that nobody has answered
		failed := panicked || c.IsAborted() || len(c.Errors) > 0
		return failed && !c.Writer.Written()
	}
	return false
}

// noteUser writes only once, so that requests do not compete for a cache line.
func (t *tracker) noteUser() {
	if !t.sawUser.Load() {
		t.sawUser.Store(true)
	}
}

func (t *tracker) noteAnonymous(c *gin.Context) {
	if !t.sawUser.Load() && t.anonymous.Add(1) == suspiciousRequests {
		t.warnOfNoUser(c)
	}
}

func (t *tracker) warnOfNoUser(c *gin.Context) {
	var keys []string
	for key := range c.Copy().Keys { // a copy, since other goroutines may set keys
		keys = append(keys, fmt.Sprint(key))
	}
	slices.Sort(keys)
	t.log.Warn("Track has seen many requests and never a user: "+
		"unless all were anonymous, check that FromContext or FromFunc looks where authentication stores the ID",
		zap.Int("requests", suspiciousRequests), zap.Strings("context_keys", keys))
}
