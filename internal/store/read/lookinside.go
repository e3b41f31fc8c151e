package read

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// This file is about plans for a few users. It chooses between looking inside a page in Redis and fetching it for the cache.

// severalUsers is how many are too many to look for one by one in any page.
const severalUsers = 8

// looksInside reports whether Redis is asked for the few users who matter instead of the page.
// Recent pages are worth having for several users, since the journal keeps them current for the next query.
// A recent sheet is even for one, since it serves all the events of its slot.
func (q *Query) looksInside(ref store.Ref, only bitpage.Pages) bool {
	const (
		mostUsers     = 32
		recentSeconds = 2 * 60 * 60
	)
	if only[ref.Page] == nil {
		return false
	}
	users := only[ref.Page].GetCardinality()
	isRecent := q.now.Unix()-ref.Bucket.End < recentSeconds
	if ref.Sheet && isRecent {
		return false
	}
	return users < severalUsers || (users <= mostUsers && !isRecent)
}

// buysPage is asked before each look inside a page, and reports whether to fetch the page instead. Nothing of a look is
// cached, so a process that keeps looking spends as much again on whole pages, for as long as they push nothing out.
// bought is how many pages the same round trip has bought so far.
func (c *cache) buysPage(ref store.Ref, bought int) bool {
	// freeLooks is more than one question about one user takes, at the default retention.
	const freeLooks = 512
	// So many looks take about as long as fetching a full page. A look inside a sheet reads all of it.
	looksPerPage := 4
	if ref.Sheet {
		looksPerPage = 1
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.room()-c.bytes < int64(bought+1)*bitpage.MaxValueBytes {
		return false
	}
	if c.looks < freeLooks+looksPerPage {
		c.looks++
		return false
	}
	c.looks -= looksPerPage
	return true
}

// fewAmong returns those of a few users who are in any of the lists, without decoding the lists.
func fewAmong(lists []bitpage.Offsets, few *roaring.Bitmap) *roaring.Bitmap {
	found := roaring.New()
	for user := range roaring.Values(few) {
		if slices.ContainsFunc(lists, func(list bitpage.Offsets) bool { return list.Has(user) }) {
			found.Add(user)
		}
	}
	return found
}
