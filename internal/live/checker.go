package live

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/wake"
)

// checker keeps all the views of one filter current. It asks about the new users of all
// of them in one query, which also says who has joined or left the filter's groups.
type checker struct {
	hub   *Hub
	woken chan struct{}
	stop  context.CancelFunc
	// holders counts the views that have not been released. The hub's lock guards it.
	holders int

	// checking lets one check run at a time, and guards groups.
	checking *semaphore.Weighted
	groups   query.KnownGroups

	// mu may be taken under the lock of a view.
	mu         sync.Mutex
	views, due map[*View]struct{}
}

// hasRoomFor reports whether a view may have the filter. The caller has the lock.
func (h *Hub) hasRoomFor(filter query.Filter) bool {
	return filter.IsZero() || h.checkers[filter] != nil || len(h.checkers) < MaxFilters
}

// holdChecker returns the checker of a filter, which it starts if need be. The caller has the lock.
func (h *Hub) holdChecker(filter query.Filter) *checker {
	c := h.checkers[filter]
	if c == nil {
		ctx, stop := context.WithCancel(context.Background())
		c = &checker{
			hub: h, woken: make(chan struct{}, 1), stop: stop,
			checking: semaphore.NewWeighted(1), groups: query.KnownGroups{Filter: filter},
			views: map[*View]struct{}{}, due: map[*View]struct{}{},
		}
		h.checkers[filter] = c
		h.running.Go(func() { c.run(ctx) })
	}
	c.holders++
	return c
}

// releaseChecker takes a view out of its checker, and stops that after the last. The caller has the lock.
func (h *Hub) releaseChecker(v *View) {
	c := v.link.checker
	c.mu.Lock()
	delete(c.views, v)
	delete(c.due, v)
	c.mu.Unlock()

	c.holders--
	if c.holders == 0 {
		c.stop()
		delete(h.checkers, v.term().Filter)
	}
}

// refreshFiltered brings every view with a filter up to date with its base and its groups now.
func (h *Hub) refreshFiltered(ctx context.Context) {
	h.mu.Lock()
	checkers := slices.Collect(maps.Values(h.checkers))
	h.mu.Unlock()

	var updates sync.WaitGroup
	for _, c := range checkers {
		c.markDue(c.allViews()...)
		updates.Go(func() { c.update(ctx) })
	}
	updates.Wait()
}

// add loads a view as soon as its base has been loaded, and keeps it current from then on.
func (c *checker) add(v *View) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.views[v] = struct{}{}
	c.due[v] = struct{}{}
	c.wake()
}

func (c *checker) wake() { wake.Signal(c.woken) }

// markDue puts views into the next check.
func (c *checker) markDue(views ...*View) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, v := range views {
		c.due[v] = struct{}{}
	}
}

func (c *checker) takeDue() []*View {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := slices.Collect(maps.Keys(c.due))
	c.due = map[*View]struct{}{}
	return due
}

func (c *checker) allViews() []*View {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.views))
}

func (c *checker) run(ctx context.Context) {
	// A view of who is connected has no polls after which to look at the groups.
	ticker := time.NewTicker(c.hub.config.Interval)
	defer ticker.Stop()
	isPolled := func(v *View) bool { return !v.term().Window.IsConnected() }
	for {
		select {
		case <-c.woken:
		case <-ticker.C:
			c.markDue(slices.DeleteFunc(c.allViews(), isPolled)...)
		case <-ctx.Done():
			return
		}
		c.update(ctx)
	}
}

// update checks the views that are due, and then the users whom that check has found to have joined or left a group.
// Any that the second check finds wait for the next update, so that groups that never rest cause no endless loop.
func (c *checker) update(ctx context.Context) {
	if err := c.checking.Acquire(ctx, 1); err != nil {
		return
	}
	defer c.checking.Release(1)
	if groupsChanged := c.check(ctx); groupsChanged {
		c.check(ctx)
	}
}

// check brings the views that are due up to date. It reports whether a change of the groups has made any view due.
func (c *checker) check(ctx context.Context) (groupsChanged bool) {
	var checks []viewCheck
	var ids []string
	for _, v := range c.takeDue() {
		check := v.beginCheck()
		switch {
		case v.hasEnded() || check.status == notLoaded:
		case check.status.err != nil:
			v.fail(check.status.err)
			v.subscription.markReady()
		default:
			checks = append(checks, check)
			for _, change := range check.changes {
				ids = append(ids, change.Joined...)
			}
		}
	}
	if len(checks) == 0 {
		return false
	}

	began := time.Now()
	passage, err := c.hub.config.Engine.FollowGroups(ctx, &c.groups, ids)
	c.hub.config.Polled(time.Since(began), err)
	if err != nil {
		for _, check := range checks {
			check.view.link.noteEverybody()
			if ctx.Err() == nil { // or else only the caller has given up
				check.view.fail(err)
				check.view.subscription.markReady()
			}
		}
		return false
	}

	passes := passage.Passes
	for _, check := range checks {
		passes = check.finish(passes, check.status.withWarnings(passage.Warnings))
	}
	return c.noteGroupChanges(passage)
}

func (c *checker) noteGroupChanges(passage query.Passage) (anyDue bool) {
	if !passage.AnyMayHaveChanged && len(passage.Changed) == 0 {
		return false
	}
	for _, v := range c.allViews() {
		if passage.AnyMayHaveChanged {
			v.link.noteEverybody()
		} else if !v.link.noteGroupChange(passage.Changed) {
			continue
		}
		c.markDue(v)
		anyDue = true
	}
	return anyDue
}

// withWarnings returns the status of a good update with more warnings.
func (s *viewStatus) withWarnings(warnings []query.Warning) *viewStatus {
	if len(warnings) == 0 {
		return s
	}
	return &viewStatus{asOf: s.asOf, coverage: s.coverage.WithWarnings(warnings)}
}
