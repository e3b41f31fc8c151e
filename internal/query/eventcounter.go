package query

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

const (
	// fewEvents is up to how many events are read one by one. More need nearly every sheet, and so are read by a pattern over them.
	fewEvents = 2 * bitpage.Slots
	// fewPatterns is the same for the patterns whose users are wanted. Each that is read costs a pass over its sheets.
	fewPatterns = 8
)

// eventCounter finds the users of many events in one span, each event's apart. Small events share
// sheets, so it reads the sheets of a whole pattern once, and only the other events one by one.
type eventCounter struct {
	cover calendar.Cover
	// wanted is the names whose count was asked for, and the patterns that were for the union of their events.
	wanted []string
	// groups is the patterns of which every event's count is wanted.
	groups []string

	// sheets is the patterns whose sheets are read, and singles what is read by itself. Both are set by plan.
	sheets, singles []string

	// counts has the number of users of all that is wanted and has any, and of any other events in the sheets.
	counts map[string]int
	// users finds the users themselves, of the selectors for which they are wanted. It knows no filter.
	users *userFinder
}

func newEventCounter(cover calendar.Cover) *eventCounter {
	return &eventCounter{cover: cover, users: newUserFinder(cover.Span)}
}

// wantCount asks for the number of a selector's users.
func (c *eventCounter) wantCount(selector string) { c.wanted = append(c.wanted, selector) }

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
	patterns, singles := c.users.planPatterns()
	if len(patterns) > fewPatterns {
		patterns = []string{ident.PatternOver(patterns)}
	}
	c.singles = singles
	patterns = append(patterns, c.groups...)

	inPatterns := indexOf(patterns)
	names := make([]string, 0, len(c.wanted)+len(c.users.names)) // of the events that are in none of the patterns
	slices.Sort(c.wanted)
	c.wanted = slices.Compact(c.wanted)
	for _, selector := range c.wanted {
		_, isAmongUsers := c.users.names[selector]
		if ident.IsPattern(selector) {
			c.singles = append(c.singles, selector)
		} else if !isAmongUsers && !inPatterns.Selects(selector) {
			names = append(names, selector)
		}
	}
	for event := range c.users.names {
		if !inPatterns.Selects(event) {
			names = append(names, event)
		}
	}
	if len(names) > fewEvents {
		patterns = append(patterns, ident.PatternOver(names))
	} else {
		slices.Sort(names)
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
	if len(c.sheets) > 0 {
		if err := c.readSheets(ctx, r); err != nil {
			return err
		}
	}
	if c.counts == nil {
		c.counts = make(map[string]int, len(c.singles))
	}
	if err := c.readSingles(ctx, r); err != nil {
		return err
	}
	c.users.finish()
	return nil
}

// owners returns the wanted events that have keys of their own beside the sheets.
func (c *eventCounter) owners(r *Reading) (owners []string) {
	groups := indexOf(c.groups)
	for _, pattern := range c.sheets {
		for _, event := range r.stored.Owners(c.source(pattern)) {
			_, isCounted := slices.BinarySearch(c.wanted, event)
			if isCounted || groups.Selects(event) || c.users.wants(event) {
				owners = append(owners, event)
			}
		}
	}
	return owners
}

// readSheets finds the users of the patterns' events, as far as sheets and pending marks have them.
// It leaves the events with keys of their own to be read by themselves.
func (c *eventCounter) readSheets(ctx context.Context, r *Reading) error {
	sheets := c.sources(c.sheets)
	owners := c.owners(r)
	c.singles = append(c.singles, owners...)
	pending := c.pendingInSheets(r)
	countsEvents := len(c.wanted)+len(c.groups) > 0
	findsUsers := len(c.users.names)+len(c.users.patterns) > 0
	if findsUsers {
		unlogged := owners
		for _, events := range pending {
			unlogged = slices.AppendSeq(unlogged, maps.Keys(events))
		}
		if err := c.users.chooseEvents(ctx, r, sheets, unlogged); err != nil {
			return err
		}
	}

	plan := read.Plan{Sources: sheets, Order: read.SourceBySource}
	plan.VisitEvents = func(page bitpage.Page, source int, events read.UsersByEvent, log read.EventLog) error {
		if countsEvents {
			c.countPage(events, log, pending[page], r.Mask(page))
		}
		if findsUsers {
			c.users.addPage(sheetPage{pattern: c.sheets[source], page: page}, events, log)
		}
		return nil
	}
	if err := r.stored.Read(ctx, plan); err != nil {
		return err
	}

	if c.counts == nil {
		c.counts = map[string]int{}
	}
	for page, events := range pending {
		for event, marked := range events {
			c.counts[event] += int(marked.GetCardinality())
			if pages, isChosen := c.users.found[event]; isChosen {
				c.users.found[event] = pages.with(page, bitpage.OffsetsOf(marked))
			}
		}
	}
	return nil
}

// countPage counts the stored users of one page, apart from those who are pending too.
// The pending users must have passed the mask.
func (c *eventCounter) countPage(events read.UsersByEvent, log read.EventLog, pending map[string]*roaring.Bitmap, mask *Mask) {
	if c.counts == nil {
		c.counts = make(map[string]int, len(events))
	}
	if mask == nil {
		for event, users := range events {
			c.counts[event] += users.Len()
		}
	} else if !mask.letsNobodyPass() {
		for event, count := range log.CountEach(events, mask.fingerprint(), mask.CountFew) {
			c.counts[event] += count
		}
	}
	for event, marked := range pending {
		c.counts[event] -= countAmong(marked, events[event])
	}
}

// pendingInSheets returns the undelivered marks of the events whose sheets are read, by page and event.
func (c *eventCounter) pendingInSheets(r *Reading) map[bitpage.Page]map[string]*roaring.Bitmap {
	sheets := indexOf(c.sheets)
	pending := map[bitpage.Page]map[string]*roaring.Bitmap{}
	for event, pages := range r.pending {
		if ident.IsPattern(event) || !sheets.Selects(event) {
			continue
		}
		for page := range pages {
			parts := r.appendPending(nil, c.source(event), page)
			if len(parts) == 0 {
				continue
			}
			marked := r.Mask(page).Apply(bitpage.Union(parts))
			if marked.IsEmpty() {
				continue
			}
			if pending[page] == nil {
				pending[page] = map[string]*roaring.Bitmap{}
			}
			pending[page][event] = marked
		}
	}
	return pending
}

// countAmong returns how many of some users are among the stored ones.
func countAmong(users *roaring.Bitmap, stored bitpage.Offsets) (count int) {
	for user := range roaring.Values(users) {
		if stored.Has(user) {
			count++
		}
	}
	return count
}

// readSingles replaces what the sheets have told of the singles.
func (c *eventCounter) readSingles(ctx context.Context, r *Reading) error {
	if len(c.singles) == 0 {
		return nil
	}
	slices.Sort(c.singles)
	c.singles = slices.Compact(c.singles)
	for _, selector := range c.singles {
		delete(c.counts, selector)
		if c.users.patterns[selector] != nil || (!ident.IsPattern(selector) && c.users.wants(selector)) {
			c.users.found[selector] = nil
		}
	}
	sources := c.sources(c.singles)
	return r.walkUnmasked(ctx, sources, r.Pages(sources), nil, func(page bitpage.Page, source int, parts bitpage.Parts) error {
		if len(parts) == 0 {
			return nil
		}
		selector := c.singles[source]
		if pages, isWanted := c.users.found[selector]; isWanted {
			users := bitpage.Union(parts)
			if !users.IsEmpty() {
				c.users.found[selector] = append(pages, pageUsers{page: page, many: users})
			}
			parts = bitpage.Parts{users}
		}
		if count := r.Mask(page).Count(parts); count > 0 {
			c.counts[selector] += count
		}
		return nil
	})
}

// countsOf has every name among the selectors, and the events with users that their patterns match.
// It may be the counter's own map.
func (c *eventCounter) countsOf(selectors []string) map[string]int {
	if len(c.wanted) == 0 && slices.Equal(selectors, c.sheets) { // nothing else was counted
		return c.counts
	}
	counts := make(map[string]int, len(selectors))
	var patterns []string
	for _, selector := range selectors {
		if ident.IsPattern(selector) {
			patterns = append(patterns, selector)
		} else {
			counts[selector] = c.counts[selector]
		}
	}
	if len(patterns) == 0 {
		return counts
	}
	index := indexOf(patterns)
	for event, count := range c.counts {
		if !ident.IsPattern(event) && index.Selects(event) {
			counts[event] = count
		}
	}
	return counts
}
