package query

import (
	"context"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store/read"
)

// fewNames are read one by one. More would meet the same sheets again and again.
const fewNames = 16

// eventCounter finds the users of many events in one span, each event's apart.
type eventCounter struct {
	cover calendar.Cover
	// wanted is by name, or by pattern for the union of its events.
	wanted map[string]*eventUsers
	// groups is the patterns of which every event is wanted.
	groups []string

	// walked is the patterns whose sheets are read, and singles what is read by itself.
	walked, singles []string
}

type eventUsers struct {
	size  int
	pages bitpage.Pages // nil unless the users themselves are wanted
	// single is set if the event is read by itself, so that its entries in sheets are passed over.
	single bool
}

func (c *eventCounter) want(selector string) *eventUsers {
	if c.wanted[selector] == nil {
		c.wanted[selector] = &eventUsers{}
	}
	return c.wanted[selector]
}

func (c *eventCounter) source(selector string) source { return source{Event: selector, Cover: c.cover} }

func (c *eventCounter) sources(selectors []string) []source {
	sources := make([]source, len(selectors))
	for i, selector := range selectors {
		sources[i] = c.source(selector)
	}
	return sources
}

// plan returns what the reading must be opened for.
func (c *eventCounter) plan() []source {
	groups := indexOf(c.groups)
	var names []string
	for selector := range c.wanted {
		if ident.IsPattern(selector) {
			c.singles = append(c.singles, selector)
		} else if !groups.Selects(selector) {
			names = append(names, selector)
		}
	}
	if c.walked = slices.Clone(c.groups); len(names) > fewNames {
		c.walked, names = append(c.walked, ident.PatternOver(names)), nil
	}
	// No event may be walked twice, and a pattern sorts just before those that it covers.
	slices.SortFunc(c.walked, func(a, b string) int { return strings.Compare(a[:len(a)-1], b[:len(b)-1]) })
	var widest []string
	for _, pattern := range c.walked {
		if len(widest) == 0 || !ident.Selects(widest[len(widest)-1], pattern[:len(pattern)-1]) {
			widest = append(widest, pattern)
		}
	}
	c.walked, c.singles = widest, append(c.singles, names...)
	return c.sources(slices.Concat(c.walked, c.groups, c.singles))
}

func indexOf(selectors []string) *ident.Index[struct{}] {
	index := &ident.Index[struct{}]{}
	for _, selector := range selectors {
		index.Set(selector, struct{}{})
	}
	return index
}

func (c *eventCounter) take(ctx context.Context, r *Reading) error {
	groups := indexOf(c.groups)
	headcountOf := func(event string) *eventUsers {
		if h := c.wanted[event]; h != nil || !groups.Selects(event) {
			return h
		}
		return c.want(event)
	}
	for _, pattern := range c.walked {
		for _, event := range r.view.Owners(c.source(pattern)) {
			if headcountOf(event) != nil {
				c.singles = append(c.singles, event)
			}
		}
	}
	if err := c.takeSingles(ctx, r); err != nil {
		return err
	}
	// An event with pending marks needs its users, since some may be in Redis too.
	walked, pending := indexOf(c.walked), map[string]*eventUsers{}
	for event := range r.local {
		if ident.IsPattern(event) || !walked.Selects(event) {
			continue
		}
		if h := headcountOf(event); h != nil && !h.single {
			h.pages, pending[event] = bitpage.Pages{}, h
		}
	}
	addEvent := func(page bitpage.Page, _ int, event string, users bitpage.Offsets) error {
		if h := headcountOf(event); h != nil && !h.single {
			h.size += users.Len()
			if h.pages != nil {
				h.pages[page] = users.Bitmap()
			}
		}
		return nil
	}
	for _, pattern := range c.walked {
		plan := read.Plan{Sources: []source{c.source(pattern)}, Order: read.SourceBySource, VisitEvent: addEvent}
		if err := r.view.Read(ctx, plan); err != nil {
			return err
		}
	}
	for event, h := range pending {
		for page := range r.local[event] {
			h.add(page, r.appendLocal(nil, c.source(event), page))
		}
	}
	return nil
}

func (c *eventCounter) takeSingles(ctx context.Context, r *Reading) error {
	slices.Sort(c.singles)
	c.singles = slices.Compact(c.singles)
	for _, selector := range c.singles {
		c.wanted[selector].single = true
	}
	sources := c.sources(c.singles)
	return r.walk(ctx, sources, r.pages(sources), func(page bitpage.Page, source int, users bitpage.Parts) error {
		c.wanted[c.singles[source]].add(page, users)
		return nil
	})
}

// add takes in some users of a page. Unless pages is set, it must be all of them.
func (h *eventUsers) add(page bitpage.Page, users bitpage.Parts) {
	switch {
	case len(users) == 0:
	case h.pages == nil:
		h.size += bitpage.UnionSize(users)
	default:
		if known := h.pages[page]; known != nil {
			h.size, users = h.size-int(known.GetCardinality()), append(users, known)
		}
		h.pages[page] = bitpage.Union(users)
		h.size += int(h.pages[page].GetCardinality())
	}
}

// sizes has every name among the selectors, and the events with users that their patterns match.
func (c *eventCounter) sizes(selectors []string) map[string]int {
	sizes, patterns := make(map[string]int, len(selectors)), &ident.Index[struct{}]{}
	for _, selector := range selectors {
		if ident.IsPattern(selector) {
			patterns.Set(selector, struct{}{})
		} else {
			sizes[selector] = c.wanted[selector].size
		}
	}
	for event, h := range c.wanted {
		if h.size > 0 && !ident.IsPattern(event) && patterns.Selects(event) {
			sizes[event] = h.size
		}
	}
	return sizes
}
