package consumer

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
)

const (
	// longWait is how long one Take waits for arrivals.
	longWait = 30 * time.Second
	// retryPause is the time between two attempts while Redis cannot answer.
	retryPause = 500 * time.Millisecond
	// failureLogInterval keeps a handler that always fails from flooding the log.
	failureLogInterval = 10 * time.Second
)

// consumer is one call of [Pool.Run].
type consumer struct {
	pool     *Pool
	groups   Groups
	log      *zap.Logger
	group    string
	settings arrival.Settings
	handle   Handler
	stop     context.CancelFunc
	ended    chan struct{}

	started atomic.Bool   // the group exists
	steps   atomic.Uint64 // counts takes and handler calls, so that Drain can tell slow from stuck

	// Only the consumer's own goroutine uses these.
	limit         int      // the size of the next batch
	handled       []string // the tokens that are still to be acknowledged
	failures      int      // of the handler, since the last one that was logged
	failureLogged time.Time

	mu        sync.Mutex
	drain     *drainRequest      // nil unless a Drain waits for this consumer
	interrupt context.CancelFunc // ends the wait of the latest Take
}

// run returns nil when ctx ends, or else an error that trying again would not cure.
func (c *consumer) run(ctx context.Context) error {
	troubled := false
	for ctx.Err() == nil {
		taken, err := c.take(ctx)
		switch {
		case err == nil:
			if troubled {
				c.log.Info("arrivals can be taken again")
				troubled = false
			}
			c.work(ctx, taken)
		case ctx.Err() != nil, errors.Is(err, context.Canceled): // stopped, or interrupted by a Drain
		case !c.mayPass(err):
			return err
		default:
			if !troubled {
				c.log.Warn("arrivals cannot be taken; trying again", zap.Error(err))
				troubled = true
			}
			redisrun.Sleep(ctx, retryPause)
		}
	}
	return nil
}

// mayPass reports whether an error is worth waiting out. A permission that is missing from the start is
// a mistake in the set-up, which the caller should hear of.
func (c *consumer) mayPass(err error) bool {
	if redisrun.CauseOf(err) == redisrun.Denied {
		return c.started.Load()
	}
	return errors.Is(err, fault.ErrUnavailable) || errors.Is(err, fault.ErrConflict) || errors.Is(err, fault.ErrBusy)
}

// take acknowledges the last batch and gets the next one, which may be empty.
func (c *consumer) take(ctx context.Context) ([]arrival.Arrival, error) {
	waiting, interrupt := context.WithCancel(ctx)
	defer interrupt()
	c.mu.Lock()
	drain := c.drain
	c.interrupt = interrupt
	c.mu.Unlock()

	wait := longWait
	if drain != nil || !c.started.Load() {
		wait = 0
	}
	taken, err := c.groups.Take(waiting, c.group, c.settings, c.handled, c.limit, wait)
	c.steps.Add(1)
	if err == nil {
		c.handled = nil
		c.noteStarted()
	}
	if drain != nil && len(taken) == 0 {
		c.finishDrain(ctx, drain)
	}
	return taken, err
}

// acknowledgeLast runs after ctx has ended, so that a clean restart repeats no work.
func (c *consumer) acknowledgeLast(ctx context.Context) error {
	if len(c.handled) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), redisrun.Patience)
	defer cancel()
	err := c.groups.Ack(ctx, c.group, c.handled)
	// The first error is kept, since that of the deadline says less.
	for errors.Is(err, fault.ErrUnavailable) && redisrun.Sleep(ctx, retryPause) {
		if c.groups.Ack(ctx, c.group, c.handled) == nil {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("the last batch of arrivals (%d handled) is not acknowledged, and may come again: %w", len(c.handled), err)
	}
	return nil
}

// call turns a panic of the handler into an error.
func (c *consumer) call(ctx context.Context, next arrival.Arrival) (err error) {
	defer func() {
		c.steps.Add(1)
		if cause := recover(); cause != nil {
			err = &panicError{cause: cause, stack: debug.Stack()}
		}
	}()
	return c.handle(ctx, next)
}

type panicError struct {
	cause any
	stack []byte
}

func (e *panicError) Error() string { return fmt.Sprint("panic: ", e.cause) }

func (c *consumer) logFailure(err error, id string) {
	c.failures++
	if time.Since(c.failureLogged) < failureLogInterval {
		return
	}
	// Sprint survives an error whose own method panics, as that of a nil pointer may.
	fields := []zap.Field{zap.String("error", withoutID(fmt.Sprint(err), id)), zap.Int("failures", c.failures)}
	if panicked, ok := errors.AsType[*panicError](err); ok {
		fields = append(fields, zap.ByteString("stack", panicked.stack))
	}
	c.log.Warn("the handler of an arrival failed, so the arrival comes again after its lease", fields...)
	c.failures = 0
	c.failureLogged = time.Now()
}

// withoutID hides a user's ID in the spellings that errors commonly have, since no erase reaches a log.
func withoutID(text, id string) string {
	const hidden = "[ID]"
	quoted := strconv.Quote(id)
	return strings.NewReplacer(
		quoted[1:len(quoted)-1], hidden,
		url.QueryEscape(id), hidden,
		url.PathEscape(id), hidden,
		id, hidden,
	).Replace(text)
}
