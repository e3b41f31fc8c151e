package store

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
)

// parseSheetPages reads the meta's list. Unless its count is right it is spoilt, and may lack pages.
func parseSheetPages(meta map[string]string) (pages map[bitpage.Page]bool, spoilt bool) {
	pages = map[bitpage.Page]bool{}
	count, fields, _ := strings.Cut(meta[sheetsField], " ")
	for field := range strings.FieldsSeq(fields) {
		if page, ok := parsePageField(field); ok && page != InSheets {
			pages[page] = true
		}
	}
	return pages, count != strconv.Itoa(len(pages))
}

func formatSheetPages(pages map[bitpage.Page]bool) string {
	fields := []string{strconv.Itoa(len(pages))}
	for _, page := range slices.SortedFunc(maps.Keys(pages), bitpage.Page.Compare) {
		fields = append(fields, pageField(page))
	}
	return strings.Join(fields, " ")
}

// AppendSheetPage appends what lua/note_sheets.lua takes for a page.
func AppendSheetPage(args []any, page bitpage.Page) []any { return append(args, pageField(page)) }

// MendSheetPages completes the survey's SheetPages from the lanes, if the list is
// spoilt or lacks one of the caller's own pages. Otherwise it does no I/O.
// A writer passes its own because a list can be rebuilt just before their first write.
func (s *Store) MendSheetPages(ctx context.Context, found *Metadata, own map[bitpage.Page]bool) error {
	whole := !found.sheetPagesSpoilt
	for page := range own {
		whole = whole && found.SheetPages[page]
	}
	if whole {
		return nil
	}
	states, err := s.LaneStates(ctx)
	if err != nil && !s.isUnused(ctx) { // a new namespace must get to work while a shard is down
		return err
	}
	pages, _ := parseSheetPages(found.Meta)
	maps.Copy(pages, own)
	lostAt := found.Recorded("lost_at")
	for i, state := range states {
		lane := bitpage.Lane(i)
		AddSheetPages(pages, lane, state)
		// A lane that has lost its state names no page, so no query would go there and notice.
		laneLostAt, _ := s.NoteLane(ctx, *found, lane, state["epoch"])
		lostAt = max(lostAt, laneLostAt)
	}
	// If Redis refuses, or a writer has added a page meanwhile, the list stays for the next caller to mend.
	s.Redis.Run(ctx, s.SetMetaCall(sheetsField, found.Meta[sheetsField], formatSheetPages(pages), lostAt))
	found.SheetPages, found.sheetPagesSpoilt = pages, false
	if lostAt > found.Recorded("lost_at") {
		found.Meta = maps.Clone(found.Meta)
		found.Meta["lost_at"] = strconv.FormatInt(lostAt, 10)
	}
	return nil
}

// AddSheetPages adds the pages that have sheets according to their lane's state.
func AddSheetPages(pages map[bitpage.Page]bool, lane bitpage.Lane, state map[string]string) {
	for field := range state {
		digits, isPage := strings.CutPrefix(field, laneSheetsField)
		if number, err := strconv.ParseUint(digits, 10, 16); isPage && err == nil {
			pages[bitpage.Page{Lane: lane, Number: uint16(number)}] = true
		}
	}
}

// isUnused reports whether the meta and the registry know of no lane and no event.
func (s *Store) isUnused(ctx context.Context) bool {
	found, err := s.ReadMetadata(ctx, false, ident.DefaultEvent)
	return err == nil && found.UsedLanes() == 0 && found.NamedEvents == 0 && len(found.Registry[ident.DefaultEvent]) == 0
}
