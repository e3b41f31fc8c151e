package read

import (
	"slices"
	"sort"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// content is what an entry of the cache holds. The cache's lock guards it.
type content interface {
	// apply takes in a change of the content's page, and returns by how many bytes the content has grown.
	// It reports false if the change has made the content outdated.
	apply(change datedChange) (grown int64, ok bool)
	// settle prepares the content for being read, and reports whether that may have changed its size.
	settle() bool
	// forgetChanges frees what apply has collected, once the content is outdated.
	forgetChanges()
	bytes() int64
}

// datedChange is a change from a journal, with the buckets that hold its minute.
type datedChange struct {
	journal.Change
	buckets *[len(calendar.Tiers)]calendar.Bucket
	// recordEnd is the journal's offset after the change's record.
	recordEnd int64
}

// isIn reports whether the change adds to one of some ascending buckets.
func (c datedChange) isIn(buckets []calendar.Bucket) bool {
	i := sort.Search(len(buckets), func(i int) bool { return buckets[i].End > c.Minute })
	return i < len(buckets) && c.Tiers.Has(buckets[i].Tier) && c.buckets[buckets[i].Tier] == buckets[i]
}

// addsTo reports whether the change adds to a source's buckets.
func (c datedChange) addsTo(source *store.Source) bool {
	return ident.Selects(source.Event, c.Event) && c.isIn(source.Buckets)
}

// cachedUsers is the content of a page: the users that were read, and those that the journal has brought since.
// A bitmap that it has handed out never changes.
type cachedUsers struct {
	base store.PageCopy
	// added is the users from the journal whom base lacks.
	added *roaring.Bitmap
	// waiting is the users from the journal who have not been sorted into added yet.
	waiting      []bitpage.Offsets
	waitingBytes int64
	// ownsBase is set while nobody else has the first bitmap of base, so that users can be added to it directly.
	ownsBase bool
}

func (s *cachedUsers) apply(change datedChange) (grown int64, ok bool) {
	const mostWaitingBytes = 2 * bitpage.PlainBytes // past which reading the page again is as cheap
	if change.Users == "" || s.waitingBytes >= mostWaitingBytes {
		return 0, false
	}
	return s.add(change.Users), true
}

// add returns by how many bytes the set has grown.
func (s *cachedUsers) add(users bitpage.Offsets) int64 {
	const headerBytes = 24
	s.waiting = append(s.waiting, cloneOffsets(users))
	grown := int64(headerBytes + len(users))
	s.waitingBytes += grown
	return grown
}

// cloneOffsets copies, or else a few users would keep a whole record or sheet in memory.
func cloneOffsets(users bitpage.Offsets) bitpage.Offsets {
	return bitpage.Offsets(strings.Clone(string(users)))
}

// settle sorts the waiting users in.
func (s *cachedUsers) settle() bool {
	if len(s.waiting) == 0 {
		return false
	}
	var fresh []uint32
	for _, users := range s.waiting {
		for i := range users.Len() {
			user := users.At(i)
			if s.ownsBase {
				s.base.Parts[0].Add(user)
			} else if !s.has(user) {
				fresh = append(fresh, user)
			}
		}
	}
	s.waiting = nil
	s.waitingBytes = 0
	if len(fresh) == 0 {
		return true
	}
	if s.added == nil {
		s.added = roaring.New()
	} else {
		s.added = s.added.Clone() // a query may have the old one
	}
	s.added.AddMany(fresh)
	return true
}

func (s *cachedUsers) forgetChanges() {
	s.added = nil
	s.waiting = nil
	s.waitingBytes = 0
}

func (s *cachedUsers) bytes() int64 {
	bytes := s.waitingBytes
	for _, users := range s.bitmaps() {
		if users != nil {
			bytes += ident.BitmapHeapBytes(users)
		}
	}
	return bytes
}

// bitmaps returns the settled users. Any of the bitmaps may be nil.
func (s *cachedUsers) bitmaps() [3]*roaring.Bitmap {
	return [...]*roaring.Bitmap{s.base.Parts[0], s.base.Parts[1], s.added}
}

func (s *cachedUsers) has(user uint32) bool {
	for _, users := range s.bitmaps() {
		if users != nil && users.Contains(user) {
			return true
		}
	}
	return false
}

// handOut appends the settled users to parts, for a query to keep.
func (s *cachedUsers) handOut(parts bitpage.Parts) bitpage.Parts {
	s.ownsBase = false
	for _, users := range s.bitmaps() {
		if users != nil {
			parts = append(parts, users)
		}
	}
	return parts
}

// unionResult is a source's users in one page, over all its buckets and events.
// Its base is a single bitmap, so its bitmaps have no user in common.
type unionResult struct {
	source *store.Source
	users  cachedUsers
}

func (u *unionResult) apply(change datedChange) (grown int64, ok bool) {
	if !change.addsTo(u.source) {
		return 0, true
	}
	return u.users.apply(change)
}

// settle also joins the added users to the base once they are many.
// Each count compares the two, whereas joining them copies the larger.
func (u *unionResult) settle() bool {
	const mostAdded = 128
	s := &u.users
	if !s.settle() {
		return false
	}
	if s.added != nil && s.added.GetCardinality() > mostAdded {
		s.base.Parts[0] = roaring.Or(s.base.Parts[0], s.added)
		s.added = nil
		s.ownsBase = true
	}
	return true
}

// fill takes over the users that were read, and returns them with those that the journal has brought meanwhile.
func (u *unionResult) fill(read *roaring.Bitmap) bitpage.Parts {
	u.users.base.Parts[0] = read
	u.settle()
	return u.users.handOut(nil)
}

func (u *unionResult) forgetChanges() { u.users.forgetChanges() }
func (u *unionResult) bytes() int64   { return u.users.bytes() }

// usersByEvent is the users that each of a pattern's events has in one page of some sheets.
type usersByEvent map[string]bitpage.Offsets

// eventBytes is what one event of a usersByEvent takes, apart from its name and its users.
const eventBytes = 64

// add copies the name and the users, and returns by how many bytes the map has grown.
func (u usersByEvent) add(event string, users bitpage.Offsets) int64 {
	before, known := u[event]
	event = strings.Clone(event) // an assignment replaces the key too
	if !known {
		u[event] = cloneOffsets(users)
		return int64(eventBytes + len(event) + len(users))
	}
	after := before.Or(users)
	u[event] = after
	return int64(len(after) - len(before))
}

func (u usersByEvent) addSheet(sheet bitpage.Sheet, pattern string) {
	prefix := strings.TrimSuffix(pattern, "*")
	sheet.EachWith(prefix, func(event []byte, users bitpage.Offsets) { u.add(string(event), users) })
}

func (u usersByEvent) union() *roaring.Bitmap {
	var all []uint32
	for _, users := range u {
		for i := range users.Len() {
			all = append(all, users.At(i))
		}
	}
	slices.Sort(all)
	return roaring.BitmapOf(all...)
}

// eventsResult is a pattern's users in one page, as far as sheets hold them, with each event's apart.
// Queries read its map under the cache's lock.
type eventsResult struct {
	pattern *store.Source
	users   usersByEvent
	size    int64
}

func (e *eventsResult) apply(change datedChange) (grown int64, ok bool) {
	if !change.Unfolded || !change.addsTo(e.pattern) {
		return 0, true
	}
	if e.users == nil {
		e.users = usersByEvent{}
	}
	grown = e.users.add(change.Event, change.Users)
	e.size += grown
	return grown, true
}

// fill takes over the map that was read, and adds to it what the journal has brought meanwhile.
func (e *eventsResult) fill(read usersByEvent) {
	for event, users := range e.users {
		read.add(event, users)
	}
	e.users = read
	e.size = 0
	for event, users := range read {
		e.size += int64(eventBytes + len(event) + len(users))
	}
}

func (*eventsResult) settle() bool   { return false }
func (*eventsResult) forgetChanges() {} // a query may still be reading them
func (e *eventsResult) bytes() int64 { return e.size }

// queryResult is what a query has worked out from one page of its sources' spans. Any change there makes it outdated.
type queryResult[T any] struct {
	sources []store.Source
	value   T
	size    int64
	// knownNames is how many names the page's lane had in the dictionary that the query went by.
	knownNames uint32
}

func (q *queryResult[T]) apply(change datedChange) (grown int64, ok bool) {
	isChanged := func(s store.Source) bool { return ident.Selects(s.Event, change.Event) && s.Holds(change.Minute) }
	return 0, !slices.ContainsFunc(q.sources, isChanged)
}

func (*queryResult[T]) settle() bool   { return false }
func (*queryResult[T]) forgetChanges() {}
func (q *queryResult[T]) bytes() int64 { return q.size }
