package read

import (
	"cmp"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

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

func (s *cachedUsers) inherit(known content) { s.base = known.(*cachedUsers).base }

func (s *cachedUsers) forgetChanges() {
	s.added = nil
	s.waiting = nil
	s.waitingBytes = 0
}

func (s *cachedUsers) bytes() int64 {
	bytes := s.waitingBytes + s.base.ViewBytes
	for i, users := range s.bitmaps() {
		isView := i == 0 && s.base.ViewBytes > 0
		if users != nil && !isView {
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
	bitmaps := s.bitmaps()
	return bitpage.AnyHas(bitmaps[:], user)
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
	// size and end are the number of settled users, and the offset after the last. They spare a count
	// the look at the bitmaps, which among thousands of events are seldom in the processor's cache.
	size, end uint32
	// few is the list that its group has made of its users, or nil.
	few *fewUsers
	// hash is that of the base, or 0 until a filter needs it.
	hash uint64
	// masked is nil unless the users have been counted under a filter.
	masked *unionCounts
}

func (u *unionResult) apply(change datedChange) (grown int64, ok bool) {
	if !change.addsTo(u.source) {
		return 0, true
	}
	u.forgetFew()
	return u.users.apply(change)
}

func (u *unionResult) forgetFew() {
	if u.few != nil {
		*u.few = fewUsers{}
	}
}

// settle also joins the added users to the base once they are many.
// Each count compares the two, whereas joining them copies the larger.
func (u *unionResult) settle() bool {
	const mostAdded = 128
	s := &u.users
	if u.masked != nil && !u.masked.noteWaiting(s) {
		u.masked = nil
	}
	if !s.settle() {
		return false
	}
	if s.added != nil && s.added.GetCardinality() > mostAdded {
		s.base.Parts[0] = roaring.Or(cmp.Or(s.base.Parts[0], roaring.New()), s.added)
		s.added = nil
		s.ownsBase = true
		u.hash = 0
	}
	u.measure()
	return true
}

func (u *unionResult) measure() {
	u.size, u.end = 0, 0
	for _, users := range u.users.bitmaps() {
		if users != nil {
			u.size += uint32(users.GetCardinality())
			u.end = max(u.end, users.Maximum()+1)
		}
	}
}

// fill takes over the users that were read, and returns them with those that the journal has brought meanwhile.
func (u *unionResult) fill(read *roaring.Bitmap) bitpage.Parts {
	if !read.IsEmpty() { // as it is in most pages of a small event
		u.users.base.Parts[0] = read
	}
	if !u.settle() {
		u.measure()
	}
	return u.users.handOut(nil)
}

func (u *unionResult) forgetChanges() {
	u.forgetFew()
	u.masked = nil
	u.users.forgetChanges()
}

func (u *unionResult) bytes() int64 { return u.users.bytes() + u.masked.bytes() }
