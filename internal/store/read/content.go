package read

import (
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// item is something in the cache: a page, or a memo that was worked out from
// many. The cache's lock guards it. A bitmap that it has handed out never changes.
type item struct {
	lane bitpage.Lane
	content
	// memo is set for all but pages.
	memo *memo

	// era is the lane's era in which the journal has kept the item up to date,
	// or 0. In any other, a page must be checked against Redis, and a memo is useless.
	era uint64
	// loading is set from before the item is read until it has been. It
	// collects changes meanwhile, so that none falls between the read and the journal.
	loading bool
	// unconfirmed is where the journal stood at reads that the lane has not come
	// to yet. If it never passes there, they saw what a failover has undone.
	unconfirmed []journal.Position
	// folded is the fold mark that a sheet must have reached, since the item was given only the users past it.
	folded int64
	// added is the users that the journal has brought and content lacks, and
	// waiting those that have not been sorted into it yet.
	added        *roaring.Bitmap
	waiting      []bitpage.Offsets
	waitingBytes int
	// ownsUsers is set while nobody else has the bitmap in users, so that it can be added to.
	ownsUsers bool
	// entries takes the place of all those users in a memo by event.
	entries    entries
	entryBytes int64

	cached  bool
	bytes   int64
	expires time.Time
}

// content is what was read.
type content struct {
	page  store.PageCopy
	users *roaring.Bitmap // of a memo
}

func (c content) appendTo(parts bitpage.Parts) bitpage.Parts {
	return appendAny(parts, c.users, c.page.Parts[0], c.page.Parts[1])
}

func appendAny(parts bitpage.Parts, bitmaps ...*roaring.Bitmap) bitpage.Parts {
	for _, users := range bitmaps {
		if users != nil {
			parts = append(parts, users)
		}
	}
	return parts
}

func (it *item) add(users bitpage.Offsets) {
	const sliceBytes = 24
	// A copy, or a few users would keep a whole record in memory.
	it.waiting, it.waitingBytes = append(it.waiting, bitpage.Offsets(strings.Clone(string(users)))), it.waitingBytes+sliceBytes+len(users)
}

// addEntry returns by how many bytes the item has grown.
func (it *item) addEntry(event string, users bitpage.Offsets) int64 {
	if it.entries == nil {
		it.entries = entries{}
	}
	grown := it.entries.add(event, users)
	it.entryBytes += grown
	return grown
}

func (it *item) unfollow() { it.era, it.added, it.waiting, it.waitingBytes = 0, nil, nil, 0 }

// settle sorts the waiting users in, and reports whether there were any.
func (it *item) settle() bool {
	if len(it.waiting) == 0 {
		return false
	}
	var fresh []uint32
	for _, users := range it.waiting {
		for i := range users.Len() {
			if user := users.At(i); it.ownsUsers {
				it.users.Add(user)
			} else if !has(it.users, user) && !has(it.page.Parts[0], user) && !has(it.page.Parts[1], user) && !has(it.added, user) {
				fresh = append(fresh, user)
			}
		}
	}
	it.waiting, it.waitingBytes = nil, 0
	if len(fresh) == 0 {
		return true
	}
	if it.added == nil {
		it.added = roaring.New()
	} else {
		it.added = it.added.Clone()
	}
	it.added.AddMany(fresh)
	// Each count compares the two, and joining them copies the larger.
	const mostAdded = 128
	if it.memo != nil && it.added.GetCardinality() > mostAdded {
		it.users, it.added, it.ownsUsers = roaring.Or(it.users, it.added), nil, true
	}
	return true
}

func has(users *roaring.Bitmap, user uint32) bool { return users != nil && users.Contains(user) }

func (it *item) appendTo(parts bitpage.Parts) bitpage.Parts {
	it.ownsUsers = false
	return appendAny(it.content.appendTo(parts), it.added)
}

func (it *item) weigh() int64 {
	const itemBytes = 400
	bytes := int64(itemBytes+it.waitingBytes) + it.entryBytes
	if it.memo != nil {
		bytes += it.memo.bytes
	}
	for _, users := range [...]*roaring.Bitmap{it.users, it.page.Parts[0], it.page.Parts[1], it.added} {
		if users != nil {
			bytes += ident.BitmapHeapBytes(users)
		}
	}
	return bytes
}
