package query

import (
	"context"
	"errors"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// userFinder is the part of an eventCounter that finds the users themselves. Of the events in sheets
// it reads only those that may have changed since the previous poll, and those that this poll is the first to want.
type userFinder struct {
	// previous is where the poll before stopped, or nil if every event must be read. reached is where this one has.
	previous, reached *sheetsPosition

	// names and patterns are what is wanted.
	names    map[string]struct{}
	patterns map[string]*wantedPattern
	// inSheets has those of the patterns that are put together from their events.
	inSheets ident.Index[*wantedPattern]
	// scansEvents is set if any of those needs all its events.
	scansEvents bool

	// found has the users of each event and union that is chosen to be read, even if it has none.
	found map[string]userPages
}

// wantedPattern is a pattern of which the union is wanted, or each event's users, or both.
type wantedPattern struct {
	isUnion, isByEvent bool
	// isWhole is set if all its events are read, and not only those that may have changed.
	isWhole bool
	// events lists those that have been read.
	events []string
}

// sheetsPosition is how far a poll has seen the sheets of a span change. It is of no use to another span.
type sheetsPosition struct {
	span calendar.Span
	// patterns are those whose sheets were read. Of any other events the position tells nothing.
	patterns []string
	pages    map[sheetPage]read.LogPosition
	// unlogged lists the events that had users elsewhere too: among the pending marks, or in keys of their own.
	unlogged []string
}

type sheetPage struct {
	pattern string
	page    bitpage.Page
}

func newUserFinder(span calendar.Span) *userFinder {
	return &userFinder{
		reached:  &sheetsPosition{span: span, pages: map[sheetPage]read.LogPosition{}},
		names:    map[string]struct{}{},
		patterns: map[string]*wantedPattern{},
		found:    map[string]userPages{},
	}
}

// reserve makes room for so many names. Call it before any is wanted.
func (f *userFinder) reserve(names int) { f.names = make(map[string]struct{}, names) }

// want asks for a selector's users, or for those of each of its events.
// The caller has them as of a position, which may be nil, and needs them only if they have changed since.
func (f *userFinder) want(selector string, byEvent bool, has *sheetsPosition) {
	if f.previous == nil && has != nil && has.span == f.reached.span {
		f.previous = has // the oldest members come first, and most others share their position
	}
	mustRead := has == nil || has != f.previous
	if !ident.IsPattern(selector) {
		f.names[selector] = struct{}{}
		if mustRead {
			f.found[selector] = nil
		}
		return
	}
	if f.patterns[selector] == nil {
		f.patterns[selector] = &wantedPattern{}
	}
	pattern := f.patterns[selector]
	pattern.isByEvent = pattern.isByEvent || byEvent
	pattern.isUnion = pattern.isUnion || !byEvent
	pattern.isWhole = pattern.isWhole || mustRead
}

// planPatterns returns the patterns that are read from sheets event by event, and the unions that are read by themselves.
func (f *userFinder) planPatterns() (inSheets, singles []string) {
	for selector, pattern := range f.patterns {
		if pattern.isByEvent || len(f.patterns) > fewPatterns {
			f.inSheets.Set(selector, pattern)
			inSheets = append(inSheets, selector)
		} else {
			singles = append(singles, selector)
		}
	}
	return inSheets, singles
}

func (f *userFinder) wants(event string) bool {
	_, isWanted := f.names[event]
	return isWanted || f.inSheets.Selects(event)
}

var errChangesUnknown = errors.New("the changes of the sheets are not known")

// chooseEvents decides which events to read from the sheets of some sources.
// The unlogged events are those that have users elsewhere too.
func (f *userFinder) chooseEvents(ctx context.Context, r *Reading, sheets []store.Source, unlogged []string) error {
	f.reached.unlogged = unlogged
	for _, source := range sheets {
		f.reached.patterns = append(f.reached.patterns, source.Event)
	}
	slices.Sort(f.reached.patterns)
	changed, err := f.changedEvents(ctx, r, sheets)
	readsAll := errors.Is(err, errChangesUnknown)
	if readsAll {
		f.previous = nil
	} else if err != nil {
		return err
	}

	for _, event := range slices.Concat(changed, unlogged) {
		if f.wants(event) {
			f.found[event] = nil
		}
		for pattern := range f.inSheets.Selecting(event) {
			pattern.isWhole = pattern.isWhole || pattern.isUnion
		}
	}
	if readsAll {
		for event := range f.names {
			f.found[event] = nil
		}
	}
	for selector, pattern := range f.patterns {
		pattern.isWhole = pattern.isWhole || readsAll
		f.scansEvents = f.scansEvents || (pattern.isWhole && f.inSheets.Get(selector) != nil)
	}
	return nil
}

// changedEvents returns, with repeats, the events whose users may differ from those of the previous poll.
func (f *userFinder) changedEvents(ctx context.Context, r *Reading, sheets []store.Source) ([]string, error) {
	if f.previous == nil || !slices.Equal(f.previous.patterns, f.reached.patterns) {
		return nil, errChangesUnknown
	}
	changed := slices.Clone(f.previous.unlogged)
	plan := read.Plan{Sources: sheets, Order: read.SourceBySource}
	plan.VisitEvents = func(page bitpage.Page, source int, _ read.UsersByEvent, log read.EventLog) error {
		key := sheetPage{pattern: sheets[source].Event, page: page}
		events, isKnown := log.Since(f.previous.pages[key])
		if !isKnown {
			return errChangesUnknown
		}
		changed = append(changed, events...)
		f.reached.pages[key] = log.Position()
		return nil
	}
	if err := r.stored.Read(ctx, plan); err != nil {
		return nil, err
	}
	if len(f.reached.pages) != len(f.previous.pages) {
		return nil, errChangesUnknown
	}
	return changed, nil
}

// addPage takes the chosen events' users from one page of a pattern's sheets.
func (f *userFinder) addPage(key sheetPage, events read.UsersByEvent, log read.EventLog) {
	if f.previous == nil {
		f.reached.pages[key] = log.Position()
	}
	if !f.scansEvents && len(f.found) < len(events) {
		for event, pages := range f.found {
			if users := events[event]; users != "" {
				f.found[event] = append(pages, pageUsers{page: key.page, few: users})
			}
		}
		return
	}
	for event, users := range events {
		if pages, isChosen := f.found[event]; isChosen || f.isInWholePattern(event) {
			f.found[event] = append(pages, pageUsers{page: key.page, few: users})
		}
	}
}

func (f *userFinder) isInWholePattern(event string) bool {
	for pattern := range f.inSheets.Selecting(event) {
		if pattern.isWhole {
			return true
		}
	}
	return false
}

// finish tells the patterns in sheets which of their events have been read, and joins their unions.
func (f *userFinder) finish() {
	if len(f.patterns) == 0 {
		return
	}
	for event := range f.found {
		if ident.IsPattern(event) {
			continue
		}
		for pattern := range f.inSheets.Selecting(event) {
			pattern.events = append(pattern.events, event)
		}
	}
	for selector, pattern := range f.patterns {
		if !pattern.isUnion || !pattern.isWhole || f.inSheets.Get(selector) == nil {
			continue
		}
		lists := make([]userPages, len(pattern.events))
		for i, event := range pattern.events {
			lists[i] = f.found[event]
		}
		f.found[selector] = unionOf(lists)
	}
}
