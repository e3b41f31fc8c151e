package aggregator

import (
	"context"
	"iter"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/query"
)

// Exported is a part of an export. Its edges are those of the whole, and its warnings its own.
type Exported struct {
	// Groups are in the order of the export. There may be none.
	Groups []ExportGroup `json:"groups"`
	Coverage
}

// ExportGroup is users of one event in one step. Where there are many, the next part goes on with them.
type ExportGroup struct {
	// At is the start of what is kept of the step.
	At time.Time `json:"time"`
	// Event is a name, never a pattern.
	Event string `json:"event"`
	// IDs are in the order of a [Listing].
	IDs []string `json:"ids"`
}

func exportedOf(part query.Exported) Exported {
	exported := Exported{Coverage: coverageOf(part.Coverage)}
	for _, group := range part.Groups {
		exported.Groups = append(exported.Groups, ExportGroup(group))
	}
	return exported
}

// Export yields the users of each step, oldest first, in bounded memory. The events of a pattern
// come one by one within each step, sorted, so use [Aggregator.Matching] with "*" for everything.
//
// The window is widened to whole steps; the zero Window is all that is kept at that
// step, less what expires within a minute. The zero Step is Day. A week that lies in two months is cut in two.
// Marks for a date are in steps of a day or more, also where their day has not begun in the namespace's zone.
//
// An export is not a snapshot: marks that arrive meanwhile may be missing. It ends
// after an error, which is ErrTooOld if a step has expired before it was read.
func (e *Event) Export(ctx context.Context, window Window, step Step) iter.Seq2[Exported, error] {
	return e.export(ctx, window, step, nil)
}

// ExportUser is [Event.Export] for one user, whom Redis looks for in place.
func (e *Event) ExportUser(ctx context.Context, window Window, step Step, id string) iter.Seq2[Exported, error] {
	return e.export(ctx, window, step, []string{id})
}

// export counts in the stats as one query, without the time that the caller spends on the parts.
func (e *Event) export(ctx context.Context, window Window, step Step, ids []string) iter.Seq2[Exported, error] {
	return func(yield func(Exported, error) bool) {
		if e.agg.closed.Load() {
			yield(Exported{}, ErrClosed)
			return
		}
		unit, err := step.parse(calendar.Minute)
		if err == nil {
			err = checkIDs(ids)
		}
		if err != nil {
			yield(Exported{}, err)
			return
		}

		var took time.Duration
		defer func() { e.agg.counters.queried(took, err) }()
		resumed := time.Now()
		for part, partErr := range e.agg.engine.Export(ctx, e.term(window), e.filter, unit, ids) {
			took += time.Since(resumed)
			err = partErr
			if err == nil && e.agg.closed.Load() {
				err = ErrClosed
			}
			if err != nil {
				yield(Exported{}, err)
				return
			}
			if !yield(exportedOf(part), nil) {
				return
			}
			resumed = time.Now()
		}
	}
}
