package aggregator

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// Count is a number of distinct users.
type Count struct {
	// Users counts each user once.
	Users int `json:"count"`
	// AsOf is the time of the answer. Every mark that another process had delivered
	// by then is included, and every mark of this process.
	AsOf time.Time `json:"as_of,omitzero"`
	Coverage
}

func countOf(count query.Count) Count {
	return Count{Users: count.Users, AsOf: count.AsOf, Coverage: coverageOf(count.Coverage)}
}

// Count returns how many users were active in the window.
func (e *Event) Count(ctx context.Context, window Window) (Count, error) {
	return e.CountCached(ctx, window, 0)
}

// CountCached is [Event.Count], but the marks of other processes may be up to maxAge old. Those of
// this process are all there. While callers go on asking, it answers from memory.
func (e *Event) CountCached(ctx context.Context, window Window, maxAge time.Duration) (Count, error) {
	count, err := ask(e.agg, func() (query.Count, error) {
		return e.sourceOf(window).count(ctx, e.term(window), maxAge)
	})
	return countOf(count), err
}

// Count is [Event.Count] for the default event.
func (a *Aggregator) Count(ctx context.Context, window Window) (Count, error) {
	return a.active.Count(ctx, window)
}

// CountCached is [Event.CountCached] for the default event.
func (a *Aggregator) CountCached(ctx context.Context, window Window, maxAge time.Duration) (Count, error) {
	return a.active.CountCached(ctx, window, maxAge)
}

const maxCountedEvents = 10_000

// Counts is a number of distinct users for each of some events.
type Counts struct {
	// Users has the numbers by event.
	Users map[string]int `json:"counts"`
	// AsOf is the time of the answer, as in [Count].
	AsOf time.Time `json:"as_of,omitzero"`
	Coverage
}

// CountEach counts the window's users in many events at once, at far less cost
// than one by one. It takes up to 10,000 names and patterns, such as "course:*".
// A name is always in the answer; an event that a pattern matches only if it has users.
func (a *Aggregator) CountEach(ctx context.Context, window Window, events ...string) (Counts, error) {
	return a.CountEachCached(ctx, window, 0, events...)
}

// CountEachCached is [Aggregator.CountEach], but may return an answer up to maxAge old, as [Event.CountCached] does.
func (a *Aggregator) CountEachCached(
	ctx context.Context, window Window, maxAge time.Duration, events ...string,
) (Counts, error) {
	return a.active.countEach(ctx, window, maxAge, events)
}

// CountEach is [Aggregator.CountEach] with the handle's filters. Without events it counts the handle's own name or pattern.
func (e *Event) CountEach(ctx context.Context, window Window, events ...string) (Counts, error) {
	return e.CountEachCached(ctx, window, 0, events...)
}

// CountEachCached is [Event.CountEach], but may return an answer up to maxAge old, as [Event.CountCached] does.
func (e *Event) CountEachCached(ctx context.Context, window Window, maxAge time.Duration, events ...string) (Counts, error) {
	if len(events) == 0 {
		events = []string{e.name}
	}
	return e.countEach(ctx, window, maxAge, events)
}

func (e *Event) countEach(ctx context.Context, window Window, maxAge time.Duration, events []string) (Counts, error) {
	return ask(e.agg, func() (Counts, error) {
		if err := checkSelectors(events); err != nil {
			return Counts{}, err
		}
		return e.sourceOf(window).countEach(ctx, e.term(window), events, maxAge)
	})
}

func checkSelectors(events []string) error {
	if len(events) == 0 {
		return fault.New(ErrBadRequest,
			"there are no events to count: give names or patterns, such as review or course:*")
	}
	if len(events) > maxCountedEvents {
		return fault.New(ErrLimitExceeded,
			"there are %d events to count: give at most %d, or a pattern", len(events), maxCountedEvents)
	}
	for _, event := range events {
		if err := ident.CheckSelector(event); err != nil {
			return err
		}
	}
	return nil
}
