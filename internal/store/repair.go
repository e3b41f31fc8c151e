package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	//go:embed lua/state.lua
	stateLua string
	//go:embed lua/exists.lua
	existsLua string
	//go:embed lua/rebuild.lua
	rebuildLua string
	//go:embed lua/relist.lua
	relistLua string

	stateScript   = NewScript(stateLua)
	existsScript  = NewScript(existsLua)
	rebuildScript = NewScript(RegistryLua, rebuildLua)
	relistScript  = NewScript(RegistryLua, relistLua)
)

// ReadRepairedMetadata is ReadMetadata, after rebuilding whatever the events' registry entries have lost.
// The extra calls, which may be nil, share its first round trip.
func (s *Store) ReadRepairedMetadata(ctx context.Context, events []string, riders *ExtraCalls) (Metadata, error) {
	era, seen := s.witness.recall(events)
	found, err := s.readMetadata(ctx, false, events, riders)
	if err == nil {
		err = s.MendSheetPages(ctx, &found, nil)
	}
	if err != nil {
		return found, err
	}
	rebuilt := map[string]DayRange{} // the days in sheets that Redis would not record, if any
	for i, event := range events {
		if era != found.RegistryEra {
			seen[i] = nil // an event was dropped; or the whole namespace was lost, which replies warn of
		}
		if s.hasLost(found, event, seen[i]) {
			s.Setbacks.Add(1)
			if rebuilt[event], err = s.rebuild(ctx, found, event); err != nil {
				return found, err
			}
		}
	}
	if len(rebuilt) > 0 {
		if found, err = s.ReadMetadata(ctx, events...); err == nil {
			err = s.MendSheetPages(ctx, &found, nil) // again, if Redis would not record it
		}
		if err != nil {
			return found, err
		}
	}
	for i, event := range events {
		if len(rebuilt) > 0 || !maps.Equal(seen[i], found.Registry[event]) {
			s.witness.see(found.RegistryEra, event, found.Registry[event])
		}
	}
	for event, unrecorded := range rebuilt {
		if unrecorded != (DayRange{}) {
			pages := maps.Clone(found.Registry[event]) // the witness has the original
			pages[InSheets], found.Registry[event] = pages[InSheets].Widened(unrecorded), pages
		}
	}
	return found, nil
}

func (s *Store) hasLost(found Metadata, event string, seen map[bitpage.Page]DayRange) bool {
	pages := found.Registry[event]
	if found.Meta.isDamaged(event) || len(found.garbage[event]) > 0 ||
		(!maps.Equal(seen, pages) && narrowed(seen, pages, found.Policy.Calendar.Oldest(calendar.Day, s.Now()).Date)) {
		return true
	}
	if event != ident.DefaultEvent || found.NamedEvents > 0 {
		return false
	}
	// Nothing else can have opened a lane. Its pages may have expired, so this is asked only once.
	var explained [bitpage.Lanes + 1]bool
	for page := range found.SheetPages {
		explained[page.Lane] = true
	}
	for page := range pages {
		explained[page.Lane] = true
	}
	for lane := range bitpage.Lanes {
		if !explained[lane] && found.Meta.LaneEpochs[lane] != "" {
			return !s.searchedForLanes.Swap(true)
		}
	}
	return false
}

// rebuild registers every page of the event that exists. Its days in sheets are
// only a precaution, so if Redis refuses to record them it returns them instead of failing.
func (s *Store) rebuild(ctx context.Context, found Metadata, event string) (unrecorded DayRange, err error) {
	asked := time.Now()
	if err := s.Redis.Acquire(ctx, s.rebuilding, 1); err != nil {
		return DayRange{}, err
	}
	defer s.rebuilding.Release(1)
	if s.lastRebuild.event == event && s.lastRebuild.holdsUntil.After(asked) { // another caller rebuilt it while this one waited
		return s.lastRebuild.unrecorded, nil
	}
	pages, err := s.search(ctx, found, event)
	if err != nil {
		return DayRange{}, err
	}
	keys := []string{s.Keys.Meta(), s.Keys.Events(), s.Keys.Registry(event)}
	var calls []redisrun.Call
	for some := range redisrun.Split(found.garbage[event], func(field string) redisrun.Load { return redisrun.Load{Args: 1, Bytes: len(field), Commands: 1} }) {
		calls = append(calls, rebuildScript.Call(keys, redisrun.AppendPointers([]any{event, "", len(some)}, some)...))
	}
	for some := range redisrun.Split(slices.Collect(maps.Keys(pages)), func(bitpage.Page) redisrun.Load { return redisrun.Load{Args: 3, Commands: 3} }) {
		c := rebuildScript.Call(keys, event, "", 0)
		for _, page := range some {
			c.Args = pages[page].AppendEntry(c.Args, page)
		}
		calls = append(calls, c)
	}
	if err = s.Redis.RunAll(ctx, calls); err == nil {
		err = s.Redis.RunOne(ctx, rebuildScript.Call(keys, event, NewToken(), 0))
	}
	holdsUntil := time.Now()
	if err != nil {
		unrecorded, holdsUntil = pages[InSheets], holdsUntil.Add(time.Minute)
		if delete(pages, InSheets); narrowed(pages, found.Registry[event], 0) || !redisrun.CauseOf(err).Answered() {
			return DayRange{}, err
		}
	}
	s.lastRebuild.event, s.lastRebuild.holdsUntil, s.lastRebuild.unrecorded = event, holdsUntil, unrecorded
	if narrowed(pages, found.Registry[event], 0) {
		s.Log.Warn("the registry had lost entries of an event, and was rebuilt from its pages",
			zap.String("key", s.Keys.Registry(event)), zap.Int("pages", len(pages)))
	}
	return unrecorded, nil
}

// search tries the name of every day's page that the event can have, which
// unlike SCAN takes no longer in a Redis that is full of other keys.
func (s *Store) search(ctx context.Context, found Metadata, event string) (map[bitpage.Page]DayRange, error) {
	const refsPerBatch = 16 << 10
	possible, err := s.possiblePages(ctx)
	if err != nil {
		return nil, err
	}
	days := s.StoredDays(found, DayRange{})
	pages := map[bitpage.Page]DayRange{}
	if len(found.SheetPages) > 0 { // looking inside every sheet would take far longer than trying them at each query
		pages[InSheets] = DayRange{days[0].Date, days[len(days)-1].Date}
	}
	walk := inventoryOfDays(event, possible, days).Walk(refsPerBatch, EveryBucket)
	for refs := range walk.Batches(possible...) {
		existing, err := s.existingPages(ctx, refs)
		if err != nil {
			return nil, err
		}
		for _, ref := range existing {
			pages[ref.Page] = pages[ref.Page].Widened(DayRange{ref.Bucket.Date, ref.Bucket.Date})
		}
	}
	return pages, nil
}

// existingPages returns those of one event's day pages that have a packed or a plain key. It may repeat one.
func (s *Store) existingPages(ctx context.Context, refs []Ref) (existing []Ref, err error) {
	const keysPerPage = 2
	keyBytes := len(s.Keys.Packed(refs[0].Location()))
	load := func(Ref) redisrun.Load {
		return redisrun.Load{Args: keysPerPage, Bytes: keysPerPage * keyBytes, Commands: keysPerPage}
	}
	var calls []redisrun.Call
	var asked [][]Ref
	for _, some := range SplitByLane(refs, func(ref Ref) bitpage.Lane { return ref.Page.Lane }, load) {
		var keys []string
		for _, ref := range some {
			keys = s.Keys.AppendPageKeys(keys, ref.Location())
		}
		calls = append(calls, existsScript.Call(keys))
		asked = append(asked, some)
	}
	for i, result := range s.Redis.Run(ctx, calls...) {
		var keyNumbers []int64
		if err := result.Scan(&keyNumbers); err != nil {
			return nil, err
		}
		for _, number := range keyNumbers {
			existing = append(existing, asked[i][number/keysPerPage])
		}
	}
	return existing, nil
}

func (s *Store) possiblePages(ctx context.Context) (pages []bitpage.Page, err error) {
	states, err := s.LaneStates(ctx)
	if err != nil {
		return nil, err
	}
	for i, state := range states {
		first, end, step := i*bitpage.Bits, ident.SmallLimit, bitpage.SmallLanes*bitpage.Bits
		if bitpage.Lane(i).HoldsNames() {
			first, end, step = 0, int(state.Ordinals), bitpage.Bits
		}
		for position := first; state.Epoch != "" && position < end; position += step {
			pages = append(pages, bitpage.BitIn(bitpage.Lane(i), uint32(position)).Page)
		}
	}
	return pages, nil
}

// ReadRepairedEventList is ReadEventList, after finding the events that the list may have lost.
func (s *Store) ReadRepairedEventList(ctx context.Context) (Metadata, error) {
	found, err := s.ReadEventList(ctx)
	damage := found.Meta.listDamage
	if err != nil || damage == "" {
		return found, err
	}
	err = s.relist(ctx, "0")
	if redisrun.NotAllowed(err) {
		if damage != "maybe" {
			return found, redisrun.Advise(redisrun.BadKey, fmt.Sprintf("Redis key %q has lost events, and finding them needs SCAN: grant +scan, "+
				"or query each event once and then remove the field %s from %q", s.Keys.Events(), damagedListField, s.Keys.Meta()), err)
		}
		s.Log.Warn("there is no list of named events, and without SCAN rollcall takes it that there never were any", zap.String("key", s.Keys.Events()))
		_ = s.relist(ctx, "") // which a user who may not write cannot note
		return found, nil
	} else if err != nil {
		return found, err
	}
	before := found.NamedEvents
	if found, err = s.ReadEventList(ctx); found.NamedEvents > before {
		s.Log.Warn("the list of events had lost some, and was rebuilt", zap.String("key", s.Keys.Events()), zap.Int("events", found.NamedEvents))
	}
	return found, err
}

var globCharacters = regexp.MustCompile(`[*?[\]\\]`)

func (s *Store) relist(ctx context.Context, cursor string) error {
	start := s.Keys.Registry("")
	for {
		c := relistScript.Call([]string{s.Keys.Meta(), s.Keys.Events()}, cursor, start, globCharacters.ReplaceAllString(start, `\$0`))
		if err := s.Redis.RunOne(ctx, c, &cursor); err != nil || cursor == "0" {
			return err
		}
	}
}

// Mend rebuilds what the registry is known to have lost, so that no query has to.
func (s *Store) Mend(ctx context.Context) error {
	found, err := s.ReadRepairedMetadata(ctx, []string{ident.DefaultEvent}, nil)
	for _, event := range found.Meta.damagedEvents() {
		if !redisrun.StopsWork(err) {
			_, eventErr := s.ReadRepairedMetadata(ctx, []string{event}, nil)
			err = errors.Join(err, eventErr)
		}
	}
	if found.Meta.listDamage == "surely" {
		_, listErr := s.ReadRepairedEventList(ctx)
		err = errors.Join(err, listErr)
	}
	return err
}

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
		for _, page := range state.SheetPages {
			pages[page] = true
		}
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

// isUnused reports whether the meta and the registry know of no lane and no event.
func (s *Store) isUnused(ctx context.Context) bool {
	found, err := s.ReadMetadata(ctx, ident.DefaultEvent)
	return err == nil && found.Meta.UsedLanes() == 0 && found.NamedEvents == 0 && len(found.Registry[ident.DefaultEvent]) == 0
}
