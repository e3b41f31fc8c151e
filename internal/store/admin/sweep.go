package admin

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/sweep.lua
	sweepLua string

	sweepScript = newStepScript(store.RewriteLua, store.SummaryLua, sweepLua)
)

// sweep takes some users, or a whole event, out of one page of every bucket.
// It does not look at the journal, so the lane must have been folded.
type sweep struct {
	store     *store.Store
	session   *store.Session
	inventory *store.Inventory
	page      bitpage.Page
	event     string          // "" for all events
	users     *roaring.Bitmap // nil for everybody

	// found gathers those of the users who were there. It is nil if users is.
	found *roaring.Bitmap
	// stillErasing is the members that the lane's set of unfinished erases must have for a script to run.
	stillErasing []string
	// clearBridge, if it is set, is called with the minutes in which the default event may have held the users.
	clearBridge func(ctx context.Context, minutes []int64) error

	// damage is the first bad key. It is reported at the end, so that it keeps the users in no other key.
	damage error
}

func (s *sweep) run(ctx context.Context) error {
	if err := s.deleteSummaries(ctx); err != nil {
		return err
	}
	for refs := range s.inventory.Walk(store.PagesPerTrip, store.EveryBucket).Batches(s.page) {
		if err := s.clear(ctx, refs); err != nil {
			return err
		}
	}
	return s.damage
}

func (s *sweep) clear(ctx context.Context, refs []store.Ref) error {
	if s.users == nil {
		sheets, err := s.deleteOwnKeys(ctx, refs)
		if err != nil {
			return err
		}
		refs = sheets
	}
	_, err := s.store.Rewrite(ctx, store.NewStoredPages(refs, store.WantToRemove(s.users)), store.Rewrite{
		Edit:     s.removeUsers,
		NewCall:  s.clearCall,
		Session:  s.session,
		Attempts: redisrun.MaxConflicts,
	})
	return err
}

func (s *sweep) clearCall(lane bitpage.Lane) redisrun.Call {
	erasingKey := s.store.Keys.Erasing(lane)
	if s.event != "" {
		erasingKey = s.store.Keys.ErasingFrom(lane)
	}
	return stepCall(s.session, sweepScript, "clear", []string{erasingKey}, strings.Join(s.stillErasing, "\n"))
}

// deleteOwnKeys deletes the event's plain and packed keys, and returns the sheets among refs, which other events share.
// Deleting needs no read, so it simply tries every unlisted bucket too.
func (s *sweep) deleteOwnKeys(ctx context.Context, refs []store.Ref) (sheets []store.Ref, err error) {
	var keys []string
	for todo := slices.Clone(refs); len(todo) > 0; todo = todo[1:] {
		ref := todo[0]
		if ref.Sheet {
			sheets = append(sheets, ref)
			continue
		}
		keys = s.store.Keys.AppendPageKeys(keys, ref.Location())
		todo = store.AppendRefs(todo, ref, s.inventory.Unlisted(ref.Bucket))
	}
	load := func(key string) redisrun.Load { return redisrun.Load{Args: 1, Bytes: len(key), Commands: 2} }
	var calls []redisrun.Call
	for some := range redisrun.Split(keys, load) {
		calls = append(calls, stepCall(s.session, sweepScript, "delete", some))
	}
	_, err = s.session.Run(ctx, calls...)
	return sheets, err
}

// removeUsers returns the replacements for the pages that hold any of the users.
//
// Those pages are the only way to find the users in unlisted buckets and in the bridge's keys.
// So it clears both first, and a sweep that is cut short finds them again.
func (s *sweep) removeUsers(ctx context.Context, pages []*store.StoredPage) ([]store.Replacement, error) {
	var replacements []store.Replacement
	var unlisted []store.Ref
	var bridgedMinutes []int64
	for _, page := range pages {
		if page.Err != nil {
			s.noteBadKey(ctx, page)
			continue
		}
		value, plainBits := page.Without(s.event, s.users, s.found)
		if value == nil && plainBits == "" {
			continue
		}
		ref := page.Ref
		replacements = appendRemoval(replacements, page, value, plainBits)
		unlisted = store.AppendRefs(unlisted, ref, s.inventory.Unlisted(ref.Bucket))
		if ref.Bucket.Tier == calendar.Minute && (ref.Event == ident.DefaultEvent || ref.Sheet) {
			bridgedMinutes = append(bridgedMinutes, ref.Bucket.Start)
		}
	}
	if err := s.clear(ctx, unlisted); err != nil {
		return nil, err
	}
	if s.clearBridge != nil && len(bridgedMinutes) > 0 {
		if err := s.clearBridge(ctx, bridgedMinutes); err != nil {
			return nil, err
		}
	}
	return replacements, nil
}

func (s *sweep) noteBadKey(ctx context.Context, page *store.StoredPage) {
	s.damage = cmp.Or(s.damage, page.Err)
	if page.Damaged {
		// If this fails, the next query of the page notes the loss.
		_ = s.store.NoteLoss(ctx, s.inventory.Metadata.Meta.Epoch, s.store.LossOf(page.Ref.Bucket))
	}
}

// appendRemoval appends the replacements that give a page a new packed value and clear bits of its plain key.
// Many bits take several, to bound a script's work. They all check the same header, so only the last has the value.
func appendRemoval(
	all []store.Replacement, page *store.StoredPage, value []byte, bits bitpage.Offsets,
) []store.Replacement {
	const mostBytes = 900 * bitpage.OffsetBytes
	replacement := func(value []byte, bits bitpage.Offsets) store.Replacement {
		return store.Replacement{
			Page:  page,
			Value: value,
			Args:  []any{string(bits)},
			Load:  redisrun.Load{Bytes: len(bits), Commands: 2 * bits.Len()},
		}
	}
	for len(bits) > mostBytes {
		all = append(all, replacement(nil, bits[:mostBytes]))
		bits = bits[mostBytes:]
	}
	return append(all, replacement(value, bits))
}
