package query

import (
	"context"
	"iter"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// LastSeenByEvent is [Reading.LastSeen] for each of a source's events apart. It also calls
// visit for each ID with the event "", and with the newest of their sightings.
func (r *Reading) LastSeenByEvent(
	ctx context.Context, source store.Source, visit func(id int, event string, start int64, tier calendar.Tier),
) error {
	// A sighting takes about this much in the search's map and in the answer's.
	const sightingBytes = 160
	if err := r.reserveMore(ctx, len(r.asked)*r.EventCount(source.Event)*sightingBytes); err != nil {
		return err
	}
	found, err := r.stored.LastSeenByEvent(ctx, source, r.attempt.Now, r.onlyUsers())
	if err != nil {
		return err
	}
	r.raiseEachByPending(found, source)

	keptBucketOf := r.keptBuckets()
	for id, user := range r.asked {
		if !r.Passes(id) {
			continue
		}
		var newest read.Recency
		for event, recency := range found[user] {
			newest = max(newest, recency)
			start, tier := keptBucketOf(recency)
			visit(id, event, start, tier)
		}
		if newest != 0 {
			start, tier := keptBucketOf(newest)
			visit(id, "", start, tier)
		}
	}
	return nil
}

// raiseEachByPending raises each user's recency in each event to that of their newest undelivered mark there.
func (r *Reading) raiseEachByPending(found read.RecencyByEvent, source store.Source) {
	pending := make([]read.Recency, len(r.asked))
	for event := range r.pendingEventsOf(source.Event) {
		clear(pending)
		r.raiseByPending(pending, store.Source{Event: event, Cover: source.Cover}, r.asked)
		for id, recency := range pending {
			if recency != 0 {
				found.Raise(r.asked[id], event, recency)
			}
		}
	}
}

// pendingEventsOf yields the events of a selector that have undelivered marks.
func (r *Reading) pendingEventsOf(selector string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for event := range r.pending {
			if !ident.IsPattern(event) && ident.Selects(selector, event) && !yield(event) {
				return
			}
		}
	}
}
