package aggregator

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
)

// IsActive reports whether one user was active in the window. Use [Event.Check]
// to see warnings too, such as that for a misspelt event.
func (e *Event) IsActive(ctx context.Context, window Window, id string) (bool, error) {
	presence, err := e.Check(ctx, window, []string{id})
	return presence.Active[id], err
}

// Presence says of some users whether they were active.
type Presence struct {
	// Active has an entry, by ID, for each user that was asked about.
	Active map[string]bool `json:"active"`
	// AsOf is the time of the answer, as in [Count].
	AsOf time.Time `json:"as_of,omitzero"`
	Coverage
}

// Check is [Event.IsActive] for many users at once.
func (e *Event) Check(ctx context.Context, window Window, ids []string) (Presence, error) {
	return e.CheckCached(ctx, window, ids, 0)
}

// CheckCached is [Event.Check], but may answer as of up to maxAge ago, as [Event.CountCached] does.
func (e *Event) CheckCached(ctx context.Context, window Window, ids []string, maxAge time.Duration) (Presence, error) {
	return ask(e.agg, func() (Presence, error) {
		if err := checkIDs(ids); err != nil {
			return Presence{}, err
		}
		return e.sourceOf(window).check(ctx, e.term(window), ids, maxAge)
	})
}

// IsActive is [Event.IsActive] for the default event.
func (a *Aggregator) IsActive(ctx context.Context, window Window, id string) (bool, error) {
	return a.active.IsActive(ctx, window, id)
}

// Check is [Event.Check] for the default event.
func (a *Aggregator) Check(ctx context.Context, window Window, ids []string) (Presence, error) {
	return a.active.Check(ctx, window, ids)
}

// CheckCached is [Event.CheckCached] for the default event.
func (a *Aggregator) CheckCached(ctx context.Context, window Window, ids []string, maxAge time.Duration) (Presence, error) {
	return a.active.CheckCached(ctx, window, ids, maxAge)
}

// readPresence reads only the pages that the users lie in.
func readPresence(ctx context.Context, attempt *query.Attempt, term query.Term, ids []string) (Presence, error) {
	source, err := attempt.Resolve(term)
	if err != nil {
		return Presence{}, err
	}
	sources := []store.Source{source}
	reading, err := attempt.Read(ctx, sources, query.OnlyIDs(ids))
	if err != nil {
		return Presence{}, err
	}
	isActive, err := reading.Check(ctx, sources)
	if err != nil {
		return Presence{}, err
	}
	active := make(map[string]bool, len(ids))
	for i, id := range ids {
		active[id] = isActive[i]
	}
	coverage, err := reading.Coverage(ctx, source.Span)
	return Presence{Active: active, AsOf: attempt.AsOf(), Coverage: coverageOf(coverage)}, err
}
