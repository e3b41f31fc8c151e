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

// cacheRig is a cache, and the follower that has followed the journal of lane 0 from position(0).
type cacheRig struct {
	t        *testing.T
	cache    *cache
	follower *follower
}

func newCacheRig(t *testing.T, maxBytes int64) cacheRig {
	c := cacheRig{t: t, cache: newCache(maxBytes, &store.NameCache{})}
	c.follower = &follower{cache: c.cache, registry: &store.RegistryCache{}}
	c.follow(restartAt(position(0)))
	return c
}

// position is the position after n records.
func position(n int) journal.Position {
	return journal.Position{Offset: 100 * int64(n), Tag: fmt.Sprint("tag", n)}
}

// undone is the offset of position(n) on a primary that has since failed.
func undone(n int) journal.Position {
	return journal.Position{Offset: position(n).Offset, Tag: "undone"}
}

func nthRecord(n int, changes ...journal.Change) journal.Record {
	return journal.Record{From: position(n - 1), To: position(n), Changes: changes}
}

func adding(event string, users ...uint32) journal.Change {
	return journal.Change{Event: event, Minute: midday.Unix(), Tiers: journal.AllTiers, Users: bitpage.OffsetsOf(roaring.BitmapOf(users...))}
}

func unfolded(change journal.Change) journal.Change {
	change.Unfolded = true
	return change
}

func readOf(records ...journal.Record) *journalRead {
	head := records[len(records)-1].To
	return &journalRead{head: head, writeVersion: head.Tag, records: records}
}

func restartAt(head journal.Position) *journalRead {
	return &journalRead{head: head, writeVersion: head.Tag, folded: head.Offset, cursor: journalCursor{fromFoldMark: true}}
}

func refOf(event string, tier calendar.Tier) store.Ref {
	return store.Ref{Event: event, Bucket: utc.Buckets(midday.Unix())[tier]}
}

func sheetOf(ref store.Ref) store.Ref {
	ref.Sheet = true
	return ref
}

// resultOf describes a result of midday's bucket of a tier and the one before. That of one event is
// the union of its users, and that of several is a query's own.
func resultOf(tier calendar.Tier, events ...string) resultSpec {
	last := utc.Buckets(midday.Unix())[tier]
	first := utc.Buckets(last.Start - 1)[tier]
	cover := calendar.Cover{Span: calendar.Span{Start: first.Start, End: last.End}, Buckets: []calendar.Bucket{first, last}}
	var sources []store.Source
	for _, event := range events {
		sources = append(sources, store.Source{Event: event, Cover: cover})
	}
	if len(sources) == 1 {
		return specOfUsers(unionName, bitpage.Page{}, sources)
	}
	return specOfQuery("query", bitpage.Page{}, sources)
}

func (c cacheRig) follow(read *journalRead) (offset int64, generation uint64) {
	return c.follower.follow(read, utc)
}

func (c cacheRig) beginPage(ref store.Ref) *cacheEntry {
	return c.follower.beginPage(ref, true, midday.Add(30*time.Minute)).entry
}

func (c cacheRig) beginResult(spec resultSpec) *cacheEntry {
	if spec.name == unionName {
		return c.cache.beginResult(spec, &unionResult{source: &spec.sources[0]}, midday)
	}
	return c.cache.beginResult(spec, &queryResult[[]uint32]{sources: spec.sources}, midday)
}

// finish fills an entry with users that were read at a position, and returns what the query gets.
// A sheet has them as the users of active.
func (c cacheRig) finish(e *cacheEntry, at journal.Position, users ...uint32) []uint32 {
	c.t.Helper()
	if e == nil {
		c.t.Fatal("there is no entry to fill")
	}
	read := roaring.BitmapOf(users...)
	parts := bitpage.Parts{read}
	switch content := e.content.(type) {
	case *cachedUsers:
		parts = c.follower.fillPage(pageLoad{entry: e, users: content}, store.PageCopy{Parts: [2]*roaring.Bitmap{read}}, at)
	case *cachedSheet:
		stored, _ := bitpage.DecodeSheet(string(bitpage.EncodeSheet(map[string]bitpage.Offsets{active.Event: bitpage.OffsetsOf(read)})))
		parts[0] = c.follower.fillSheet(pageLoad{entry: e, sheet: content}, stored, at).Users(active.Event).Bitmap()
	case *unionResult:
		c.follower.fill(e, []journal.Position{at}, func() { parts = content.fill(read) })
	case *queryResult[[]uint32]:
		c.follower.fill(e, []journal.Position{at}, func() { content.value = users })
	}
	return bitpage.Union(parts).ToArray()
}

func (c cacheRig) loadPage(ref store.Ref, users ...uint32) *cacheEntry {
	c.t.Helper()
	e := c.beginPage(ref)
	c.finish(e, c.follower.at, users...)
	return e
}

func (c cacheRig) loadResult(spec resultSpec, users ...uint32) *cacheEntry {
	c.t.Helper()
	e := c.beginResult(spec)
	c.finish(e, c.follower.at, users...)
	return e
}

// page returns the users of the ref's event, if the cache serves its page or sheet.
func (c cacheRig) page(ref store.Ref) (parts bitpage.Parts, found bool) {
	if !ref.Sheet {
		return c.cache.page(nil, ref)
	}
	sheet, found := c.cache.sheet(ref)
	return bitpage.Parts{sheet.Users(ref.Event).Bitmap()}, found
}

func (c cacheRig) wantPage(ref store.Ref, want ...uint32) {
	c.t.Helper()
	parts, found := c.page(ref)
	if got := bitpage.Union(parts).ToArray(); !found || !slices.Equal(got, want) {
		c.t.Errorf("%s by the %v: got %v (served: %t), want %v", ref.Event, ref.Bucket.Tier, got, found, want)
	}
}

func (c cacheRig) wantNoPage(ref store.Ref) {
	c.t.Helper()
	if parts, found := c.page(ref); found {
		c.t.Errorf("%s is served as %v, want it read again", ref.Event, bitpage.Union(parts))
	}
}

// result returns the users of a cached result, as a query at the given time would get them.
func (c cacheRig) result(spec resultSpec, now time.Time) (users []uint32, found bool) {
	if spec.name == unionName {
		found = useResult(c.cache, &spec, now, func(u *unionResult) { users = bitpage.Union(u.users.handOut(nil)).ToArray() })
	} else {
		found = useResult(c.cache, &spec, now, func(q *queryResult[[]uint32]) { users = q.value })
	}
	return users, found
}

func (c cacheRig) wantResult(spec resultSpec, want ...uint32) {
	c.t.Helper()
	if got, found := c.result(spec, midday); !found || !slices.Equal(got, want) {
		c.t.Errorf("the result has %v (served: %t), want %v", got, found, want)
	}
}

func (c cacheRig) wantNoResult(spec resultSpec) {
	c.t.Helper()
	if got, found := c.result(spec, midday); found {
		c.t.Errorf("the result is served as %v, want it worked out again", got)
	}
}
