package bitpage

import (
	"iter"

	"github.com/RoaringBitmap/roaring/v2"
)

// batchUsers is how many offsets are handled at a time. They fit the processor's first cache.
const batchUsers = 1024

// Batches yields the users' offsets in ascending runs, which is several times as fast
// as one by one. Each run overwrites the one before.
func Batches(users *roaring.Bitmap) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		offsets := make([]uint32, min(users.GetCardinality(), batchUsers))
		all := users.ManyIterator()
		for {
			n := all.NextMany(offsets)
			if n == 0 || !yield(offsets[:n]) {
				return
			}
		}
	}
}
