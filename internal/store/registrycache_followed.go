package store

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// followedRegistry is the registry cache's copy for patterns, whose thousands of entries would cost more to read than the
// answer, and for queries that do no I/O. The journals keep it current: every new page, day or event shows in a record.
//
// The cache's lock guards it. A query goes on with the copy that it began with, even once the cache has another.
type followedRegistry struct {
	era  string
	made time.Time
	// hasGap is set once a change may have been missed. Later queries then need a new copy.
	hasGap bool

	// entries only ever widen. The inner maps never change, since groups share them.
	entries map[string]map[bitpage.Page]DayRange
	// isListed is set once entries has a key for every event.
	isListed bool
	// isWhole has the events whose entries have been read from Redis, and not only from the journals.
	isWhole    map[string]bool
	sheetPages map[bitpage.Page]bool
	// groups has the latest group of each pattern.
	groups ident.Index[*Group]
}

// hasExpired bounds how long pruned events linger, and how long patterns go without checking the registry for losses.
func (f *followedRegistry) hasExpired(now time.Time) bool {
	const life = 10 * time.Minute
	return now.Sub(f.made).Abs() > life
}

// widen joins an event's old entries and new ones, since the journal may be ahead of a read or behind it.
// It may keep the map, which must not change.
func (f *followedRegistry) widen(event string, pages map[bitpage.Page]DayRange) {
	wider := pages
	if known := f.entries[event]; len(known) > 0 {
		wider = maps.Clone(known)
		for page, days := range pages {
			wider[page] = wider[page].Widened(days)
		}
	}
	f.entries[event] = wider
	for group := range f.groups.Selecting(event) {
		group.isOutdated = true
	}
}

func (f *followedRegistry) addSheetPage(page bitpage.Page) {
	if !f.sheetPages[page] {
		f.sheetPages[page] = true
		f.groups = ident.Index[*Group]{}
	}
}

// groupOf returns a pattern's group, or else the events that must be read first.
func (f *followedRegistry) groupOf(pattern string) (group *Group, unread []string) {
	if latest := f.groups.Get(pattern); latest != nil && !latest.isOutdated {
		return latest, nil
	}
	var events []string
	for event := range f.entries {
		if !ident.Selects(pattern, event) {
			continue
		}
		events = append(events, event)
		if !f.isWhole[event] {
			unread = append(unread, event)
		}
	}
	if unread != nil {
		return nil, unread
	}
	entries := make(map[string]map[bitpage.Page]DayRange, len(events))
	for _, event := range events {
		entries[event] = f.entries[event]
	}
	group = newGroup(entries)
	if len(entries) > 0 { // or else made-up patterns would fill the memory
		f.groups.Set(pattern, group)
	}
	return group, nil
}

// NoteChange takes in a change from a journal, whose minute lies on the given date.
func (c *RegistryCache) NoteChange(change journal.Change, date calendar.Date) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.followed
	if f == nil {
		return
	}
	page := change.Page
	if change.Unfolded {
		f.addSheetPage(page)
		page = InSheets
	}
	if !f.entries[change.Event][page].Holds(date) {
		event := strings.Clone(change.Event) // or else the name would keep its whole record in memory
		f.widen(event, map[bitpage.Page]DayRange{page: {First: date, Last: date}})
	}
}

// NoteGap is for when a lane may have changed in ways that NoteChange has not been told of.
func (c *RegistryCache) NoteGap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.followed != nil {
		c.followed.hasGap = true
	}
}

// HasCurrentGroups reports false once a record has shown a page or a day that the metadata's groups lack,
// or once such a record may have been missed.
func (c *RegistryCache) HasCurrentGroups(found *Metadata) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for pattern, group := range found.Groups {
		if c.followed == nil || c.followed.hasGap || !c.followed.isCurrent(pattern, group) {
			return false
		}
	}
	return true
}

func (f *followedRegistry) isCurrent(pattern string, group *Group) bool {
	if len(group.merged) > 0 {
		return !group.isOutdated && f.groups.Get(pattern) == group
	}
	// An empty group may not have been kept, and then no change has marked it as outdated. So it is made again.
	latest, _ := f.groupOf(pattern)
	return f.isListed && latest != nil && len(latest.merged) == 0
}

// HasCurrentEntries is HasCurrentGroups for events whose entries came from AddFollowed.
func (c *RegistryCache) HasCurrentEntries(found *Metadata, events []string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.followed
	if f == nil || f != found.followed || f.hasGap || !found.hasSheetPages(f.sheetPages) {
		return false
	}
	return !slices.ContainsFunc(events, func(event string) bool { return !maps.Equal(f.entries[event], found.Registry[event]) })
}

// AddFollowed lets the metadata answer for some events and patterns, from the copy that the journals keep current.
// The caller must have given the registry cache everything that the used lanes' journals had when the query began.
//
// It returns the time of the latest loss that its own reads of the meta have shown, or 0.
func (s *Store) AddFollowed(ctx context.Context, found *Metadata, selectors []string, now time.Time) (lostAt int64, err error) {
	if s.Registry.AddKnown(found, selectors, now) {
		return 0, nil
	}
	// After a gap, one query reads for all.
	if err := s.Redis.Acquire(ctx, s.followedReads, 1); err != nil {
		return 0, err
	}
	defer s.followedReads.Release(1)
	for {
		missing := s.Registry.addFromCopy(found, selectors, now)
		switch {
		case missing.isNothing():
			return lostAt, nil
		case missing.list:
			events, err := s.Events(ctx)
			if err != nil {
				return 0, err
			}
			s.Registry.addListed(found.followed, events)
		default:
			read, err := s.ReadRepaired(ctx, MetadataScope{Events: missing.events})
			if err != nil {
				return 0, err
			}
			lostAt = max(lostAt, read.Meta.LostAt)
			s.Registry.addWhole(found.followed, &read, missing.events)
		}
	}
}

// unreadEntries is what has to be read from Redis first: the list of events, or else the entries of some.
type unreadEntries struct {
	list   bool
	events []string
}

func (u unreadEntries) isNothing() bool { return !u.list && len(u.events) == 0 }

// AddKnown is [Store.AddFollowed] without I/O, and reports whether the copy has had all that is needed.
func (c *RegistryCache) AddKnown(found *Metadata, selectors []string, now time.Time) bool {
	found.followed = nil // so that it takes the present copy
	return c.addFromCopy(found, selectors, now).isNothing()
}

// addFromCopy gives the metadata what its copy has of the selectors, and says what it lacks.
func (c *RegistryCache) addFromCopy(found *Metadata, selectors []string, now time.Time) (missing unreadEntries) {
	// A process that has asked for so many events will ask for more, and made-up names must not fill the memory.
	const mostSingleReads = 16
	c.mu.Lock()
	defer c.mu.Unlock()
	if found.followed == nil {
		found.followed = c.openFollowed(found.RegistryEra, now)
	}
	f := found.followed
	lacksEvents := false
	for _, selector := range selectors {
		pages, exists := f.entries[selector]
		switch {
		case ident.IsPattern(selector) && !f.isListed:
			return unreadEntries{list: true}
		case ident.IsPattern(selector):
			group, unread := f.groupOf(selector)
			if group != nil {
				found.addGroup(selector, group)
			}
			missing.events = append(missing.events, unread...)
			found.AddSheetPages(f.sheetPages)
		case f.isWhole[selector] || (f.isListed && !exists):
			found.Registry[selector] = pages
		default:
			lacksEvents = true
			missing.events = append(missing.events, selector)
		}
	}
	if lacksEvents && len(f.isWhole)+len(missing.events) > mostSingleReads {
		if !f.isListed {
			return unreadEntries{list: true}
		}
		_, missing.events = f.groupOf("*")
	}
	if len(selectors) > 1 { // which may overlap
		slices.Sort(missing.events)
		missing.events = slices.Compact(missing.events)
	}
	return missing
}

// openFollowed returns the followed copy, which is a new one unless the journals have kept the last one current.
// The caller holds the lock.
func (c *RegistryCache) openFollowed(era string, now time.Time) *followedRegistry {
	if c.followed == nil || c.followed.era != era || c.followed.hasGap || c.followed.hasExpired(now) {
		c.followed = &followedRegistry{
			era:        era,
			made:       now,
			entries:    map[string]map[bitpage.Page]DayRange{ident.DefaultEvent: nil},
			isWhole:    map[string]bool{},
			sheetPages: map[bitpage.Page]bool{},
		}
	}
	return c.followed
}

// addListed takes in the list of all named events.
func (c *RegistryCache) addListed(f *followedRegistry, events []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f.entries = withRoom(f.entries, len(events))
	for _, event := range events {
		if _, known := f.entries[event]; !known {
			f.widen(event, nil)
		}
	}
	f.isListed = true
}

// addWhole takes in the entries of some events that were read from Redis.
func (c *RegistryCache) addWhole(f *followedRegistry, read *Metadata, events []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for page := range read.SheetPages { // an earlier look at Redis may not know them all
		f.addSheetPage(page)
	}
	f.isWhole = withRoom(f.isWhole, len(events))
	for _, event := range events {
		f.widen(event, read.Registry[event])
		f.isWhole[event] = true
	}
}
