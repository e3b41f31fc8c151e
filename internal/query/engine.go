// Package query combines a process's undelivered marks with the buckets in
// Redis. An answer is exact over both, or it is an error.
//
// # Writing a question
//
// A question is one file of package aggregator, such as frequency.go. It takes these steps:
//
//  1. [Run] gives it an [Attempt], and another if Redis changes under the first. [RunWithin] allows an older answer.
//  2. [Attempt.Resolve] turns a window into one source, which is the buckets of an event.
//     Or [Attempt.Steps] cuts the window into days, weeks or the like, and [Steps.Sources] gives a source for each.
//  3. [Attempt.Read], or [Attempt.ReadSteps], looks at the buffer and at Redis, and returns a [Reading].
//  4. [Reading.Walk] or [Reading.WalkWhole] hands it the users of the sources, page by page, with the
//     pending marks added. A user is in one page only, so the counts of pages can be added up.
//  5. [Reading.Coverage] gives the answer's edges and warnings.
//
// A [Filter] needs no code in a question. [Run] is given it, and the walks then leave out those who do not pass.
// Whatever reads in another way must apply [Reading.Mask] itself.
//
// A question that is asked often can use [Accumulate] or [OpenResults] in step 4, which cache what it
// has worked out from the steps that are over.
//
// The methods of [Engine] answer the questions that package live asks too, or that have much
// machinery of their own: counts, polls, sets, listings and exports.
package query

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// flusher is what queries need to know of delivery.
type flusher interface {
	CatchUp(ctx context.Context) error
	EraseNotice() string
}

// Engine holds what the queries of one process share. It is safe for concurrent use.
type Engine struct {
	store   *store.Store
	reader  *read.Reader
	buffer  *buffer.Buffer
	flusher flusher
	now     func() time.Time

	// smallQueries and largeQueries bound the memory of the queries that are running.
	smallQueries, largeQueries *semaphore.Weighted

	resolver calendar.Resolver
	looks    lookKeeper

	sharedCounts, sharedLists sharer[FilteredTerm, Count]
	sharedSets                sharer[FilteredTerm, *Set]
}

// New returns an engine over one namespace and one process's buffer.
func New(r *read.Reader, b *buffer.Buffer, f flusher, now func() time.Time) *Engine {
	return &Engine{
		store:        r.Store,
		reader:       r,
		buffer:       b,
		flusher:      f,
		now:          now,
		smallQueries: semaphore.NewWeighted(smallQueriesBytes),
		largeQueries: semaphore.NewWeighted(largeQueriesBytes),
		resolver:     calendar.NewResolver(),
	}
}

// DefaultWindow is the window of most queries that state none.
var DefaultWindow = calendar.Last(5 * time.Minute)

// Term is the users of one event, or of all that a pattern matches, in one window.
type Term struct {
	Event  string
	Window calendar.Window
}

// FilteredTerm is the users of a term who pass a filter. It names what callers share: an answer, a poll's question or a view.
// A question gives the filter to [Run], and from there on has the term alone.
type FilteredTerm struct {
	Term
	Filter Filter
}

// Attempt is one try at a question. It fixes the calendar and the time that the question goes by.
type Attempt struct {
	Calendar calendar.Calendar
	Now      time.Time

	engine *Engine
	filter Filter
	// maxAge is set if the attempt goes by an earlier look at Redis. Once it has one, newMarks is the process's marks since.
	maxAge   time.Duration
	look     *look
	newMarks []buffer.Heard
	// willRepeat is set if the caller means to ask such questions often.
	willRepeat bool

	reading Reading
	// reservedBytes were taken from reservedFrom for the attempt's reading.
	reservedFrom  *semaphore.Weighted
	reservedBytes int64
}

// Run calls question, and again if the dictionary or the retention has changed under it.
// So question must start from nothing each time. Its readings have only the users who pass the filter.
func Run[T any](ctx context.Context, e *Engine, filter Filter, question func(*Attempt) (T, error)) (T, error) {
	var result T
	var attempt *Attempt
	try := func() (err error) {
		attempt = &Attempt{engine: e, filter: filter}
		result, err = runAttempt(ctx, attempt, question)
		return err
	}
	isRevised := func(err error) bool {
		return store.IsKeepPolicyChange(err) || (errors.Is(err, calendar.ErrNotKept) && attempt.isOutdated(ctx))
	}
	isOtherwiseStale := func(err error) bool { return redisrun.IsStale(err) && !store.IsKeepPolicyChange(err) }
	// A change of retention has several steps, so it has attempts of its own.
	err := redisrun.Retry{Attempts: 8, If: isRevised}.Do(ctx, func() error {
		return redisrun.Retry{Attempts: 3, If: isOtherwiseStale}.Do(ctx, try)
	})
	return result, err
}

func runAttempt[T any](ctx context.Context, a *Attempt, question func(*Attempt) (T, error)) (result T, err error) {
	defer a.end()
	a.Calendar, err = a.engine.store.Calendar(ctx)
	if err != nil {
		return result, err
	}
	a.Now = a.engine.now()
	return question(a)
}

func (a *Attempt) end() {
	a.releaseMemory()
	if a.reading.stored != nil {
		a.reading.stored.End()
		a.reading.stored = nil
	}
}

// AsOf is the time of the attempt's answer, in the namespace's zone. Call it after [Attempt.Read].
func (a *Attempt) AsOf() time.Time {
	if a.look != nil && a.look.asOf.Before(a.Now) {
		return a.look.asOf.In(a.Calendar.Zone)
	}
	return a.Now.In(a.Calendar.Zone)
}

// Resolve returns the buckets that cover a term. A term without a window has [DefaultWindow].
// Other attempts may have the same buckets, so they must not be changed.
func (a *Attempt) Resolve(term Term) (store.Source, error) {
	cover, err := a.engine.resolver.Resolve(&a.Calendar, cmp.Or(term.Window, DefaultWindow), a.Now)
	return store.Source{Event: term.Event, Cover: cover}, err
}

// isOutdated reports whether another process has just changed the retention. It asks Redis,
// which an attempt whose window was refused has not done.
func (a *Attempt) isOutdated(ctx context.Context) bool {
	const patience = time.Second // the refusal stands without Redis
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := a.engine.reader.Begin(ctx, 0)
	return err == nil && errors.Is(a.checkCalendar(ctx), store.ErrKeepPolicyChanged)
}

// checkCalendar fails if this process has learnt of another zone or retention than the attempt's. It does no I/O.
func (a *Attempt) checkCalendar(ctx context.Context) error {
	known, err := a.engine.store.Calendar(ctx)
	if err != nil {
		return err
	}
	sameRetention := known.Keep == a.Calendar.Keep && known.WholeSince == a.Calendar.WholeSince
	if !sameRetention || !calendar.SameZone(known.Zone, a.Calendar.Zone) {
		return store.ErrKeepPolicyChanged
	}
	return nil
}
