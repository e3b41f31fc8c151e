package aggregator

import (
	"errors"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// Event is one kind of activity, such as "review" or "course:42". Events are
// independent of each other. It is safe for concurrent use.
type Event struct {
	// part is the event's share of the buffer, and is nil until the event is first marked.
	part atomic.Pointer[buffer.Event]
	agg  *Aggregator
	name string
	// filter is zero unless the handle comes from Only or Except. Such a handle never gets a part.
	filter query.Filter
}

// Event returns the handle of a named event. Getting one does no I/O and creates nothing.
//
// A name is 1 to 64 code points that [unicode.IsPrint] takes, such as "Signed Up",
// without a brace, a comma, a * or a space at either end. It is not normalised.
func (a *Aggregator) Event(name string) (*Event, error) {
	if name == DefaultEvent {
		return &a.active, nil
	}
	if err := ident.CheckEvent(name); err != nil {
		return nil, err
	}
	event := &Event{agg: a, name: name}
	event.part.Store(a.buffer.Event(name))
	return event, nil
}

// Matching is [Aggregator.Event], and also takes a pattern: the start of a name
// and then one *, such as "tenant:*". Its queries are about the union of the
// matching events, in which each user counts once. A bare "*" includes the
// default event. Marks on a pattern fail with ErrBadRequest.
func (a *Aggregator) Matching(pattern string) (*Event, error) {
	if err := ident.CheckSelector(pattern); err != nil {
		return nil, err
	}
	if !ident.IsPattern(pattern) {
		return a.Event(pattern)
	}
	return &Event{agg: a, name: pattern}, nil
}

// Mark records that a user is active now. It never waits for Redis, and a
// repeat within the minute takes no lock and allocates nothing.
func (e *Event) Mark(id int64) error {
	part := e.part.Load()
	if uint64(id) < ident.SmallLimit {
		if part != nil {
			if part.Seen(uint32(id)) {
				return nil
			}
			if err := part.Mark(uint32(id)); !errors.Is(err, buffer.ErrRetired) {
				return e.refuse(err)
			}
		}
		return e.markFirst(strconv.FormatInt(id, 10), time.Time{})
	}
	if part != nil && part.SeenInt(id) {
		return nil
	}
	var digits [20]byte
	return e.markName(string(strconv.AppendInt(digits[:0], id, 10)))
}

func (e *Event) markUint(id uint64) error {
	if id <= math.MaxInt64 {
		return e.Mark(int64(id))
	}
	if part := e.part.Load(); part != nil && part.SeenUint(id) {
		return nil
	}
	var digits [20]byte
	return e.markName(string(strconv.AppendUint(digits[:0], id, 10)))
}

// MarkString is [Event.Mark] for any ID, such as a UUID. It skips
// a placeholder such as "undefined" without an error; see [Marks].
func (e *Event) MarkString(id string) error {
	if small, ok := ident.Small(id); ok {
		return e.Mark(int64(small))
	}
	if part := e.part.Load(); part != nil && part.SeenName(id) {
		return nil
	}
	return e.markName(id)
}

// markName takes a name that the filter does not know. It does not let id escape,
// so that a caller's text can stay on the stack.
func (e *Event) markName(id string) error {
	// The filter never holds a placeholder, so repeats need not pay for this check.
	if ident.IsPlaceholder(id) {
		e.agg.counters.badID.Add(1)
		return nil
	}
	if part := e.part.Load(); part != nil {
		err := ident.Check(id)
		if err == nil {
			err = part.MarkName(id)
		}
		if !errors.Is(err, buffer.ErrRetired) {
			return e.refuse(err)
		}
	}
	return e.markFirst(strings.Clone(id), time.Time{})
}

// refuse counts one mark of the present minute as refused unless err is nil, and returns err.
func (e *Event) refuse(err error) error {
	if err != nil {
		e.agg.noteRefusal(err, buffer.Marks{})
	}
	return e.agg.counters.refuse(err, 1)
}

// markFirst has the buffer make a part for the event. The date is zero for a mark of the present minute.
func (e *Event) markFirst(id string, on time.Time) error {
	if err := e.checkUnfiltered(); err != nil {
		return e.agg.counters.refuse(err, 1)
	}
	err := e.agg.MarkBatch(Marks{Event: e.name, On: on, IDs: []string{id}})
	e.part.Store(e.agg.buffer.Event(e.name))
	return err
}

// MarkAt records that a user was active at a given time. A time up to five
// minutes ahead counts as now.
func (e *Event) MarkAt(id int64, at time.Time) error {
	return e.MarkStringAt(strconv.FormatInt(id, 10), at)
}

// MarkStringAt is [Event.MarkAt] for any ID.
func (e *Event) MarkStringAt(id string, at time.Time) error {
	if err := e.checkUnfiltered(); err != nil {
		return e.agg.counters.refuse(err, 1)
	}
	if at.IsZero() { // far more often a missing value than a wish for "now"
		err := fault.New(ErrTooOld, "the time of the mark is the zero time: give a time, or use Mark for now")
		return e.agg.counters.refuse(err, 1)
	}
	return e.agg.MarkBatch(Marks{Event: e.name, At: at, IDs: []string{id}})
}

// MarkValue is [Event.Mark] for middleware, which gets IDs as any. It takes
// every integer type, strings and fmt.Stringer. Any other type, such as a JWT
// claim's float64, which corrupts large IDs, gets ErrBadID and is logged once.
func (e *Event) MarkValue(id any) error {
	// A named integer or string is its value, whatever its String method
	// prints: that is the ID that the rest of the app will ask about.
	switch value := reflect.ValueOf(id); {
	case value.CanInt():
		return e.Mark(value.Int())
	case value.CanUint():
		return e.markUint(value.Uint())
	case value.Kind() == reflect.String:
		return e.MarkString(value.String())
	}
	if text, ok := ident.StringOf(id); ok {
		return e.MarkString(text)
	}
	err := fault.New(ErrBadID,
		"a user ID of type %T cannot be used: pass an integer, a string or a fmt.Stringer that is not nil", id)
	e.agg.badTypeOnce.Do(func() { e.agg.log.Error("users are not being counted", zap.Error(err)) })
	return e.agg.counters.refuse(err, 1)
}

// Mark is [Event.Mark] for the default event.
func (a *Aggregator) Mark(id int64) error { return a.active.Mark(id) }

// MarkString is [Event.MarkString] for the default event.
func (a *Aggregator) MarkString(id string) error { return a.active.MarkString(id) }

// MarkAt is [Event.MarkAt] for the default event.
func (a *Aggregator) MarkAt(id int64, at time.Time) error { return a.active.MarkAt(id, at) }

// MarkStringAt is [Event.MarkStringAt] for the default event.
func (a *Aggregator) MarkStringAt(id string, at time.Time) error {
	return a.active.MarkStringAt(id, at)
}

// MarkValue is [Event.MarkValue] for the default event.
func (a *Aggregator) MarkValue(id any) error { return a.active.MarkValue(id) }
