package aggregator

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/live"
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

func presenceOf(presence live.Presence) Presence {
	return Presence{Active: presence.Active, AsOf: presence.AsOf, Coverage: coverageOf(presence.Coverage)}
}

// Check is [Event.IsActive] for many users at once.
func (e *Event) Check(ctx context.Context, window Window, ids []string) (Presence, error) {
	return e.CheckCached(ctx, window, ids, 0)
}

// CheckCached is [Event.Check], but may answer as of up to maxAge ago. For a window
// that suits [Event.Live] it answers from such a view, which it keeps while callers go on asking.
func (e *Event) CheckCached(ctx context.Context, window Window, ids []string, maxAge time.Duration) (Presence, error) {
	return ask(e.agg, func() (Presence, error) {
		if err := checkIDs(ids); err != nil {
			return Presence{}, err
		}
		if presence, answered := e.agg.hub.Check(ctx, e.term(window), ids, maxAge); answered {
			return presenceOf(presence), nil
		}
		return query.Run(ctx, e.agg.engine, func(attempt *query.Attempt) (Presence, error) {
			return readPresence(ctx, attempt, e.term(window), ids)
		})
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
	found := bitpage.Pages{}
	err = reading.Walk(ctx, sources, func(page bitpage.Page, _ int, users bitpage.Parts) error {
		found[page] = bitpage.Union(users)
		return nil
	})
	if err != nil {
		return Presence{}, err
	}
	active := make(map[string]bool, len(ids))
	for _, id := range ids {
		bit := reading.BitOf(id)
		active[id] = found[bit.Page] != nil && found[bit.Page].Contains(bit.Offset)
	}
	coverage, err := reading.Coverage(ctx, source.Span)
	return Presence{Active: active, AsOf: attempt.AsOf(), Coverage: coverageOf(coverage)}, err
}
