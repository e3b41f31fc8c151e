package aggregator

import "github.com/rollcall/rollcall/internal/fault"

// Only returns a handle whose queries are about the users who have a mark in each of some events or patterns,
// at any time that is kept. So a group of users, such as "plan:pro", is an event: mark or import
// its members, and take one out with [Event.Forget]. Its marks expire like any others.
//
// Calls of Only and [Event.Except] chain and add up, to 64 events in all. They do no I/O. The handle
// is for queries: it refuses to mark, connect or forget users, or to follow arrivals, with ErrBadRequest.
// An event without marks is an empty group, and the answer then warns "unknown_event".
func (e *Event) Only(events ...string) (*Event, error) { return e.withGroups(events, nil) }

// Except is [Event.Only], but leaves out the users who have a mark in any of the events or patterns.
func (e *Event) Except(events ...string) (*Event, error) { return e.withGroups(nil, events) }

// Only is [Event.Only] for the default event.
func (a *Aggregator) Only(events ...string) (*Event, error) { return a.active.Only(events...) }

// Except is [Event.Except] for the default event.
func (a *Aggregator) Except(events ...string) (*Event, error) { return a.active.Except(events...) }

func (e *Event) withGroups(only, except []string) (*Event, error) {
	if len(only)+len(except) == 0 { // far more often a missing value than a wish for everybody
		return nil, fault.New(ErrBadRequest,
			"the filter has no events: give names or patterns, such as staff or plan:*, or use no filter")
	}
	filter, err := e.filter.With(only, except)
	if err != nil {
		return nil, err
	}
	return &Event{agg: e.agg, name: e.name, filter: filter}, nil
}

var errFiltered = fault.New(ErrBadRequest,
	"a handle from Only or Except is for queries: use the event's own handle for marks, connections, erases and arrivals")

// checkUnfiltered is for the methods that are not queries, which would otherwise quietly ignore the filter.
func (e *Event) checkUnfiltered() error {
	if !e.filter.IsZero() {
		return errFiltered
	}
	return nil
}
