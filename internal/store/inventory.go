package store

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// Inventory is the places in which some events may have users, for work that must visit them all.
//
// It lists each tier by itself, since a flush that failed half way may have left
// a user in a minute but not in its day. Hours and minutes that only a writer
// with a wrong clock can have filled are too many to list: see Unexpected.
type Inventory struct {
	Metadata
	// Damage is why the registry of some event could not be read. The others are listed all the same.
	Damage error

	// buckets holds those that exist by this clock or by Redis's.
	buckets [len(calendar.Tiers)][]calendar.Bucket
	own     map[bitpage.Page][]eventDays
	// slots has an event of each slot that has sheets, and the days of all such events.
	slots [bitpage.Slots]eventDays
	// hasDefault adds the default event on every day: one event is cheap enough to search without trusting the registry.
	hasDefault bool
}

type eventDays struct {
	event string
	DayRange
}

var everyDay = DayRange{Last: math.MaxInt32}

// Inventory reads the registry of one event, or of all if event is "".
func (s *Store) Inventory(ctx context.Context, event string) (*Inventory, error) {
	v := &Inventory{own: map[bitpage.Page][]eventDays{}, hasDefault: event == "" || event == ident.DefaultEvent}
	events := []string{event}
	if event == "" {
		if v.Metadata, v.Damage = s.ReadRepairedEventList(ctx); v.Meta.stored == nil || redisrun.StopsWork(v.Damage) {
			return nil, v.Damage
		}
		events = append(slices.Sorted(slices.Values(v.EventNames)), ident.DefaultEvent)
	}
	const eventsPerTrip = 1024
	var registered DayRange
	for some := range slices.Chunk(events, eventsPerTrip) {
		if err := v.survey(ctx, s, some, &registered); err != nil {
			return nil, err
		}
	}
	if v.Meta.stored == nil {
		return nil, v.Damage
	}
	if v.hasDefault {
		v.slots[bitpage.SlotOf(ident.DefaultEvent)] = eventDays{ident.DefaultEvent, everyDay}
	}
	v.buckets[calendar.Day] = s.StoredDays(v.Metadata, registered)
	for tier := range calendar.Day {
		for _, now := range []time.Time{s.Now(), v.RedisTime} {
			v.buckets[tier] = append(v.buckets[tier], v.Policy.Calendar.StoredFrom(tier, registered.First, now)...)
		}
		slices.SortFunc(v.buckets[tier], byStart)
		v.buckets[tier] = slices.Compact(v.buckets[tier])
	}
	return v, nil
}

func byStart(a, b calendar.Bucket) int { return cmp.Compare(a.Start, b.Start) }

// survey takes in some events' entries, and widens registered by their days.
func (v *Inventory) survey(ctx context.Context, s *Store, events []string, registered *DayRange) error {
	found, err := s.ReadRepairedMetadata(ctx, events, nil)
	if half := len(events) / 2; redisrun.StopsWork(err) {
		return err
	} else if err != nil && half > 0 {
		return cmp.Or(v.survey(ctx, s, events[:half], registered), v.survey(ctx, s, events[half:], registered))
	} else if err != nil {
		v.Damage = cmp.Or(v.Damage, err)
		return nil
	}
	for _, event := range events {
		for page, days := range found.Registry[event] {
			if *registered = registered.Widened(days); page == InSheets {
				slot := &v.slots[bitpage.SlotOf(event)]
				slot.event, slot.DayRange = event, slot.Widened(days)
			} else {
				v.own[page] = append(v.own[page], eventDays{event, days})
			}
		}
	}
	found.EventNames, found.Registry = v.EventNames, nil
	v.Metadata = found
	return nil
}

// Pages returns the pages that the registry knows of, in order.
func (v *Inventory) Pages() []bitpage.Page {
	pages := slices.Collect(maps.Keys(v.own))
	if v.slots != [bitpage.Slots]eventDays{} {
		pages = slices.AppendSeq(pages, maps.Keys(v.SheetPages))
	}
	slices.SortFunc(pages, bitpage.Page.Compare)
	return slices.Compact(pages)
}

// Refs yields a page's own keys, and then each of its sheets once if the page is among
// SheetPages. A run has about the given size, and is valid until the next.
func (v *Inventory) Refs(page bitpage.Page, size int) iter.Seq[[]Ref] {
	return func(yield func([]Ref) bool) {
		var refs []Ref
		add := func(of eventDays, sheet bool) bool {
			for _, buckets := range v.buckets {
				refs = AppendRefs(refs, Ref{Event: of.event, Page: page, Sheet: sheet}, of.Among(buckets))
			}
			if len(refs) < size {
				return true
			}
			full := refs
			refs = refs[:0]
			return yield(full)
		}
		if v.hasDefault && !add(eventDays{ident.DefaultEvent, everyDay}, false) {
			return
		}
		for _, of := range v.own[page] {
			if of.event != ident.DefaultEvent && !add(of, false) {
				return
			}
		}
		for _, slot := range &v.slots {
			if v.SheetPages[page] && !add(slot, true) {
				return
			}
		}
		if len(refs) > 0 {
			yield(refs)
		}
	}
}

// Unexpected returns the next finer buckets inside an hour or a day, except those
// that Refs lists, and those that have expired even by a clock that is a day slow.
func (v *Inventory) Unexpected(bucket calendar.Bucket) []calendar.Bucket {
	if bucket.Tier == calendar.Minute || bucket.End < v.buckets[bucket.Tier-1][0].Start-int64(calendar.ClockLead.Seconds()) {
		return nil
	}
	return slices.DeleteFunc(v.Policy.Calendar.Run(bucket.Tier-1, bucket.Span), func(inner calendar.Bucket) bool {
		_, listed := slices.BinarySearchFunc(v.buckets[inner.Tier], inner, byStart)
		return listed
	})
}
