package connection

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/ident"
)

// Moment is when an answer was true. It has all that Redis had by AsOf, and all of this process's own connections.
type Moment struct {
	AsOf time.Time
	// IsRecovering is set while holders are given time to send again what Redis has lost.
	IsRecovering bool
}

// Count returns the number of the selector's users, as of at most maxAge ago.
func (c *Copy) Count(ctx context.Context, selector string, maxAge time.Duration) (count int, at Moment, err error) {
	at, err = c.askUsers(ctx, selector, maxAge, func(users userList) { count = users.len() })
	return count, at, err
}

// Check says of each of some users whether they are connected.
func (c *Copy) Check(ctx context.Context, selector string, ids []string, maxAge time.Duration) (map[string]bool, Moment, error) {
	connected := make(map[string]bool, len(ids))
	at, err := c.askUsers(ctx, selector, maxAge, func(users userList) {
		for _, id := range ids {
			connected[id] = users.has(id)
		}
	})
	return connected, at, err
}

// Page is some users in order: the small IDs ascending, and then the names by their bytes.
type Page struct {
	IDs     []string
	HasMore bool
	// Count is the number of all users, on this page or not.
	Count int
}

// List returns the users who follow one, or the first for "". The order is the same in every process.
func (c *Copy) List(ctx context.Context, selector, after string, limit int, maxAge time.Duration) (Page, Moment, error) {
	var page Page
	at, err := c.askUsers(ctx, selector, maxAge, func(users userList) {
		page.Count = users.len()
		page.IDs = make([]string, 0, min(limit, page.Count))
		for id := range users.after(after) {
			if len(page.IDs) == limit {
				page.HasMore = true
				break
			}
			page.IDs = append(page.IDs, id)
		}
	})
	return page, at, err
}

// CountEach returns a count for each name, and for each event that has users and that a pattern matches.
func (c *Copy) CountEach(ctx context.Context, selectors []string, maxAge time.Duration) (map[string]int, Moment, error) {
	counts := map[string]int{}
	at, err := c.askEach(ctx, selectors, maxAge, func(e *eventCopy) { counts[e.name] = e.users.len() })
	if err != nil {
		return nil, Moment{}, err
	}
	return counts, at, nil
}

// ListEach is CountEach with the users in place of their number.
func (c *Copy) ListEach(ctx context.Context, selectors []string, maxAge time.Duration) (map[string][]string, Moment, error) {
	users := map[string][]string{}
	at, err := c.askEach(ctx, selectors, maxAge, func(e *eventCopy) {
		if _, isListed := users[e.name]; !isListed {
			users[e.name] = slices.Collect(e.users.after(""))
		}
	})
	return users, at, err
}

// askEach calls answer with each event that CountEach counts, once for each selector that selects it.
func (c *Copy) askEach(ctx context.Context, selectors []string, maxAge time.Duration, answer func(*eventCopy)) (Moment, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var selections []*selection
	for _, selector := range slices.Compact(slices.Sorted(slices.Values(selectors))) {
		s := c.use(selector)
		defer s.done()
		selections = append(selections, s)
	}
	at, err := c.catchUp(ctx, maxAge, (*selection).isLoaded, selections...)
	if err != nil {
		return Moment{}, err
	}
	for _, s := range selections {
		for e := range c.eventsOf(s.selector) {
			if e.users.len() > 0 || !ident.IsPattern(s.selector) {
				answer(e)
			}
		}
	}
	return at, nil
}

// askUsers calls answer with the selector's users, unless it fails.
func (c *Copy) askUsers(ctx context.Context, selector string, maxAge time.Duration, answer func(userList)) (Moment, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.use(selector)
	defer s.done()
	c.needUnion(s)
	at, err := c.catchUp(ctx, maxAge, (*selection).hasAllUsers, s)
	if err == nil {
		answer(c.usersOf(s))
	}
	return at, err
}

// catchUp returns once the selections are ready, and no older than maxAge. The caller has the lock.
func (c *Copy) catchUp(
	ctx context.Context, maxAge time.Duration, isReady func(*selection) bool, selections ...*selection,
) (Moment, error) {
	failure := func() error {
		for _, s := range selections {
			if s.err != nil {
				return s.err
			}
		}
		return nil
	}
	areReady := func() bool {
		return !slices.ContainsFunc(selections, func(s *selection) bool { return !isReady(s) })
	}

	now := c.config.Store.Now()
	age := now.Sub(c.readAt)
	if c.closed || maxAge <= 0 || age < 0 || age > maxAge || !areReady() {
		err := c.await(ctx, func() bool { return failure() != nil || areReady() })
		if err := cmp.Or(err, failure()); err != nil {
			return Moment{}, err
		}
	} else if min(age, now.Sub(c.readAheadAt)) > maxAge/2 {
		// Callers who go on asking then never wait for Redis.
		c.readAheadAt = now
		c.wantRound()
	}

	for _, s := range selections {
		s.wasLoaded = true
	}
	c.takeOwnChanges()
	return Moment{AsOf: c.readAt, IsRecovering: c.recovery.isOn()}, nil
}
