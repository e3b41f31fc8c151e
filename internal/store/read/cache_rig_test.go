package read

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

var (
	midday = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	utc    = calendar.Calendar{Zone: time.UTC}
	active = refOf("active", calendar.Minute)
)

// cacheRig is a cache that follows the journal of lane 0 from place(0).
type cacheRig struct {
	*cache
	t *testing.T
}

func newCacheRig(t *testing.T, maxBytes int64) cacheRig {
	c := cacheRig{newCache(maxBytes), t}
	c.hear(restartAt(place(0)))
	return c
}

// place is the position after n records.
func place(n int) journal.Position {
	return journal.Position{Offset: 100 * int64(n), Tag: fmt.Sprint("tag", n)}
}

// undone is the offset of place(n) on a primary that has since failed.
func undone(n int) journal.Position { return journal.Position{Offset: place(n).Offset, Tag: "undone"} }

func nthRecord(n int, changes ...journal.Change) journal.Record {
	return journal.Record{From: place(n - 1), To: place(n), Changes: changes}
}

func adding(event string, users ...uint32) journal.Change {
	return journal.Change{Event: event, Minute: midday.Unix(), Tiers: journal.AllTiers, Users: bitpage.OffsetsOf(roaring.BitmapOf(users...))}
}

func unfolded(change journal.Change) journal.Change {
	change.Unfolded = true
	return change
}

func newsOf(records ...journal.Record) *news {
	head := records[len(records)-1].To
	return &news{head: head, written: head.Tag, records: records}
}

func restartAt(head journal.Position) *news {
	return &news{head: head, written: head.Tag, folded: head.Offset, asked: bookmark{afresh: true}}
}

func refOf(event string, tier calendar.Tier) store.Ref {
	return store.Ref{Event: event, Bucket: utc.Buckets(midday.Unix())[tier]}
}

func sheetOf(ref store.Ref) store.Ref {
	ref.Sheet = true
	return ref
}

// memoOf stands for midday's bucket of a tier and the one before, in each event.
func memoOf(tier calendar.Tier, events ...string) (m memo) {
	last := utc.Buckets(midday.Unix())[tier]
	first := utc.Buckets(last.Start - 1)[tier]
	for _, event := range events {
		cover := calendar.Cover{Span: calendar.Span{Start: first.Start, End: last.End}, Buckets: []calendar.Bucket{first, last}}
		m.sources = append(m.sources, store.Source{Event: event, Cover: cover})
	}
	m.opaque = len(events) > 1
	return m
}

func (c cacheRig) hear(n *news) (at journal.Position, line uint64) { return c.follow(0, n, utc) }

func (c cacheRig) beginPage(ref store.Ref) *item {
	_, it := c.openPage(nil, ref, true, midday.Add(30*time.Minute))
	return it
}

func (c cacheRig) beginMemo(m memo) *item {
	_, _, it := c.openMemo("", m, midday)
	return it
}

// finish fills an item with users that were read at a position, and returns what the query gets.
func (c cacheRig) finish(it *item, at journal.Position, users ...uint32) []uint32 {
	c.t.Helper()
	if it == nil {
		c.t.Fatal("there is no item to fill")
	}
	return bitpage.Union(c.fill(nil, it, content{users: roaring.BitmapOf(users...)}, at)).ToArray()
}

func (c cacheRig) loadPage(ref store.Ref, users ...uint32) *item {
	c.t.Helper()
	it := c.beginPage(ref)
	c.finish(it, c.lanes[0].at, users...)
	return it
}

func (c cacheRig) loadMemo(m memo, users ...uint32) *item {
	c.t.Helper()
	it := c.beginMemo(m)
	c.finish(it, c.lanes[0].at, users...)
	return it
}

func (c cacheRig) wantPage(ref store.Ref, want ...uint32) {
	c.t.Helper()
	parts, toRead := c.openPage(nil, ref, false, midday)
	if got := bitpage.Union(parts).ToArray(); toRead != nil || !slices.Equal(got, want) {
		c.t.Errorf("%s by the %v: got %v (served: %t), want %v", ref.Event, ref.Bucket.Tier, got, toRead == nil, want)
	}
}

func (c cacheRig) wantMemo(m memo, want ...uint32) {
	c.t.Helper()
	parts, known, _ := c.openMemo("", m, midday)
	if got := bitpage.Union(parts).ToArray(); known == nil || !slices.Equal(got, want) {
		c.t.Errorf("the memo has %v (served: %t), want %v", got, known != nil, want)
	}
}

func (c cacheRig) wantNoPage(ref store.Ref) {
	c.t.Helper()
	if parts, toRead := c.openPage(nil, ref, false, midday); toRead == nil {
		c.t.Errorf("%s is served as %v, want it read again", ref.Event, bitpage.Union(parts))
	}
}

func (c cacheRig) wantNoMemo(m memo) {
	c.t.Helper()
	parts, known, it := c.openMemo("", m, midday)
	if c.abandon(it); known != nil {
		c.t.Errorf("the memo is served as %v, want it worked out again", bitpage.Union(parts))
	}
}
