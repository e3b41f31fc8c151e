// Package query combines a process's undelivered marks with the buckets in
// Redis. An answer is exact over both, or it is an error.
package query

import (
	"context"
	"fmt"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// DefaultWindow is the window of most queries that state none.
var DefaultWindow = calendar.Last(5 * time.Minute)

// flusher is what queries need to know of delivery.
type flusher interface {
	CatchUp(ctx context.Context) error
	EraseNotice() string
}

// Engine answers queries. It is safe for concurrent use.
type Engine struct {
	store   *store.Store
	buffer  *buffer.Buffer
	flusher flusher
	now     func() time.Time

	sharedCounts sharer[countQuestion, Count]
	sharedSets   sharer[Term, *Set]
	counts       *lru.Cache[Term, Count]
}

// New returns an engine over one namespace and one process's buffer.
func New(s *store.Store, b *buffer.Buffer, f flusher, now func() time.Time) *Engine {
	counts, _ := lru.New[Term, Count](rememberedCounts) // the only error is for a size below 1
	return &Engine{store: s, buffer: b, flusher: f, now: now, counts: counts}
}

// Coverage is the time that an answer covers, and what to know about it.
type Coverage struct {
	From, To time.Time
	Warnings []Warning
}

// Warning qualifies an answer.
type Warning struct{ Code, Message string }

// moment is what a query plans with.
type moment struct {
	calendar.Calendar
	now time.Time
}

// answer runs a query, and again if the dictionary changed under it.
func answer[T any](ctx context.Context, e *Engine, query func(moment) (T, error)) (result T, err error) {
	const attempts = 3
	for range attempts {
		cal, calErr := e.store.Calendar(ctx)
		if calErr != nil {
			return result, calErr
		}
		if result, err = query(moment{cal, e.now()}); store.CauseOf(err) != store.CauseStale {
			break
		}
	}
	return result, err
}

func (r *reading) coverage(span calendar.Span) Coverage {
	coverage := Coverage{From: r.Time(span.Start), To: r.Time(span.End)}
	for _, event := range r.events {
		if event != ident.DefaultEvent && !r.view.Knows(event) && r.local[event] == nil && r.engine.buffer.Event(event) == nil {
			coverage.Warnings = append(coverage.Warnings, Warning{"unknown_event",
				fmt.Sprintf("event %q has never been marked: check its spelling", event)})
		}
	}
	if lostAt := r.view.LostAt(); lostAt != 0 && r.earliest <= lostAt {
		coverage.Warnings = append(coverage.Warnings, Warning{"data_lost",
			fmt.Sprintf("Redis lost data at or before %s, so users from before then may be missing", r.Time(lostAt).Format(time.RFC3339))})
	}
	return coverage
}

// Events returns the default event and every named one that has marks, sorted.
func (e *Engine) Events(ctx context.Context) ([]string, error) {
	pending := e.buffer.PendingEvents() // first, so that a flush meanwhile hides none
	stored, err := e.store.Events(ctx)
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(pending, stored, []string{ident.DefaultEvent})))), err
}
