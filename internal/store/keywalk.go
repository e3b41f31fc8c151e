package store

import (
	"iter"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

// KeyWalk goes through every key of an inventory, in batches that bound the caller's memory. It works
// out the keys' names instead of using SCAN, so it does no I/O, and many of the keys will not exist.
// It is safe for concurrent use.
type KeyWalk struct {
	inventory *Inventory
	buckets   [len(calendar.Tiers)][]calendar.Bucket
	batchSize int
}

// EveryBucket makes a walk leave out nothing.
func EveryBucket(calendar.Bucket) bool { return true }

// Walk returns a walk through the buckets that include accepts. It asks about each bucket once, before it returns.
func (v *Inventory) Walk(batchSize int, include func(calendar.Bucket) bool) *KeyWalk {
	w := &KeyWalk{inventory: v, batchSize: batchSize}
	for tier, buckets := range v.buckets {
		for _, bucket := range buckets {
			if include(bucket) {
				w.buckets[tier] = append(w.buckets[tier], bucket)
			}
		}
	}
	return w
}

// Batches yields the keys of the given pages, one page after another. A batch is valid until the next.
func (w *KeyWalk) Batches(pages ...bitpage.Page) iter.Seq[[]Ref] {
	return func(yield func([]Ref) bool) {
		var batch []Ref
		for ref := range w.refs(pages) {
			batch = append(batch, ref)
			if len(batch) < w.batchSize {
				continue
			}
			if !yield(batch) {
				return
			}
			batch = batch[:0]
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}

// Count returns how many references Batches yields for the pages.
func (w *KeyWalk) Count(pages ...bitpage.Page) (count int) {
	for range w.refs(pages) {
		count++
	}
	return count
}

func (w *KeyWalk) refs(pages []bitpage.Page) iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		for _, page := range pages {
			for _, entry := range w.inventory.entriesOf(page) {
				for _, buckets := range w.buckets {
					for _, bucket := range entry.days.Among(buckets) {
						if !yield(Ref{Event: entry.event, Page: page, Bucket: bucket, Sheet: entry.inSheets}) {
							return
						}
					}
				}
			}
		}
	}
}

// entriesOf returns the events that have keys of their own in a page, and then one event for each of its sheets.
func (v *Inventory) entriesOf(page bitpage.Page) []inventoryEntry {
	entries := slices.Clone(v.ownKeys[page])
	if v.hasDefault {
		entries = slices.DeleteFunc(entries, func(entry inventoryEntry) bool { return entry.event == ident.DefaultEvent })
		entries = slices.Insert(entries, 0, inventoryEntry{event: ident.DefaultEvent, days: everyDay})
	}
	if v.Metadata.SheetPages[page] {
		entries = append(entries, v.slots[:]...)
	}
	return entries
}
