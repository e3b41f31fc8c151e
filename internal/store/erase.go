package store

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

var (
	eraseScript         = loadScript("erase")
	announceEraseScript = loadScript("announce_erase")
)

// eraser is one attempt to erase one user.
type eraser struct {
	store   *Store
	lane    Lane
	token   string
	receipt int64
}

// Erase removes a valid ID from every page and from the dictionary, and from
// the bridge's keys unless bridge is nil. It logs the erase first, so that no
// writer can put the user back. After an error it is safe to call again.
func (s *Store) Erase(ctx context.Context, id string, bridge *Bridge) (err error) {
	const attempts = 3
	for range attempts {
		e := &eraser{store: s, lane: LaneOf(id), token: newToken()}
		if err = e.erase(ctx, id, bridge); CauseOf(err) != CauseStale {
			break
		}
	}
	return err
}

// FinishErasing completes the erases of names that were cut short.
func (s *Store) FinishErasing(ctx context.Context) error {
	dictionary, _, err := s.LookUp(ctx, nil)
	for partition, view := range dictionary.partitions {
		if err == nil && len(view.erasing) > 0 {
			e := &eraser{store: s, lane: partitionLane(partition), token: newToken()}
			// An empty step first, so that the receipt covers the reading of the ordinals.
			if _, err = e.step(ctx, "clear", nil); err == nil {
				err = e.clearSetAside(ctx)
			}
		}
	}
	return err
}

func (e *eraser) erase(ctx context.Context, id string, bridge *Bridge) error {
	s := e.store
	cal, err := s.Calendar(ctx)
	if err != nil {
		return err
	}
	sum, name := digestOf([]byte(id)), id
	small, isSmall := ident.Small(id)
	if isSmall {
		name = ""
	}
	logKeep := cal.Keep[calendar.Day] + 48*time.Hour
	keys := []string{s.keys.eraseLog(e.lane), s.keys.ordinals(e.lane), s.keys.erasing(e.lane)}
	if _, err := e.step(ctx, "begin", keys, hex.EncodeToString(sum[:]), name, int64(logKeep.Seconds())); err != nil {
		return err
	}

	// At once, before another process takes the bits in, and again at the end,
	// for a flush that was about to mirror them.
	if err := bridge.clear(ctx, id); err != nil {
		return err
	}
	if isSmall {
		err = e.clearEverywhere(ctx, SmallBit(small))
	} else {
		err = e.clearSetAside(ctx)
	}
	if callsOff(err) {
		return err
	}
	_, announceErr := s.runOne(ctx, call{announceEraseScript, []string{s.keys.meta()}, []any{e.token}})
	if err := cmp.Or(err, announceErr, bridge.clear(ctx, id)); err != nil {
		return err
	}
	return s.settleReceipt(ctx, s.keys.receipt(e.lane, e.token), e.receipt)
}

// clearSetAside removes every ordinal of the lane that is being erased, and then its name.
func (e *eraser) clearSetAside(ctx context.Context) error {
	found := e.store.lookUp(ctx, nil, [Partitions]proofs{})
	if err := found.errs[e.lane.partition()]; err != nil {
		return err
	}
	var ordinals []any
	var damage error
	for page, offsets := range found.dictionary.partitions[e.lane.partition()].erasing {
		for offset := range roaring.Values(offsets) {
			if damage = weightier(damage, e.clearEverywhere(ctx, Bit{page, offset})); callsOff(damage) {
				return damage
			}
			ordinals = append(ordinals, page.Base()+offset)
		}
	}
	if damage != nil {
		return damage
	}
	_, err := e.step(ctx, "finish", []string{e.store.keys.names(e.lane), e.store.keys.erasing(e.lane)}, ordinals...)
	return err
}

func (e *eraser) step(ctx context.Context, name string, keys []string, args ...any) (reply, error) {
	k := e.store.keys
	answer, err := e.store.runOne(ctx, call{
		eraseScript,
		append([]string{k.state(e.lane), k.receipt(e.lane, e.token)}, keys...),
		append([]any{name, e.receipt, e.token}, args...),
	})
	if err != nil {
		return nil, err
	}
	e.receipt = answer.int(0)
	return answer.list(1), nil
}

// clearEverywhere looks at every tier by itself, since a flush that failed
// half way may have left a user in a minute but not in its day.
func (e *eraser) clearEverywhere(ctx context.Context, bit Bit) error {
	// Read after the erase was logged, so it lists every page that may hold the user.
	found, err := e.store.survey(ctx, true)
	if err != nil {
		return err
	}
	var buckets []calendar.Bucket
	now := e.store.config.Now()
	for _, tier := range calendar.Tiers {
		buckets = append(buckets, found.Stored(tier, now)...)
	}
	var damage error // one bad key does not keep the user in all the others
	for events := range slices.Chunk(append(found.eventNames, ident.DefaultEvent), eventsPerScript) {
		if damage = weightier(damage, e.clearEvents(ctx, events, bit, buckets)); callsOff(damage) {
			break
		}
	}
	return damage
}

func (e *eraser) clearEvents(ctx context.Context, events []string, bit Bit, buckets []calendar.Bucket) error {
	view, err := e.store.View(ctx, events...)
	if half := len(events) / 2; CauseOf(err) == CauseBadKey && half > 0 {
		return weightier(e.clearEvents(ctx, events[:half], bit, buckets), e.clearEvents(ctx, events[half:], bit, buckets))
	} else if err != nil {
		return err
	}
	var refs []Ref
	for i, event := range events {
		if refs = view.AppendRefs(refs, event, bit.Page, buckets); len(refs) < 4*PagesPerTrip && i < len(events)-1 {
			continue
		}
		for some := range slices.Chunk(refs, PagesPerTrip) {
			if err = weightier(err, e.clear(ctx, some, bit.Offset)); callsOff(err) {
				return err
			}
		}
		refs = refs[:0]
	}
	return err
}

func (e *eraser) clear(ctx context.Context, refs []Ref, offset uint32) (damage error) {
	var todo []location
	for _, ref := range refs {
		todo = append(todo, ref.location())
	}
	probe := probeFor(roaring.BitmapOf(offset))
	for attempt := 0; len(todo) > 0; attempt++ {
		if attempt == maxConflicts {
			return errConflict
		}
		pages := make([]*fetching, len(todo))
		for i, at := range todo {
			pages[i] = &fetching{at: at, packed: e.store.cache.get(at).packed, want: probe}
		}
		e.store.fetch(ctx, pages, nil)
		for _, page := range pages {
			if damage = weightier(damage, page.err); callsOff(damage) {
				return damage
			}
		}
		pages = slices.DeleteFunc(pages, func(page *fetching) bool {
			return page.err != nil || (page.plain != "1" && !page.packed.has(offset))
		})
		todo = nil
		for some := range slices.Chunk(pages, packsPerLane) {
			changed, err := e.clearPages(ctx, some, offset)
			if err != nil {
				return err
			}
			todo = append(todo, changed...)
		}
		if len(todo) > 0 {
			sleep(ctx, conflictPause(attempt))
		}
	}
	return damage
}

func callsOff(err error) bool { return err != nil && CauseOf(err) != CauseBadKey }

func (e *eraser) clearPages(ctx context.Context, pages []*fetching, offset uint32) (changed []location, err error) {
	keys, args := []string(nil), []any{offset}
	for _, page := range pages {
		var value []byte
		if page.packed.has(offset) {
			value = encodePacked(roaring.AndNot(page.packed.users, roaring.BitmapOf(offset)))
		}
		keys = append(keys, e.store.keys.packed(page.at), e.store.keys.plain(page.at))
		args = append(args, page.packed.header, value)
	}
	numbers, err := e.step(ctx, "clear", keys, args...)
	for i := range numbers {
		changed = append(changed, pages[numbers.int(i)].at)
	}
	return changed, err
}
