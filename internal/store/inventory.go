package store

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// Inventory lists every page and bucket in which some events may have users, for work that must
// visit them all. Its Walk method goes through their keys.
//
// It lists each tier by itself, since a flush that failed half way may have left a user in a minute but
// not in its day. The hours and minutes that only a writer with a wrong clock can have filled are too
// many to list. A caller reaches those through the coarser bucket, with Unlisted.
type Inventory struct {
	// Metadata is the meta as of the inventory's last read, without any registry entries.
	Metadata Metadata
	// Damage is why the registry of some event could not be read. The others are listed all the same.
	Damage error

	// buckets holds, for each tier, the buckets that exist by this clock or by Redis's, in ascending order.
	buckets [len(calendar.Tiers)][]calendar.Bucket
	ownKeys map[bitpage.Page][]inventoryEntry
	// slots has, for each slot with sheets, one of its events and the days of them all.
	slots [bitpage.Slots]inventoryEntry
	// hasDefault adds the default event on every day, whatever the registry says. One event is cheap enough for that.
	hasDefault bool
	// registered spans the days of every registry entry.
	registered DayRange
}

// inventoryEntry is the days on which an event may have users, in keys of its own or else in sheets.
type inventoryEntry struct {
	event    string
	days     DayRange
	inSheets bool
}

var everyDay = DayRange{Last: math.MaxInt32}

// Inventory reads the registry of one event, or of all if event is "".
func (s *Store) Inventory(ctx context.Context, event string) (*Inventory, error) {
	const eventsPerTrip = 1024
	v := &Inventory{
		ownKeys:    map[bitpage.Page][]inventoryEntry{},
		hasDefault: event == "" || event == ident.DefaultEvent,
	}
	events := []string{event}
	if event == "" {
		v.Metadata, v.Damage = s.ReadRepaired(ctx, MetadataScope{EventList: true})
		if v.Metadata.Meta.stored == nil || redisrun.StopsWork(v.Damage) {
			return nil, v.Damage
		}
		events = append(slices.Sorted(slices.Values(v.Metadata.EventNames)), ident.DefaultEvent)
	}
	for some := range slices.Chunk(events, eventsPerTrip) {
		if err := v.addEvents(ctx, s, some); err != nil {
			return nil, err
		}
	}
	if v.Metadata.Meta.stored == nil {
		return nil, v.Damage
	}
	if v.hasDefault {
		slot := bitpage.SlotOf(ident.DefaultEvent)
		v.slots[slot] = inventoryEntry{event: ident.DefaultEvent, days: everyDay, inSheets: true}
	}
	v.buckets[calendar.Day] = s.storedDays(v.Metadata, v.registered)
	for tier := range calendar.Day {
		var buckets []calendar.Bucket
		for _, now := range []time.Time{s.Now(), v.Metadata.RedisTime} {
			buckets = append(buckets, v.Metadata.Policy.Calendar.StoredFrom(tier, v.registered.First, now)...)
		}
		slices.SortFunc(buckets, byStart)
		v.buckets[tier] = slices.Compact(buckets)
	}
	return v, nil
}

// inventoryOfDays lists an event's own keys in the given pages and days, without asking the registry.
func inventoryOfDays(event string, pages []bitpage.Page, days []calendar.Bucket) *Inventory {
	v := &Inventory{ownKeys: map[bitpage.Page][]inventoryEntry{}}
	v.buckets[calendar.Day] = days
	for _, page := range pages {
		v.ownKeys[page] = []inventoryEntry{{event: event, days: everyDay}}
	}
	return v
}

func byStart(a, b calendar.Bucket) int { return cmp.Compare(a.Start, b.Start) }

// addEvents reads the registry entries of some events. Where it meets a damaged key, it
// tries each half of the events by itself, so that only the damaged ones are left out.
func (v *Inventory) addEvents(ctx context.Context, s *Store, events []string) error {
	found, err := s.ReadRepaired(ctx, MetadataScope{Events: events})
	switch {
	case redisrun.StopsWork(err):
		return err
	case err != nil && len(events) > 1:
		half := len(events) / 2
		return cmp.Or(v.addEvents(ctx, s, events[:half]), v.addEvents(ctx, s, events[half:]))
	case err != nil:
		v.Damage = cmp.Or(v.Damage, err)
		return nil
	}
	for _, event := range events {
		for page, days := range found.Registry[event] {
			v.registered = v.registered.Widened(days)
			if page == InSheets {
				slot := &v.slots[bitpage.SlotOf(event)]
				*slot = inventoryEntry{event: event, days: slot.days.Widened(days), inSheets: true}
			} else {
				v.ownKeys[page] = append(v.ownKeys[page], inventoryEntry{event: event, days: days})
			}
		}
	}
	found.EventNames = v.Metadata.EventNames
	found.Registry = nil
	v.Metadata = found
	return nil
}

// AddSheetPage makes walks try a page's sheets, even if the meta's list of such pages lacks it.
func (v *Inventory) AddSheetPage(page bitpage.Page) {
	v.Metadata.AddSheetPages(map[bitpage.Page]bool{page: true})
}

// Pages returns the pages that the registry knows of, in order.
func (v *Inventory) Pages() []bitpage.Page {
	pages := slices.Collect(maps.Keys(v.ownKeys))
	if v.slots != [bitpage.Slots]inventoryEntry{} {
		pages = slices.AppendSeq(pages, maps.Keys(v.Metadata.SheetPages))
	}
	slices.SortFunc(pages, bitpage.Page.Compare)
	return slices.Compact(pages)
}

// Unlisted returns the next finer buckets inside an hour or a day that the inventory does not list.
// It leaves out those that have expired even by a clock that is a day slow.
func (v *Inventory) Unlisted(bucket calendar.Bucket) []calendar.Bucket {
	if bucket.Tier == calendar.Minute {
		return nil
	}
	finer := bucket.Tier - 1
	listed := v.buckets[finer]
	if bucket.End < listed[0].Start-int64(calendar.ClockLead.Seconds()) {
		return nil
	}
	return slices.DeleteFunc(v.Metadata.Policy.Calendar.Run(finer, bucket.Span), func(inner calendar.Bucket) bool {
		_, isListed := slices.BinarySearchFunc(listed, inner, byStart)
		return isListed
	})
}
