package store

import (
	"context"
	"maps"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
)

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
	pages, _ := found.Meta.sheetPages()
	maps.Copy(pages, own)
	lostAt := found.Meta.LostAt
	for i, state := range states {
		lane := bitpage.Lane(i)
		AddSheetPages(pages, state)
		// A lane that has lost its state names no page, so no query would go there and notice.
		laneLostAt, _ := s.NoteLane(ctx, *found, lane, state.Epoch)
		lostAt = max(lostAt, laneLostAt)
	}
	// If Redis refuses, or a writer has added a page meanwhile, the list stays for the next caller to mend.
	s.Redis.Run(ctx, s.setMetaCall(sheetsField, found.Meta.stored[sheetsField], formatSheetPages(pages), lostAt))
	found.SheetPages, found.sheetPagesSpoilt = pages, false
	found.Meta.LostAt = lostAt
	return nil
}

// AddSheetPages adds the pages that have sheets according to their lane's state.
func AddSheetPages(pages map[bitpage.Page]bool, state LaneState) {
	for _, page := range state.SheetPages {
		pages[page] = true
	}
}

// isUnused reports whether the meta and the registry know of no lane and no event.
func (s *Store) isUnused(ctx context.Context) bool {
	found, err := s.ReadMetadata(ctx, ident.DefaultEvent)
	return err == nil && found.Meta.UsedLanes() == 0 && found.NamedEvents == 0 && len(found.Registry[ident.DefaultEvent]) == 0
}
