// Package query combines a process's undelivered marks with the buckets in
// Redis. An answer is exact over both, or it is an error.
package query

import (
	"context"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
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
	store                      *store.Store
	reader                     *read.Reader
	buffer                     *buffer.Buffer
	flusher                    flusher
	now                        func() time.Time
	smallQueries, largeQueries *semaphore.Weighted // their memory

	sharedCounts sharer[agedQuestion, Count]
	sharedEach   sharer[agedQuestion, Counts]
	sharedSets   sharer[Term, *Set]
	// The latest answers, for callers who allow an old one.
	counts *lru.Cache[Term, Count]
	each   *lru.Cache[Term, Counts]
}

// New returns an engine over one namespace and one process's buffer.
func New(r *read.Reader, b *buffer.Buffer, f flusher, now func() time.Time) *Engine {
	counts, _ := lru.New[Term, Count](MaxCachedCounts) // the only error is for a size below 1
	each, _ := lru.New[Term, Counts](MaxCachedLists)
	small, large := semaphore.NewWeighted(smallQueriesBytes), semaphore.NewWeighted(largeQueriesBytes)
	return &Engine{store: r.Store, reader: r, buffer: b, flusher: f, now: now, smallQueries: small, largeQueries: large, counts: counts, each: each}
}

// Attempt is what a query plans with.
type Attempt struct {
	calendar.Calendar
	now time.Time
	// release gives back the memory of the attempt's reading.
	release *func()
}

// Run runs a query, and again if the dictionary or the retention changed under it.
func Run[T any](ctx context.Context, e *Engine, query func(Attempt) (T, error)) (result T, err error) {
	var cal calendar.Calendar
	isRevised := func(err error) bool {
		return store.IsKeepPolicyChange(err) || (errors.Is(err, calendar.ErrNotKept) && e.isOutdated(ctx, cal))
	}
	isOtherwiseStale := func(err error) bool { return redisrun.IsStale(err) && !store.IsKeepPolicyChange(err) }
	run := func() (err error) {
		cal, err = e.store.Calendar(ctx)
		if err != nil {
			return err
		}
		result, err = attempt(Attempt{Calendar: cal, now: e.now()}, query)
		return err
	}
	// A change of retention has several steps, so it has attempts of its own.
	err = redisrun.Retry{Attempts: 8, If: isRevised}.Do(ctx, func() error {
		return redisrun.Retry{Attempts: 3, If: isOtherwiseStale}.Do(ctx, run)
	})
	return result, err
}

func attempt[T any](m Attempt, query func(Attempt) (T, error)) (T, error) {
	release := func() {}
	defer func() { release() }()
	m.release = &release
	return query(m)
}

// isOutdated asks Redis, since a window that is refused has not, and another process may just have raised the retention.
func (e *Engine) isOutdated(ctx context.Context, cal calendar.Calendar) bool {
	const patience = time.Second // the refusal stands without Redis
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := e.reader.View(ctx, 0)
	return err == nil && errors.Is(e.checkRetention(ctx, cal), store.ErrKeepPolicyChanged)
}

// checkRetention fails if any survey has shown another zone or retention than a query was planned by. It does no I/O.
func (e *Engine) checkRetention(ctx context.Context, planned calendar.Calendar) error {
	known, err := e.store.Calendar(ctx)
	if err == nil && (known.Keep != planned.Keep || known.WholeSince != planned.WholeSince || !calendar.SameZone(known.Zone, planned.Zone)) {
		return store.ErrKeepPolicyChanged
	}
	return err
}

// Term is the users of one event, or of all that a pattern matches, in one window.
type Term struct {
	Event  string
	Window calendar.Window
}
