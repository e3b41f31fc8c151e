package query

import (
	"context"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// fewEvents is up to how many events are read one by one. More would meet the same sheets again and again.
const fewEvents = 16

// eventCounter finds the users of many events in one span, each event's apart. Small events share
// sheets, so it reads the sheets of a whole pattern once, and only the other events one by one.
type eventCounter struct {
	cover calendar.Cover
	// wanted is by name, or by pattern for the union of its events.
	wanted map[string]*eventUsers
	// groups is the patterns of which every event is wanted.
	groups []string

	// sheets is the patterns whose sheets are read, and singles what is read by itself. Both are set by plan.
	sheets, singles []string
}

// eventUsers is the users of one event or pattern.
type eventUsers struct {
	count int
	pages bitpage.Pages // nil unless the users themselves are needed
	// isSingle is set if the event is read by itself, so that its entries in sheets are passed over.
	isSingle bool
}

func newEventCounter(cover calendar.Cover) *eventCounter {
	return &eventCounter{cover: cover, wanted: map[string]*eventUsers{}}
}

// wantCount asks for the number of a selector's users.
func (c *eventCounter) wantCount(selector string) *eventUsers {
	if c.wanted[selector] == nil {
		c.wanted[selector] = &eventUsers{}
	}
	return c.wanted[selector]
}

// wantUsers asks for a selector's users themselves too.
func (c *eventCounter) wantUsers(selector string) { c.wantCount(selector).pages = bitpage.Pages{} }

func (c *eventCounter) source(selector string) store.Source {
	return store.Source{Event: selector, Cover: c.cover}
}

func (c *eventCounter) sources(selectors []string) []store.Source {
	sources := make([]store.Source, len(selectors))
	for i, selector := range selectors {
		sources[i] = c.source(selector)
	}
	return sources
}

// plan decides how to read what is wanted, and returns the sources that the reading needs.
func (c *eventCounter) plan() []store.Source {
	groups := indexOf(c.groups)
	var names []string // of the events that are in no group
	for selector := range c.wanted {
		if ident.IsPattern(selector) {
			c.singles = append(c.singles, selector)
		} else if !groups.Selects(selector) {
			names = append(names, selector)
		}
	}
	patterns := slices.Clone(c.groups)
	if len(names) > fewEvents {
		patterns = append(patterns, ident.PatternOver(names))
	} else {
		c.singles = append(c.singles, names...)
	}
	c.sheets = widestPatterns(patterns)
	return c.sources(slices.Concat(c.sheets, c.groups, c.singles))
}

// widestPatterns leaves out the patterns that another covers, so that no event is counted twice.
func widestPatterns(patterns []string) []string {
	prefix := func(pattern string) string { return pattern[:len(pattern)-1] }
	// By its prefix, a pattern sorts just before those that it covers.
	slices.SortFunc(patterns, func(a, b string) int { return strings.Compare(prefix(a), prefix(b)) })
	var widest []string
	for _, pattern := range patterns {
		if len(widest) == 0 || !ident.Selects(widest[len(widest)-1], prefix(pattern)) {
			widest = append(widest, pattern)
		}
	}
	return widest
}

func indexOf(selectors []string) *ident.Index[struct{}] {
	index := &ident.Index[struct{}]{}
	for _, selector := range selectors {
		index.Set(selector, struct{}{})
	}
	return index
}

// read finds the users that are wanted, in the way that plan has decided.
func (c *eventCounter) read(ctx context.Context, r *Reading) error {
	groups := indexOf(c.groups)
	// usersOf returns nil for an event that is not wanted.
	usersOf := func(event string) *eventUsers {
		if users := c.wanted[event]; users != nil || !groups.Selects(event) {
			return users
		}
		return c.wantCount(event)
	}

	// An event that has keys of its own is read by itself.
	for _, pattern := range c.sheets {
		for _, event := range r.stored.Owners(c.source(pattern)) {
			if usersOf(event) != nil {
				c.singles = append(c.singles, event)
			}
		}
	}
	if err := c.readSingles(ctx, r); err != nil {
		return err
	}

	// An event with pending marks needs its users, not only their number, since some may be in Redis too.
	sheets := indexOf(c.sheets)
	withPending := map[string]*eventUsers{}
	for event := range r.pending {
		if ident.IsPattern(event) || !sheets.Selects(event) {
			continue
		}
		if users := usersOf(event); users != nil && !users.isSingle {
			users.pages = bitpage.Pages{}
			withPending[event] = users
		}
	}
	if err := c.readSheets(ctx, r, usersOf); err != nil {
		return err
	}
	for event, users := range withPending {
		for page := range r.pending[event] {
			users.add(page, r.appendPending(nil, c.source(event), page))
		}
	}
	return nil
}

func (c *eventCounter) readSingles(ctx context.Context, r *Reading) error {
	slices.Sort(c.singles)
	c.singles = slices.Compact(c.singles)
	for _, selector := range c.singles {
		c.wanted[selector].isSingle = true
	}
	return r.Walk(ctx, c.sources(c.singles), func(page bitpage.Page, source int, users bitpage.Parts) error {
		c.wanted[c.singles[source]].add(page, users)
		return nil
	})
}

func (c *eventCounter) readSheets(ctx context.Context, r *Reading, usersOf func(event string) *eventUsers) error {
	addEvent := func(page bitpage.Page, _ int, event string, offsets bitpage.Offsets) error {
		users := usersOf(event)
		if users == nil || users.isSingle {
			return nil
		}
		users.count += offsets.Len()
		if users.pages != nil {
			users.pages[page] = offsets.Bitmap()
		}
		return nil
	}
	for _, pattern := range c.sheets {
		plan := read.Plan{Sources: []store.Source{c.source(pattern)}, Order: read.SourceBySource, VisitEvent: addEvent}
		if err := r.stored.Read(ctx, plan); err != nil {
			return err
		}
	}
	return nil
}

// add takes in some users of a page. Unless pages is set, it must be all of them.
func (u *eventUsers) add(page bitpage.Page, parts bitpage.Parts) {
	if len(parts) == 0 {
		return
	}
	if u.pages == nil {
		u.count += bitpage.UnionSize(parts)
		return
	}
	if known := u.pages[page]; known != nil {
		u.count -= int(known.GetCardinality())
		parts = append(parts, known)
	}
	u.pages[page] = bitpage.Union(parts)
	u.count += int(u.pages[page].GetCardinality())
}

// counts has every name among the selectors, and the events with users that their patterns match.
func (c *eventCounter) counts(selectors []string) map[string]int {
	counts := make(map[string]int, len(selectors))
	var patterns ident.Index[struct{}]
	for _, selector := range selectors {
		if ident.IsPattern(selector) {
			patterns.Set(selector, struct{}{})
		} else {
			counts[selector] = c.wanted[selector].count
		}
	}
	for event, users := range c.wanted {
		if users.count > 0 && !ident.IsPattern(event) && patterns.Selects(event) {
			counts[event] = users.count
		}
	}
	return counts
}
