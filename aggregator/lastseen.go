package aggregator

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
)

// Sighting is when a user was last active.
type Sighting struct {
	// At is the start of the newest minute, hour or day that holds the user.
	At time.Time `json:"at"`
	// Precision is the finest of Minute, Hour and Day that is still kept there. It is Day for a mark for a date,
	// unless the user also has a mark with a time on that day or later. Such a day may not have begun yet.
	Precision Step `json:"precision"`
}

// Sightings says when some users were last active.
type Sightings struct {
	// Seen has an entry, by ID, for each user who was active in the window.
	Seen map[string]Sighting `json:"last_seen"`
	// ByEvent is nil unless the answer is from [Event.LastSeenByEvent].
	// It then has the same users, each with a sighting for each event in which they were active.
	ByEvent map[string]map[string]Sighting `json:"by_event,omitzero"`
	// AsOf is the time of the answer, as in [Count].
	AsOf time.Time `json:"as_of,omitzero"`
	Coverage
}

// LastSeen returns when each of the users, one or thousands, was last active
// within the window. The zero Window is all that is kept.
func (e *Event) LastSeen(ctx context.Context, window Window, ids []string) (Sightings, error) {
	return e.LastSeenCached(ctx, window, ids, 0)
}

// LastSeenCached is [Event.LastSeen], but may answer as of up to maxAge ago, as [Event.CountCached] does.
func (e *Event) LastSeenCached(ctx context.Context, window Window, ids []string, maxAge time.Duration) (Sightings, error) {
	return ask(e.agg, func() (Sightings, error) {
		if err := checkIDs(ids); err != nil {
			return Sightings{}, err
		}
		return query.RunWithin(ctx, e.agg.engine, e.filter, maxAge, func(attempt *query.Attempt) (Sightings, error) {
			return readLastSeen(ctx, attempt, e.term(window), ids)
		})
	})
}

// LastSeenByEvent is [Event.LastSeen] for a pattern such as "course:*", and also says in which
// of its events each user was active, and when last. An event's name is a pattern of one.
//
// It fails with ErrLimitExceeded if the IDs times the pattern's events are more than 1,000,000.
func (e *Event) LastSeenByEvent(ctx context.Context, window Window, ids []string) (Sightings, error) {
	return ask(e.agg, func() (Sightings, error) {
		if err := checkIDs(ids); err != nil {
			return Sightings{}, err
		}
		return query.Run(ctx, e.agg.engine, e.filter, func(attempt *query.Attempt) (Sightings, error) {
			return readLastSeenByEvent(ctx, attempt, e.term(window), ids)
		})
	})
}

// LastSeen is [Event.LastSeen] for the default event.
func (a *Aggregator) LastSeen(ctx context.Context, window Window, ids []string) (Sightings, error) {
	return a.active.LastSeen(ctx, window, ids)
}

// LastSeenCached is [Event.LastSeenCached] for the default event.
func (a *Aggregator) LastSeenCached(ctx context.Context, window Window, ids []string, maxAge time.Duration) (Sightings, error) {
	return a.active.LastSeenCached(ctx, window, ids, maxAge)
}

// beginLastSeen begins to read some users of a term.
func beginLastSeen(
	ctx context.Context, attempt *query.Attempt, term query.Term, ids []string,
) (*query.Reading, store.Source, error) {
	// Each sighting states its own precision, so a wider window misleads nobody.
	term.Window = cmp.Or(term.Window.Widen(), calendar.Period("all"))
	source, err := attempt.Resolve(term)
	if err != nil {
		return nil, source, err
	}
	reading, err := attempt.Read(ctx, []store.Source{source}, query.OnlyIDs(ids))
	return reading, source, err
}

func sightingOf(attempt *query.Attempt, start int64, tier calendar.Tier) Sighting {
	return Sighting{At: attempt.Calendar.Time(start), Precision: Step(tier.String())}
}

func readLastSeen(ctx context.Context, attempt *query.Attempt, term query.Term, ids []string) (Sightings, error) {
	reading, source, err := beginLastSeen(ctx, attempt, term, ids)
	if err != nil {
		return Sightings{}, err
	}
	seen := make(map[string]Sighting, len(ids))
	err = reading.LastSeen(ctx, source, func(id int, start int64, tier calendar.Tier) {
		seen[ids[id]] = sightingOf(attempt, start, tier)
	})
	if err != nil {
		return Sightings{}, err
	}
	coverage, err := reading.Coverage(ctx, source.Span)
	return Sightings{Seen: seen, AsOf: attempt.AsOf(), Coverage: coverageOf(coverage)}, err
}

func readLastSeenByEvent(ctx context.Context, attempt *query.Attempt, term query.Term, ids []string) (Sightings, error) {
	reading, source, err := beginLastSeen(ctx, attempt, term, ids)
	if err != nil {
		return Sightings{}, err
	}
	if events := reading.EventCount(term.Event); len(ids)*events > maxBreakdown {
		return Sightings{}, fault.New(ErrLimitExceeded,
			"%d users in %d events could be more than %d sightings: ask about at most %d users at a time, or use a narrower pattern",
			len(ids), events, maxBreakdown, maxBreakdown/events)
	}
	found := Sightings{Seen: map[string]Sighting{}, ByEvent: map[string]map[string]Sighting{}, AsOf: attempt.AsOf()}
	err = reading.LastSeenByEvent(ctx, source, func(id int, event string, start int64, tier calendar.Tier) {
		user, sighting := ids[id], sightingOf(attempt, start, tier)
		switch {
		case event == "":
			found.Seen[user] = sighting
		case found.ByEvent[user] == nil:
			found.ByEvent[user] = map[string]Sighting{event: sighting}
		default:
			found.ByEvent[user][event] = sighting
		}
	})
	if err != nil {
		return Sightings{}, err
	}
	coverage, err := reading.Coverage(ctx, source.Span)
	found.Coverage = coverageOf(coverage)
	return found, err
}
