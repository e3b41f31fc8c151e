package arrival

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/wake"
)

// Take acknowledges some tokens, and then leases up to limit arrivals to the caller. It creates the group if need be.
//
// If there are none, it waits for some until wait has passed or the group is deleted, and then returns none.
// It returns none only after a search of its own, so it never misses a mark that Redis had when it was called.
func (g *Groups) Take(
	ctx context.Context, group string, settings Settings, ack []string, limit int, wait time.Duration,
) ([]Arrival, error) {
	if err := cmp.Or(g.checkOpen(), checkName(group), settings.check(), checkTokens(ack), checkTake(limit, wait)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.open, cancel)()

	arrivals, err := g.take(ctx, group, settings, ack, limit, time.Now().Add(wait))
	switch {
	case len(arrivals) > 0 && errors.Is(ctx.Err(), context.Canceled):
		// The caller has gone, as the client of a long poll may, and the arrivals would wait out their lease.
		g.giveBack(context.WithoutCancel(ctx), group, arrivals)
	case len(arrivals) > 0:
		return arrivals, nil
	case errors.Is(err, errDeleted):
		return nil, nil
	case errors.Is(err, fault.ErrUnavailable):
		g.noteOutage(group)
	}
	return nil, cmp.Or(g.checkOpen(), ctx.Err(), err)
}

// giveBack releases arrivals that have just been leased. If that fails, they come again after the lease.
func (g *Groups) giveBack(ctx context.Context, group string, arrivals []Arrival) {
	tokens := make([]string, len(arrivals))
	for i, leased := range arrivals {
		tokens[i] = leased.Token
	}
	_ = g.Release(ctx, group, tokens)
}

func checkTake(limit int, wait time.Duration) error {
	if limit < 1 || limit > MaxLimit {
		return fault.New(fault.ErrBadRequest, "the limit is %d: use from 1 to %d", limit, MaxLimit)
	}
	if wait < 0 {
		return fault.New(fault.ErrBadRequest, "the wait is %s: use 0s or more", calendar.FormatDuration(wait))
	}
	return nil
}

func (g *Groups) take(
	ctx context.Context, group string, settings Settings, ack []string, limit int, deadline time.Time,
) ([]Arrival, error) {
	s, err := g.openGroup(ctx, group, settings)
	if err != nil {
		return nil, err
	}
	if err := g.Ack(ctx, group, ack); err != nil {
		return nil, err
	}
	f, done := g.finderOf(s)
	defer done()

	// A new group begins before its first caller queues, since arrivals count from then.
	if !s.hasBegun() {
		if err := f.catchUp(ctx, true); err != nil {
			return nil, err
		}
	}
	arrivals, err := f.poll(ctx, s, limit, deadline)
	if len(arrivals) > 0 || err != nil {
		return arrivals, err
	}
	return f.tryOnce(ctx, s, limit, true)
}

// poll tries until it has arrivals or the deadline has passed. One caller of a process polls at a time.
func (f *finder) poll(ctx context.Context, s *state, limit int, deadline time.Time) ([]Arrival, error) {
	waiting, stop := context.WithDeadline(ctx, deadline)
	defer stop()
	if f.polling.Acquire(waiting, 1) != nil {
		return nil, ctx.Err()
	}
	defer f.polling.Release(1)

	ticker := time.NewTicker(f.groups.pollEvery)
	defer ticker.Stop()
	for mustSearch := false; ; {
		arrivals, err := f.tryOnce(ctx, s, limit, mustSearch)
		if len(arrivals) > 0 || err != nil {
			return arrivals, err
		}
		select {
		case <-ticker.C:
			mustSearch = false
		case <-f.wake:
			mustSearch = true
		case <-waiting.Done():
			return nil, ctx.Err()
		}
	}
}

func (f *finder) tryOnce(ctx context.Context, s *state, limit int, mustSearch bool) ([]Arrival, error) {
	err := f.catchUp(ctx, mustSearch)
	// Consumers can still drain a group that cannot grow, for example because Redis is full.
	failed, canDeliver := errors.AsType[searchError](err)
	if err != nil && !canDeliver {
		return nil, err
	}
	arrivals, err := f.groups.deliver(ctx, s, limit)
	if len(arrivals) > 0 {
		return arrivals, nil
	}
	return nil, cmp.Or(failed.error, err)
}

// Refresh has the callers who are waiting look for arrivals at once.
func (g *Groups) Refresh() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, f := range g.finders {
		wake.Signal(f.wake)
	}
}

// finderOf returns the process's finder of a group, which it keeps at least until done is called.
func (g *Groups) finderOf(s *state) (_ *finder, done func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f := g.finders[s.id]
	if f == nil {
		f = &finder{
			groups:  g,
			name:    s.name,
			id:      s.id,
			polling: semaphore.NewWeighted(1),
			working: semaphore.NewWeighted(1),
			wake:    make(chan struct{}, 1),
		}
		g.finders[s.id] = f
	}
	f.callers++
	return f, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		f.callers--
		f.usedAt = time.Now()
	}
}
