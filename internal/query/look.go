package query

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/read"
)

// The cache follows the journals, so it is a replica of Redis, and an answer with a maximum age needs no I/O while
// that replica is fresh enough. This file keeps it so for as long as callers go on asking.

const (
	// shortestAge is the least maximum age that is worth looking at Redis for in the background.
	shortestAge = 200 * time.Millisecond
	// longestPeriod keeps a tail short, and the followers ahead of the journals' trimming.
	longestPeriod = 5 * time.Second
	// idleAfter is how long the background goes on after the last caller.
	idleAfter = time.Minute
)

// look is one look at the buffer and then at Redis, which many queries go by.
type look struct {
	asOf   time.Time
	stored *read.Query
	// marks has the process's marks that stored may lack.
	marks   *buffer.Tail
	running runningCounts
}

// lookKeeper has the latest look. It is safe for concurrent use.
type lookKeeper struct {
	latest atomic.Pointer[look]
	shared sharer[struct{}, *look]
	// failedAt is when a look last failed, or nil if the last has not.
	failedAt atomic.Pointer[time.Time]
	// askedPeriod is the shortest time between looks that callers have needed since the background last asked, or 0.
	askedPeriod atomic.Int64

	mu sync.Mutex
	// discards counts the calls of [Engine.DiscardLook].
	discards   uint64
	isClosed   bool
	stop       context.CancelFunc // nil while the background is not running
	background sync.WaitGroup
}

// RunWithin is [Run] for an answer that may be up to maxAge old, and has all the marks of this process.
// It does no I/O if the cache has what the question reads. The answer must keep nothing of the attempt.
func RunWithin[T any](
	ctx context.Context, e *Engine, filter Filter, maxAge time.Duration, question func(*Attempt) (T, error),
) (T, error) {
	if result, isFinal, err := tryFromCache(ctx, e, filter, maxAge, question); isFinal {
		return result, err
	}
	return Run(ctx, e, filter, func(attempt *Attempt) (T, error) {
		attempt.willRepeat = maxAge > 0
		return question(attempt)
	})
}

// tryFromCache goes by an earlier look. Unless the outcome is final, an exact query must follow.
func tryFromCache[T any](
	ctx context.Context, e *Engine, filter Filter, maxAge time.Duration, question func(*Attempt) (T, error),
) (result T, isFinal bool, err error) {
	if maxAge <= 0 {
		return result, false, nil
	}
	// A first question about an event makes its own look outdated, by reading the registry.
	err = redisrun.Retry{Attempts: 2, If: redisrun.IsStale}.Do(ctx, func() (err error) {
		attempt := attemptPool.Get().(*Attempt)
		*attempt = Attempt{engine: e, filter: filter, maxAge: maxAge, willRepeat: true}
		result, err = runAttempt(ctx, attempt, question)
		attemptPool.Put(attempt)
		if err != nil && redisrun.IsStale(err) {
			e.DiscardLook()
		}
		return err
	})
	if err == nil {
		return result, true, nil
	}
	cause := redisrun.CauseOf(err)
	// An exact query needs only some lanes, so it may succeed while another shard is down.
	isOutage := cause != 0 && !cause.Answered() && !e.store.Redis.Sharded()
	return result, isOutage, err
}

// attemptPool saves a fifth of the time of an answer from memory.
var attemptPool = sync.Pool{New: func() any { return &Attempt{} }}

var errNoLook = errors.New("the last look at Redis has failed")

// useLook gives the attempt a look that is young enough, and takes a new one if there is none.
func (a *Attempt) useLook(ctx context.Context) error {
	if a.look != nil {
		return nil
	}
	e := a.engine
	e.noteAsked(a.maxAge)
	if latest := e.looks.latest.Load(); latest != nil {
		age := a.Now.Sub(latest.asOf)
		// A look can be a moment later than the attempt, but only a clock that was set back makes it later than now.
		if age <= a.maxAge && (age >= 0 || !latest.asOf.After(e.now())) && a.takeLook(latest) {
			return nil
		}
	}
	if failedAt := e.looks.failedAt.Load(); failedAt != nil && time.Since(*failedAt) < longestPeriod {
		return errNoLook
	}
	latest, err := e.looks.shared.do(ctx, struct{}{}, e.lookAgain)
	if err == nil && !a.takeLook(latest) {
		return errNoLook
	}
	return err
}

// takeLook reports false if the look lacks some of the process's marks.
func (a *Attempt) takeLook(l *look) bool {
	newMarks, isWhole := l.marks.NewMarks()
	if isWhole {
		a.look = l
		a.newMarks = newMarks
	}
	return isWhole
}

// lookAgain takes a look, and makes it the latest unless DiscardLook has been called meanwhile.
func (e *Engine) lookAgain(ctx context.Context) (*look, error) {
	k := &e.looks
	k.mu.Lock()
	discards := k.discards
	k.mu.Unlock()

	l, err := e.newLook(ctx)
	if err != nil {
		if ctx.Err() == nil {
			k.failedAt.Store(new(time.Now()))
		}
		return nil, err
	}
	k.failedAt.Store(nil)

	k.mu.Lock()
	defer k.mu.Unlock()
	replaced := l
	if k.discards == discards && k.stop != nil {
		replaced = k.latest.Swap(l)
	}
	if replaced != nil {
		replaced.marks.End()
	}
	return l, nil
}

// newLook takes the steps of [Attempt.Read] for all events.
func (e *Engine) newLook(ctx context.Context) (_ *look, err error) {
	l := &look{asOf: e.now()}
	if err := e.flusher.CatchUp(ctx); err != nil {
		return nil, err
	}
	eraseNotice := e.flusher.EraseNotice()
	var pending []buffer.Entry
	l.marks, pending = e.buffer.BeginTail()
	l.stored, err = e.reader.BeginReusable(ctx)
	if err == nil {
		pending, err = e.withoutErased(ctx, pending, eraseNotice, l.stored)
	}
	if err != nil {
		l.marks.End()
		return nil, err
	}
	l.marks.Start(pending)
	return l, nil
}

// DiscardLook makes later answers with a maximum age look at Redis again. It is for when the latest look is
// outdated, or this process has changed Redis by other means than marks, which its callers must see at once.
func (e *Engine) DiscardLook() {
	k := &e.looks
	k.mu.Lock()
	defer k.mu.Unlock()
	k.discard()
}

// discard needs the lock.
func (k *lookKeeper) discard() {
	k.discards++
	if latest := k.latest.Swap(nil); latest != nil {
		latest.marks.End()
	}
}

// noteAsked has the background look twice within a maximum age, so that no caller has to.
func (e *Engine) noteAsked(maxAge time.Duration) {
	k := &e.looks
	period := int64(longestPeriod)
	if maxAge >= shortestAge {
		period = min(period, int64(maxAge/2))
	}
	if asked := k.askedPeriod.Load(); asked != 0 && asked <= period {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if asked := k.askedPeriod.Load(); asked == 0 || period < asked {
		k.askedPeriod.Store(period)
	}
	if k.stop == nil && !k.isClosed {
		ctx, stop := context.WithCancel(context.Background())
		k.stop = stop
		k.background.Go(func() { e.keepLooking(ctx, time.Duration(period)) })
	}
}

// keepLooking ends once nobody has asked for a while.
func (e *Engine) keepLooking(ctx context.Context, period time.Duration) {
	lastAsked := time.Now()
	lastNeeded := lastAsked // when a caller last needed so short a period
	for redisrun.Sleep(ctx, period) {
		if asked := time.Duration(e.looks.askedPeriod.Swap(0)); asked != 0 {
			lastAsked = time.Now()
			if asked <= period || time.Since(lastNeeded) > idleAfter {
				period = asked
				lastNeeded = lastAsked
			}
		}
		if time.Since(lastAsked) > idleAfter && e.looks.stopIfIdle() {
			return
		}
		// Callers meet a look's error once the latest is too old.
		if _, err := e.looks.shared.do(ctx, struct{}{}, e.lookAgain); err == nil {
			_ = e.reader.FetchUpcoming(ctx) // or else the next minute's first query does
		}
	}
}

func (k *lookKeeper) stopIfIdle() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.askedPeriod.Load() != 0 {
		return false
	}
	k.stopLooking()
	return true
}

// stopLooking needs the lock.
func (k *lookKeeper) stopLooking() {
	if k.stop != nil {
		k.stop()
		k.stop = nil
	}
	k.discard()
}

// Close ends the engine's work in the background. Calling it twice is harmless.
func (e *Engine) Close() {
	k := &e.looks
	k.mu.Lock()
	k.isClosed = true
	k.stopLooking()
	k.mu.Unlock()
	k.background.Wait()
}
