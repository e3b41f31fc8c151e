package query

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// Most counts take a microsecond from the cache. Two kinds do not: those of an event in which the process has many
// marks of its own, and those of many events. A look keeps these, and each call adds only the marks made since the last.

const (
	// fewPendingMarks are counted anew by each call.
	fewPendingMarks = 16
	// mostRunningCounts bounds what one look keeps.
	mostRunningCounts = 256
)

// runningCounts is the counts that one look keeps. The zero value is ready, and safe for concurrent use.
type runningCounts struct {
	mu     sync.RWMutex
	counts map[runningKey]*runningCount
}

type runningKey struct {
	// selectors is an event or a pattern, or with isList what [ListOf] returns.
	selectors string
	isList    bool
	span      calendar.Span
	// filter is for a list alone.
	filter Filter
}

// runningCount is a count as of a look, and of some of the marks since. Its lock guards it.
type runningCount struct {
	// lock can be held while Redis is asked for names, so a caller must be able to give up waiting.
	lock    *semaphore.Weighted
	isBegun bool
	count   Count
	// taken is how many of the look's new marks it has.
	taken int

	// These are for a single event or pattern. users never changes, and others has those who are not in it.
	users      map[bitpage.Page]bitpage.Parts
	others     *ident.Users
	dictionary store.Dictionary
}

// get returns nil if the look keeps no such count.
func (c *runningCounts) get(key runningKey) *runningCount {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.counts[key]
}

// open is get, but returns a count that has not been begun instead of nil. It keeps that if there is room.
func (c *runningCounts) open(key runningKey) *runningCount {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.counts[key]; known != nil {
		return known
	}
	if c.counts == nil {
		c.counts = map[runningKey]*runningCount{}
	}
	count := &runningCount{lock: semaphore.NewWeighted(1)}
	if len(c.counts) < mostRunningCounts {
		c.counts[key] = count
	}
	return count
}

// untaken returns the attempt's new marks that the count lacks. It may have more than the attempt knows of.
func (c *runningCount) untaken(a *Attempt) []buffer.Heard {
	return a.newMarks[min(c.taken, len(a.newMarks)):]
}

// moveToPresent gives the count the attempt's time. An endless window may have gained a day since the look.
func (c *runningCount) moveToPresent(a *Attempt, cover *calendar.Cover) {
	c.count.AsOf = a.AsOf()
	if cover.End == calendar.Endless {
		c.reachEndOf(a, a.Calendar.DateAt(a.Now))
	}
}

func (c *runningCount) reachEndOf(a *Attempt, date calendar.Date) {
	c.reach(a.Calendar.Time(a.Calendar.EndOf(date)))
}

// reach moves the end of the count's window, unless that is later already.
func (c *runningCount) reach(end time.Time) {
	if end.After(c.count.To) {
		c.count.To = end
	}
}

// isHeardIn is [pendingMinute.isIn] for a new mark.
func isHeardIn(cover *calendar.Cover, mark *buffer.Heard) bool {
	if mark.Dated {
		return cover.HasDay(calendar.DateAtMidnight(mark.Minute))
	}
	return cover.Holds(mark.Minute)
}

// ofSource returns the count of a single source.
func (c *runningCount) ofSource(ctx context.Context, a *Attempt, source store.Source) (Count, error) {
	if err := a.engine.store.Redis.Acquire(ctx, c.lock, 1); err != nil {
		return Count{}, err
	}
	defer c.lock.Release(1)
	var err error
	if c.isBegun {
		err = c.addMarks(ctx, a, source)
	} else {
		err = c.readSource(ctx, a, source)
	}
	c.moveToPresent(a, &source.Cover)
	return c.count, err
}

func (c *runningCount) readSource(ctx context.Context, a *Attempt, source store.Source) error {
	sources := []store.Source{source}
	r, err := a.Read(ctx, sources, Scope{})
	if err != nil {
		return err
	}
	c.count = Count{}
	c.users = map[bitpage.Page]bitpage.Parts{}
	err = r.Walk(ctx, sources, func(page bitpage.Page, _ int, users bitpage.Parts) error {
		c.count.Users += bitpage.UnionSize(users)
		if page != unassignedPage {
			c.users[page] = users
		}
		return nil
	})
	if err != nil {
		return err
	}
	c.others = ident.UsersOf(r.unassigned...)
	c.dictionary = r.dictionary
	c.taken = len(a.newMarks)
	c.count.Coverage, err = r.Coverage(ctx, source.Span)
	c.isBegun = err == nil
	return err
}

func (c *runningCount) addMarks(ctx context.Context, a *Attempt, source store.Source) error {
	marks := c.untaken(a)
	matters := func(mark *buffer.Heard) bool {
		return isHeardIn(&source.Cover, mark) && ident.Selects(source.Event, mark.Event)
	}
	var names []string
	for i := range marks {
		if marks[i].Name != "" && matters(&marks[i]) {
			names = append(names, marks[i].Name)
		}
	}
	places := make([]bitpage.Bit, len(names))
	if len(names) > 0 {
		later, err := a.engine.store.Places(ctx, &c.dictionary, names, places)
		if err != nil {
			return err
		}
		if later != nil {
			return redisrun.Fail(redisrun.Stale, errors.New("a user has been erased since the look"))
		}
	}

	for i := range marks {
		mark := &marks[i]
		if !matters(mark) {
			continue
		}
		if mark.Dated {
			c.reachEndOf(a, calendar.DateAtMidnight(mark.Minute))
		}
		user := bitpage.SmallBit(mark.Small)
		if mark.Name != "" {
			user, places = places[0], places[1:]
		}
		if !bitpage.AnyHas(c.users[user.Page], user.Offset) && mark.AddTo(c.others) {
			c.count.Users++
		}
	}
	c.taken += len(marks)
	return nil
}

// ofList returns the counts of a list of events, and counts again those that have new marks.
func (c *runningCount) ofList(ctx context.Context, a *Attempt, list Term, cover *calendar.Cover) (Count, error) {
	if err := a.engine.store.Redis.Acquire(ctx, c.lock, 1); err != nil {
		return Count{}, err
	}
	defer c.lock.Release(1)
	marks := c.untaken(a)
	changed := eventsWithMarks(marks, list.Event, cover)
	mayEndWarning := len(changed) > 0 && len(c.count.Warnings) > 0 // as a first mark does
	switch {
	case !c.isBegun || mayEndWarning || mayChangeGroups(marks, a.filter):
		count, err := a.countEach(ctx, list)
		if err != nil {
			return Count{}, err
		}
		c.count = count
		c.isBegun = true
		c.taken = len(a.newMarks)
	case len(changed) > 0:
		count, err := a.countEach(ctx, Term{Event: ListOf(changed), Window: list.Window})
		if err != nil {
			return Count{}, err
		}
		c.count.Each = maps.Clone(c.count.Each) // earlier callers have the old one
		maps.Copy(c.count.Each, count.Each)
		c.reach(count.To)
		fallthrough
	default:
		c.taken += len(marks)
	}
	c.moveToPresent(a, cover)
	return c.count, nil
}

// mayChangeGroups reports whether any of the marks is in a group of the filter, and so may change every count.
func mayChangeGroups(marks []buffer.Heard, filter Filter) bool {
	if len(marks) == 0 || filter.IsZero() {
		return false
	}
	groups := indexOf(append(filter.Only(), filter.Except()...))
	return slices.ContainsFunc(marks, func(mark buffer.Heard) bool { return groups.Selects(mark.Event) })
}

// eventsWithMarks returns those events of a list that have any of the marks within a cover.
func eventsWithMarks(marks []buffer.Heard, list string, cover *calendar.Cover) []string {
	if len(marks) == 0 {
		return nil
	}
	var listed ident.Index[bool]
	for selector := range strings.SplitSeq(list, ",") {
		listed.Set(selector, true)
	}
	events := map[string]bool{}
	for _, mark := range marks {
		if isHeardIn(cover, &mark) && listed.Selects(mark.Event) {
			events[mark.Event] = true
		}
	}
	return slices.Collect(maps.Keys(events))
}
