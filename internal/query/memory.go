package query

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
)

// The memory of all running queries, apart from their round trips, which
// redisrun bounds. Small queries have a share of their own, so that a badge
// never waits behind a retention table.
const (
	smallQueriesBytes = 32 << 20
	largeQueriesBytes = 96 << 20
	maxSmallBytes     = 8 << 20

	// What a query holds: a page in full, and for each source and each ID.
	PageBytes   = 128 << 10
	baseBytes   = 2 * PageBytes
	sourceBytes = 400
	idBytes     = 400
)

// reserve waits until the reading fits beside the running ones, or, if it
// needs more than there is, until it is alone. It is called once for each attempt.
func (r *Reading) reserve(ctx context.Context, sources []source, entries []buffer.Entry, within Scope) error {
	bytes := baseBytes + within.bytes + int64(len(sources)*sourceBytes+len(within.ids)*idBytes) + 2*buffer.Weigh(entries).Bytes
	if within.keepsPages {
		bytes += int64(len(r.pages(sources))) * PageBytes
	}
	from := r.engine.smallQueries
	if bytes > maxSmallBytes {
		from, bytes = r.engine.largeQueries, min(bytes, largeQueriesBytes)
	}
	if err := r.engine.store.Redis.Acquire(ctx, from, bytes); err != nil {
		return err
	}
	*r.release = func() { from.Release(bytes) }
	return nil
}

func HeapBytes(bitmaps ...*roaring.Bitmap) (bytes int) {
	for _, users := range bitmaps {
		bytes += int(ident.BitmapHeapBytes(users))
	}
	return bytes
}
