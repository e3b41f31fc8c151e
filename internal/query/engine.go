// Package query combines a process's undelivered marks with the buckets in
// Redis. An answer is exact over both, or it is an error.
package query

import (
	"context"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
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
	memory  memory

	sharedCounts sharer[countQuestion, Count]
	sharedSets   sharer[Term, *Set]
	counts       *lru.Cache[Term, Count]
}

// New returns an engine over one namespace and one process's buffer.
func New(s *store.Store, b *buffer.Buffer, f flusher, now func() time.Time) *Engine {
	counts, _ := lru.New[Term, Count](rememberedCounts) // the only error is for a size below 1
	return &Engine{store: s, buffer: b, flusher: f, now: now, memory: newMemory(), counts: counts}
}

// moment is what a query plans with.
type moment struct {
	calendar.Calendar
	now time.Time
	// release gives back the memory of the attempt's reading.
	release *func()
}

// answer runs a query, and again if the dictionary changed under it.
func answer[T any](ctx context.Context, e *Engine, query func(moment) (T, error)) (result T, err error) {
	const attempts = 3
	for range attempts {
		if result, err = attempt(ctx, e, query); redisrun.CauseOf(err) != redisrun.Stale {
			break
		}
	}
	return result, err
}

func attempt[T any](ctx context.Context, e *Engine, query func(moment) (T, error)) (result T, err error) {
	cal, err := e.store.Calendar(ctx)
	if err != nil {
		return result, err
	}
	release := func() {}
	defer func() { release() }()
	return query(moment{cal, e.now(), &release})
}

// Events returns the default event and every named one that has marks, sorted.
func (e *Engine) Events(ctx context.Context) ([]string, error) {
	pending := e.buffer.PendingEvents() // first, so that a flush meanwhile hides none
	stored, err := e.store.Events(ctx)
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(pending, stored, []string{ident.DefaultEvent})))), err
}
