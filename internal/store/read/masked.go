package read

import (
	"hash/maphash"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// This file has what a cached union keeps for filters: as a group its hash, and as a window its counts under some masks.

// usersSeed is random, so nobody can choose two groups that have the same hash.
var usersSeed = maphash.MakeSeed()

// HashOf returns a hash of a bitmap, or 0 if it is empty. The same users in another form may have another.
func HashOf(users *roaring.Bitmap) uint64 {
	if users.IsEmpty() {
		return 0
	}
	var hash maphash.Hash
	hash.SetSeed(usersSeed)
	_, _ = users.WriteTo(&hash) // a hash takes every write
	return hash.Sum64()
}

// HashedUsers is a source's users in one page, and the [HashOf] their first part, or 0 if that is not known.
type HashedUsers struct {
	Parts bitpage.Parts
	Hash  uint64
}

// CachedUsers returns a single source's users in the first of some pages, as far as
// the cache has them and the query may see them all. Each hash is worked out only once.
func (q *Query) CachedUsers(source []store.Source, pages []bitpage.Page) []HashedUsers {
	const mostBitmaps = 2
	users := make([]HashedUsers, len(pages))
	bitmaps := make(bitpage.Parts, mostBitmaps*len(pages))
	shown := len(pages)
	cached := q.useUnions(source, pages, func(i int, union *unionResult) {
		if union == nil || union.size == 0 {
			return
		}
		if !q.showsAll(pages[i], union.end) {
			shown = min(shown, i)
			return
		}
		users[i].Parts = union.users.handOut(bitmaps[mostBitmaps*i:][:0:mostBitmaps])
		if base := union.users.base.Parts[0]; base != nil && union.hash == 0 {
			union.hash = HashOf(base)
		}
		users[i].Hash = union.hash
	})
	return users[:min(cached, shown)]
}

// Mask says which users of a page pass a filter.
type Mask interface {
	Passes(offset uint32) bool
	Count(users bitpage.Parts) int
}

// MaskedCount asks how many users of one page pass a mask.
type MaskedCount struct {
	Mask Mask
	// Fingerprint is the same only for masks that let the same users pass.
	Fingerprint uint64
	// Pending is more users, whom the source may have too.
	Pending bitpage.Parts
}

// CountMasked calls visit with the count of those pages of a single source whose union is cached, and returns the
// other pages. Asked has an element for each page. Only the users who have come since the last such count are looked at.
func (q *Query) CountMasked(
	source []store.Source, pages []bitpage.Page, asked []MaskedCount, visit func(page bitpage.Page, users int),
) (others []bitpage.Page) {
	// taken is what is needed of a union, so that no large bitmap is counted under the lock.
	type taken struct {
		union *unionResult
		size  uint32
		count int
		// uncounted is all the users if their count is not known, and pending those whom the union lacks.
		uncounted bitpage.Parts
		pending   *roaring.Bitmap
	}
	unions := make([]taken, len(pages))
	q.useUnions(source, pages, func(i int, union *unionResult) {
		if union == nil || !q.showsAll(pages[i], union.end) {
			return
		}
		count, isKnown := union.masked.update(&asked[i], union.size)
		unions[i] = taken{union: union, size: union.size, count: count, pending: union.lacking(asked[i].Pending)}
		if !isKnown {
			unions[i].uncounted = union.users.handOut(nil)
		}
	})
	for i, page := range pages {
		t, mask := &unions[i], asked[i].Mask
		if t.union == nil {
			others = append(others, page)
			continue
		}
		if t.uncounted != nil {
			t.count = mask.Count(t.uncounted)
			q.reader.cache.reviseResult(specOfUsers(unionName, page, source), t.union, func() {
				t.union.keepCount(countUnderMask{fingerprint: asked[i].Fingerprint, passing: t.count, size: t.size})
			})
		}
		if t.pending != nil {
			t.count += mask.Count(bitpage.Parts{t.pending})
		}
		visit(page, t.count)
	}
	return others
}

// lacking returns those of some users whom the union does not have, or nil if it is given none.
func (u *unionResult) lacking(parts bitpage.Parts) *roaring.Bitmap {
	if len(parts) == 0 {
		return nil
	}
	users := bitpage.Union(parts)
	for _, own := range u.users.bitmaps() {
		if own != nil {
			users = roaring.AndNot(users, own)
		}
	}
	return users
}

// keepCount does nothing if the union has gained users since they were counted.
func (u *unionResult) keepCount(count countUnderMask) {
	const mostMasks = 16
	if count.size != u.size {
		return
	}
	if u.masked == nil {
		u.masked = &unionCounts{}
	}
	counts := slices.DeleteFunc(u.masked.counts, func(c countUnderMask) bool { return c.fingerprint == count.fingerprint })
	if len(counts) == mostMasks {
		counts = slices.Delete(counts, 0, 1)
	}
	counts = append(counts, count)
	u.masked.counts = counts
}

// unionCounts is a union's counts under the last few masks, and what is needed to bring them up to date.
type unionCounts struct {
	counts []countUnderMask
	// latest is the last users whom the union has gained, each once, oldest first.
	latest []uint32
}

// countUnderMask is how many users passed a mask when the union had some size. A union only grows, so that says who they were.
type countUnderMask struct {
	fingerprint uint64
	passing     int
	size        uint32
}

// noteWaiting adds the users whom a union is about to gain. It reports false if counting anew is then cheaper.
func (m *unionCounts) noteWaiting(s *cachedUsers) bool {
	const mostLatest = 2048
	if len(s.waiting) == 0 {
		return true
	}
	if len(m.latest) > mostLatest/2 {
		m.latest = slices.Delete(m.latest, 0, len(m.latest)-mostLatest/2)
	}
	before := len(m.latest)
	for _, users := range s.waiting {
		for i := range users.Len() {
			if user := users.At(i); !s.has(user) {
				m.latest = append(m.latest, user)
			}
		}
		if len(m.latest)-before > mostLatest {
			return false
		}
	}
	slices.Sort(m.latest[before:])
	m.latest = m.latest[:before+len(slices.Compact(m.latest[before:]))]
	return true
}

// update returns the count under a mask of a union that has some size now, if it is known. The counts may be nil.
func (m *unionCounts) update(asked *MaskedCount, size uint32) (passing int, isKnown bool) {
	if m == nil {
		return 0, false
	}
	i := slices.IndexFunc(m.counts, func(c countUnderMask) bool { return c.fingerprint == asked.Fingerprint })
	if i < 0 || int(size-m.counts[i].size) > len(m.latest) {
		return 0, false
	}
	count := &m.counts[i]
	for _, user := range m.latest[len(m.latest)-int(size-count.size):] {
		if asked.Mask.Passes(user) {
			count.passing++
		}
	}
	count.size = size
	return count.passing, true
}

func (m *unionCounts) bytes() int64 {
	const ownBytes, countBytes = 48, 24
	if m == nil {
		return 0
	}
	return int64(ownBytes + countBytes*cap(m.counts) + 4*cap(m.latest))
}
