package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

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

// ReadRepaired reads the metadata, and first rebuilds any part within the scope that Redis has lost.
// It is the one way into a repair of the registry, which has three parts:
//
//   - the list of events, which is rebuilt by SCAN;
//   - the meta's list of the pages that have sheets, which is rebuilt from the lanes' states;
//   - each event's entries, which are rebuilt by trying the name of every page.
//
// Unless something is lost, it costs what ReadMetadata does. If a repair fails,
// it may return the metadata as it is stored beside the error.
func (s *Store) ReadRepaired(ctx context.Context, scope MetadataScope) (Metadata, error) {
	era, seen := s.Registry.entriesOf(scope.Events)
	found, err := s.readMetadata(ctx, scope)
	if err != nil {
		return found, err
	}
	if scope.EventList {
		return s.repairEventList(ctx, found)
	}
	if err := s.repairSheetList(ctx, &found, scope.KnownSheetPages); err != nil {
		return found, err
	}
	if era != found.RegistryEra {
		clear(seen) // an event was dropped; or the whole namespace was lost, which replies warn of
	}
	return s.repairEntries(ctx, found, scope.Events, seen)
}

// repairEntries rebuilds the entries of those events that have lost some.
// seen has, for each event, the entries that this process had seen before it read found.
func (s *Store) repairEntries(
	ctx context.Context, found Metadata, events []string, seen []map[bitpage.Page]DayRange,
) (_ Metadata, err error) {
	rebuilt := map[string]DayRange{} // with the days in sheets that Redis would not record, if any
	for i, event := range events {
		if !s.hasLost(found, event, seen[i]) {
			continue
		}
		s.rollbacks.Add(1)
		rebuilt[event], err = s.rebuild(ctx, found, event)
		if err != nil {
			return found, err
		}
	}
	if len(rebuilt) > 0 {
		found, err = s.ReadMetadata(ctx, events...)
		if err != nil {
			return found, err
		}
		if err := s.repairSheetList(ctx, &found, nil); err != nil { // again, if Redis would not record it
			return found, err
		}
	}
	s.Registry.noteRead(&found, events, seen, len(rebuilt) > 0)
	for event, unrecorded := range rebuilt {
		if unrecorded != (DayRange{}) {
			pages := maps.Clone(found.Registry[event]) // the original is remembered, and must not change
			pages[InSheets] = pages[InSheets].Widened(unrecorded)
			found.Registry[event] = pages
		}
	}
	return found, nil
}

// hasLost reports whether the registry may lack entries of the event.
func (s *Store) hasLost(found Metadata, event string, seen map[bitpage.Page]DayRange) bool {
	if found.Meta.isDamaged(event) || len(found.garbage[event]) > 0 {
		return true
	}
	pages := found.Registry[event]
	mayHaveNarrowed := len(seen) > 0 && !maps.Equal(seen, pages)
	if mayHaveNarrowed && narrowed(seen, pages, found.Policy.Calendar.Oldest(calendar.Day, s.Now()).Date) {
		return true
	}
	if event != ident.DefaultEvent || found.NamedEvents > 0 {
		return false
	}
	// Without named events, only the default one can have opened a lane.
	unexplained := found.Meta.UsedLanes()
	for page := range found.SheetPages {
		unexplained &^= page.Lane.Set()
	}
	for page := range pages {
		unexplained &^= page.Lane.Set()
	}
	// The lane's pages may simply have expired, so a process searches for them only once.
	return unexplained != 0 && !s.rebuilds.searchedForLanes.Swap(true)
}

// rebuilds is what a process remembers of its rebuilding of entries.
type rebuilds struct {
	// searchedForLanes is set once it has looked for the pages of lanes that no entry explains.
	searchedForLanes atomic.Bool

	// lock lets one rebuild run at a time, and guards the rest, which describes the latest one.
	lock  *semaphore.Weighted
	event string
	// goodUntil is the time before which a caller must have asked, to make do with that rebuild.
	goodUntil  time.Time
	unrecorded DayRange
}

// rebuild registers every page of the event that exists. Its days in sheets are
// only a precaution, so if Redis refuses to record them it returns them instead of failing.
func (s *Store) rebuild(ctx context.Context, found Metadata, event string) (unrecorded DayRange, err error) {
	asked := time.Now()
	latest := &s.rebuilds
	if err := s.Redis.Acquire(ctx, latest.lock, 1); err != nil {
		return DayRange{}, err
	}
	defer latest.lock.Release(1)
	if latest.event == event && latest.goodUntil.After(asked) { // another caller rebuilt it while this one waited
		return latest.unrecorded, nil
	}
	pages, err := s.search(ctx, found, event)
	if err != nil {
		return DayRange{}, err
	}
	err = s.writeEntries(ctx, event, found.garbage[event], pages)
	goodUntil := time.Now()
	if err != nil {
		unrecorded = pages[InSheets]
		delete(pages, InSheets)
		if narrowed(pages, found.Registry[event], 0) || !redisrun.CauseOf(err).Answered() {
			return DayRange{}, err
		}
		goodUntil = goodUntil.Add(time.Minute) // or a user who may not write would search for every query
	}
	latest.event = event
	latest.goodUntil = goodUntil
	latest.unrecorded = unrecorded
	if narrowed(pages, found.Registry[event], 0) {
		s.Log.Warn("the registry had lost entries of an event, and was rebuilt from its pages",
			zap.String("key", s.Keys.Registry(event)), zap.Int("pages", len(pages)))
	}
	return unrecorded, nil
}

// writeEntries removes some fields from an event's registry key and adds some entries.
// The event counts as damaged until all of that is done.
func (s *Store) writeEntries(ctx context.Context, event string, garbage []string, pages map[bitpage.Page]DayRange) error {
	keys := []string{s.Keys.Meta(), s.Keys.Events(), s.Keys.Registry(event)}
	fieldLoad := func(field string) redisrun.Load { return redisrun.Load{Args: 1, Bytes: len(field), Commands: 1} }
	entryLoad := func(bitpage.Page) redisrun.Load { return redisrun.Load{Args: 3, Commands: 3} }
	var calls []redisrun.Call
	for fields := range redisrun.Split(garbage, fieldLoad) {
		call := rebuildScript.Call(keys, event, "", len(fields))
		call.Args = redisrun.AppendPointers(call.Args, fields)
		calls = append(calls, call)
	}
	for some := range redisrun.Split(slices.Collect(maps.Keys(pages)), entryLoad) {
		call := rebuildScript.Call(keys, event, "", 0)
		for _, page := range some {
			call.Args = pages[page].AppendEntry(call.Args, page)
		}
		calls = append(calls, call)
	}
	if err := s.Redis.RunAll(ctx, calls); err != nil {
		return err
	}
	return s.Redis.RunOne(ctx, rebuildScript.Call(keys, event, NewToken(), 0))
}

// search tries the name of every day's page that the event can have, which
// unlike SCAN takes no longer in a Redis that is full of other keys.
func (s *Store) search(ctx context.Context, found Metadata, event string) (map[bitpage.Page]DayRange, error) {
	const refsPerBatch = 16 << 10
	possible, err := s.possiblePages(ctx)
	if err != nil {
		return nil, err
	}
	days := s.storedDays(found, DayRange{})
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

// repairEventList finds the events that the list may have lost.
func (s *Store) repairEventList(ctx context.Context, found Metadata) (Metadata, error) {
	if found.Meta.listDamage == "" {
		return found, nil
	}
	key := zap.String("key", s.Keys.Events())
	err := s.relist(ctx, startScan)
	switch {
	case redisrun.NotAllowed(err) && found.Meta.listDamage == maybeDamaged:
		s.Log.Warn("there is no list of named events, and without SCAN rollcall takes it that there never were any", key)
		_ = s.relist(ctx, giveUpScan) // which a user who may not write cannot record
		return found, nil
	case redisrun.NotAllowed(err):
		advice := fmt.Sprintf("Redis key %q has lost events, and finding them needs SCAN: grant +scan, "+
			"or query each event once and then remove the field %s from %q", s.Keys.Events(), damagedListField, s.Keys.Meta())
		return found, redisrun.Advise(redisrun.BadKey, advice, err)
	case err != nil:
		return found, err
	}
	repaired, err := s.ReadEventList(ctx)
	if repaired.NamedEvents > found.NamedEvents {
		s.Log.Warn("the list of events had lost some, and was rebuilt", key, zap.Int("events", repaired.NamedEvents))
	}
	return repaired, err
}

// The cursors with which relist can begin.
const (
	startScan  = "0"
	giveUpScan = ""
)

var globCharacters = regexp.MustCompile(`[*?[\]\\]`)

// relist adds every event that has a registry key to the list, and then records that the list is whole.
func (s *Store) relist(ctx context.Context, cursor string) error {
	keys := []string{s.Keys.Meta(), s.Keys.Events()}
	start := s.Keys.Registry("")
	pattern := globCharacters.ReplaceAllString(start, `\$0`)
	for {
		err := s.Redis.RunOne(ctx, relistScript.Call(keys, cursor, start, pattern), &cursor)
		if err != nil || cursor == "0" {
			return err
		}
	}
}

// RepairRegistry is the background task that repairs what the registry is known to have lost, so that no query has to.
func (s *Store) RepairRegistry(ctx context.Context) error {
	found, err := s.ReadRepaired(ctx, MetadataScope{Events: []string{ident.DefaultEvent}})
	for _, event := range found.Meta.damagedEvents() {
		if redisrun.StopsWork(err) {
			break
		}
		_, eventErr := s.ReadRepaired(ctx, MetadataScope{Events: []string{event}})
		err = errors.Join(err, eventErr)
	}
	if found.Meta.listDamage == surelyDamaged {
		_, listErr := s.ReadRepaired(ctx, MetadataScope{EventList: true})
		err = errors.Join(err, listErr)
	}
	return err
}

// ListsSheetPages reports whether the meta's list of the pages that have sheets is whole, and has the given ones.
// A writer asks about its own, because the list can be rebuilt just before their first write.
func (m *Metadata) ListsSheetPages(pages map[bitpage.Page]bool) bool {
	return !m.sheetListIsDamaged && m.hasSheetPages(pages)
}

// repairSheetList completes found.SheetPages from the lanes, if the list is damaged or lacks one of the known pages.
func (s *Store) repairSheetList(ctx context.Context, found *Metadata, known map[bitpage.Page]bool) error {
	if found.ListsSheetPages(known) {
		return nil
	}
	states, err := s.LaneStates(ctx)
	if err != nil && !s.isUnused(ctx) { // a new namespace must get to work while a shard is down
		return err
	}
	pages := maps.Clone(found.SheetPages)
	maps.Copy(pages, known)
	lostAt := found.Meta.LostAt
	for lane := range bitpage.Lanes {
		for _, page := range states[lane].SheetPages {
			pages[page] = true
		}
		// A lane that has lost its state names no page, so no query would go there and notice.
		laneLostAt, _ := s.NoteLane(ctx, *found, lane, states[lane].Epoch)
		lostAt = max(lostAt, laneLostAt)
	}
	// If Redis refuses, or a writer has added a page meanwhile, the list stays for the next caller to repair.
	s.Redis.Run(ctx, s.setMetaCall(sheetsField, found.Meta.stored[sheetsField], formatSheetPages(pages), lostAt))
	found.AddSheetPages(pages)
	found.sheetListIsDamaged = false
	found.Meta.LostAt = lostAt
	return nil
}

// isUnused reports whether the meta and the registry know of no lane and no event.
func (s *Store) isUnused(ctx context.Context) bool {
	found, err := s.ReadMetadata(ctx, ident.DefaultEvent)
	return err == nil && found.Meta.UsedLanes() == 0 && found.NamedEvents == 0 &&
		len(found.Registry[ident.DefaultEvent]) == 0
}
