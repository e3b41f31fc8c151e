package bitpage

import (
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2"
)

// Roaring merges small containers two at a time, which is quadratic in the
// number of bitmaps. Past this many steps it is cheaper to set their bits in
// one page of words, which fits the processor's cache.
const mergeSteps = 4096

// Union returns the users in any of the bitmaps, which may be one of them.
func Union(bitmaps []*roaring.Bitmap) *roaring.Bitmap {
	if len(bitmaps) == 1 {
		return bitmaps[0]
	}
	words := spread(bitmaps)
	if words == nil {
		return roaring.FastOr(bitmaps...)
	}
	defer wordPool.Put(words)
	return roaring.FromDense(words[:], true)
}

// UnionSize returns the number of users in any of the bitmaps.
func UnionSize(bitmaps []*roaring.Bitmap) int {
	if len(bitmaps) > 1 && isMostlyFirst(bitmaps) {
		rest := Union(bitmaps[1:])
		return int(bitmaps[0].GetCardinality() + rest.GetCardinality() - bitmaps[0].AndCardinality(rest))
	}
	words := spread(bitmaps)
	if words == nil {
		return int(Union(bitmaps).GetCardinality())
	}
	defer wordPool.Put(words)
	size := 0
	for _, word := range words {
		size += bits.OnesCount64(word)
	}
	return size
}

// isMostlyFirst reports whether the first bitmap is far larger than the rest,
// as a cached union is beside a few recent users.
func isMostlyFirst(bitmaps []*roaring.Bitmap) bool {
	var rest uint64
	for _, users := range bitmaps[1:] {
		rest += users.GetCardinality()
	}
	return 8*rest < bitmaps[0].GetCardinality()
}

// spread returns the union in words from wordPool, or nil if roaring is
// faster or the bitmaps reach past a page.
func spread(bitmaps []*roaring.Bitmap) *pageWords {
	if len(bitmaps) < 2 {
		return nil
	}
	var dense, sparse []*roaring.Bitmap
	steps := 0
	for _, users := range bitmaps {
		stats := users.Stats()
		switch {
		case stats.Containers == 0:
		case users.Maximum() >= Bits:
			return nil
		case stats.ArrayContainers == stats.Containers:
			sparse = append(sparse, users)
			steps += int(stats.Cardinality) * (len(bitmaps) - 1)
		default:
			dense = append(dense, users)
		}
	}
	if steps < mergeSteps {
		return nil
	}
	words := wordPool.Get().(*pageWords)
	clear(words[:])
	// WriteDenseTo adds the bits of array containers but overwrites with the
	// others, so those go first, as one.
	if len(dense) == 1 {
		dense[0].WriteDenseTo(words[:])
	} else {
		roaring.FastOr(dense...).WriteDenseTo(words[:])
	}
	for _, users := range sparse {
		users.WriteDenseTo(words[:])
	}
	return words
}

// Parts is users of one page, as bitmaps that are still to be joined. The
// bitmaps may be shared and must not be changed.
type Parts = []*roaring.Bitmap

// AnyHas reports whether any of the bitmaps has the user. They may be nil.
func AnyHas(parts Parts, offset uint32) bool {
	for _, users := range parts {
		if users != nil && users.Contains(offset) {
			return true
		}
	}
	return false
}
