package aggregator

import (
	"context"
	"time"
)

// Sighting is when a user was last active.
type Sighting struct {
	// At is the start of the newest minute, hour or day that holds the user.
	At time.Time `json:"at"`
	// Precision is the finest of Minute, Hour and Day that is still kept there.
	Precision Step `json:"precision"`
}

// Sightings says when some users were last active.
type Sightings struct {
	// Seen has an entry, by ID, for each user who was active in the window.
	Seen map[string]Sighting `json:"last_seen"`
	Coverage
}

// LastSeen returns when each of the users, one or thousands, was last active
// within the window. The zero Window is all that is kept.
func (e *Event) LastSeen(ctx context.Context, window Window, ids []string) (Sightings, error) {
	return ask(e.agg, func() (Sightings, error) {
		if err := checkIDs(ids); err != nil {
			return Sightings{}, err
		}
		found, err := e.agg.engine.LastSeen(ctx, e.term(window), ids)
		sightings := Sightings{Seen: make(map[string]Sighting, len(found.Seen)), Coverage: coverageOf(found.Coverage)}
		for id, sighting := range found.Seen {
			sightings.Seen[id] = Sighting{sighting.At, Step(sighting.Tier.String())}
		}
		return sightings, err
	})
}

// LastSeen is [Event.LastSeen] for the default event.
func (a *Aggregator) LastSeen(ctx context.Context, window Window, ids []string) (Sightings, error) {
	return a.active.LastSeen(ctx, window, ids)
}
