package httpapi

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/live"
)

const (
	defaultLifetime = 5 * time.Minute
	// maxStreamsOfUser is enough for many tabs on several devices.
	maxStreamsOfUser = 32
)

// Scope is what one request to [Presence] may see. A field that is left empty never shows more.
type Scope struct {
	// User is the ID of the signed-in user who asks. Without one, the request gets 401.
	User string

	// Event is the one event to follow, such as "room:7" or [aggregator.DefaultEvent].
	// It is never taken for a pattern, so it may be made from a client's text.
	Event string
	// Pattern, such as "room:*", takes the place of Event. Put no client's text into it.
	Pattern string
	// ByEvent keeps the events of the pattern apart, which shows the client their names.
	ByEvent bool

	// Window is [aggregator.Connected] or is made by [aggregator.Last]. The default is the last five minutes.
	Window aggregator.Window

	// IDs are the only users to show, up to 10,000. A nil or empty list means nobody.
	IDs []string
	// Everybody takes the place of IDs, and shows all the users of the event.
	Everybody bool

	// Only and Except leave out users as [aggregator.Event.Only] and [aggregator.Event.Except] do. They may
	// have patterns, so put no client's text into them. Nil is no filter, and an empty list is an error.
	Only, Except []string

	// Lifetime is the longest that the stream lasts, by default five minutes. The browser then connects
	// again, and passes the app's checks anew. So it is also how long a user who has lost access can still see.
	// A negative one, such as the time until a sign-in that has expired, gets 403.
	Lifetime time.Duration
}

// Presence returns a handler that streams who joins and who leaves, and that an app can give
// to its own signed-in users. Its server-sent events are those of GET /v1/active/changes.
//
// For each request it calls scope, which says what that user may see. If scope returns an
// error, the request gets 403. Scope may also reply by itself, and then no stream starts.
//
// The client can narrow the stream to some of the users with id=ann&id=bob. The handler reads
// no other parameter, so the app may have its own. One user may have 32 streams of a handler
// at a time, and gets 429 for more.
//
// The client is sent no warnings, and of an error only the code, since their texts can name
// other events, keys and addresses. The error that refused a request is added to the
// context's Errors, for the app's log.
func Presence(agg *aggregator.Aggregator, scope func(*gin.Context) (Scope, error)) gin.HandlerFunc {
	p := &presence{handlers: newHandlers(agg), streams: map[string]int{}}
	return handle(func(c *gin.Context) error {
		began := time.Now()
		var allowed Scope
		var err error
		hasReplied := replies(c, func() { allowed, err = scope(c) })
		if err != nil {
			_ = c.Error(err)
		}
		if c.IsAborted() || hasReplied {
			return nil
		}
		if err != nil || c.Writer.Status() >= 300 { // a status alone is not written yet
			return api.Errorf(api.Forbidden, "you may not see who is here")
		}

		err = p.serve(c, allowed, began)
		if hidden, isHidden := errors.AsType[hiddenError](err); isHidden {
			_ = c.Error(hidden.cause)
		} else if err != nil {
			_ = c.Error(err)
		}
		return err
	})
}

// presence is one handler that Presence has made.
type presence struct {
	handlers handlers

	mu      sync.Mutex
	streams map[string]int // by user
}

// serve counts the lifetime from when the request began, since the client decides how long its body takes.
func (p *presence) serve(c *gin.Context, scope Scope, began time.Time) error {
	if !named(scope.User).known {
		return api.Errorf(api.Unauthorized, "the app has named no user in Scope.User; sign in")
	}
	event, err := scope.event(p.handlers.agg)
	if err != nil {
		return err
	}
	options, err := scope.options(c.Request.URL.RawQuery)
	if err != nil {
		return err
	}
	if !p.enter(scope.User) {
		return api.Errorf(api.Busy, "you have %d streams open already; close a tab", maxStreamsOfUser)
	}
	defer p.leave(scope.User)
	if err := p.handlers.refuseBody(c.Request); err != nil {
		return err
	}

	// Streams that began together, as after a restart, should not all end together.
	lifetime := cmp.Or(scope.Lifetime, defaultLifetime)
	lifetime -= time.Duration(rand.Float64() * float64(lifetime/5))
	end := began.Add(lifetime)
	if !time.Now().Before(end) {
		return api.Errorf(api.Forbidden, "you may no longer see who is here")
	}
	window := scope.Window
	return p.handlers.relay(c, liveStream, func(ctx context.Context, frames chan<- *frame) {
		ctx, cancel := context.WithDeadline(ctx, end)
		defer cancel()
		sendChanges(ctx, withoutDetails(follow(ctx, event, window, options)), frames)
	})
}

func (s Scope) event(agg *aggregator.Aggregator) (event *aggregator.Event, err error) {
	switch {
	case (s.Event == "") == (s.Pattern == ""):
		return nil, api.Errorf(api.Internal, "the app must set either Scope.Event or Scope.Pattern")
	case s.Pattern != "":
		event, err = agg.Matching(s.Pattern)
	default:
		event, err = agg.Event(s.Event)
	}
	if err != nil {
		return nil, hiddenError{err, api.Errorf(api.BadRequest, "the name of the event is not valid")}
	}
	event, err = api.WithGroups(event, s.Only, s.Except)
	if err != nil {
		return nil, hiddenError{err, api.Errorf(api.Internal, "the app's Scope.Only or Scope.Except is not valid")}
	}
	return event, nil
}

// options leaves of the scope's users those whom the query string names, if it names any.
func (s Scope) options(rawQuery string) (live.StreamOptions, error) {
	options := live.StreamOptions{ByEvent: s.ByEvent}
	asked, _, err := api.CutStreamIDs(rawQuery)
	switch {
	case err != nil:
		return options, err
	case s.Everybody && s.IDs != nil:
		return options, api.Errorf(api.Internal, "the app must set either Scope.IDs or Scope.Everybody, and not both")
	case s.Everybody:
		options.Filtered = asked != nil
		options.IDs = asked
		return options, nil
	}

	options.Filtered = true
	slices.Sort(asked)
	for _, id := range s.IDs {
		_, isAsked := slices.BinarySearch(asked, id)
		// Nobody with an invalid ID is ever there, and one such friend should not hide the others.
		if (asked == nil || isAsked) && ident.Check(id) == nil {
			options.IDs = append(options.IDs, id)
		}
	}
	return options, nil
}

func (p *presence) enter(user string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams[user] >= maxStreamsOfUser {
		return false
	}
	p.streams[user]++
	return true
}

func (p *presence) leave(user string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streams[user]--
	if p.streams[user] == 0 {
		delete(p.streams, user)
	}
}

// withoutDetails takes the warnings out of changes, and the texts out of errors.
func withoutDetails(changes iter.Seq2[live.Change, error]) iter.Seq2[live.Change, error] {
	return func(yield func(live.Change, error) bool) {
		inTrouble := false
		for change, err := range changes {
			isEmpty := err == nil && !change.Snapshot && change.Joined.Len()+change.Left.Len() == 0
			if isEmpty && !inTrouble {
				continue // only the warnings have changed
			}
			inTrouble = err != nil
			change.Warnings = nil
			if err != nil {
				err = hiddenError{err, api.Errorf(api.FailureOf(err).Error.Code, "the server cannot say who is here now")}
			}
			if !yield(change, err) {
				return
			}
		}
	}
}

// hiddenError is an error of which the client learns only what is shown.
type hiddenError struct {
	cause error
	shown *api.Error
}

func (e hiddenError) Error() string   { return e.shown.Message }
func (e hiddenError) Unwrap() []error { return []error{e.shown, e.cause} }
