package query

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// directory turns bits back into IDs.
type directory struct {
	store      *store.Store
	dictionary store.Dictionary
	loose      []string
	// pending has the places that undelivered names had at the time, which a reclaim may have emptied since.
	pending map[string]bitpage.Bit
	at      time.Time
}

func (r *Reading) directory() directory {
	return directory{r.engine.store, r.dictionary, r.loose, r.bits, time.Now()}
}

const membersPerTrip = 4096

type pageUser struct {
	id     string
	offset uint32
}

// members yields a page's users from an offset on, fetching names some at a
// time. Users who have been erased meanwhile are left out.
func (r *directory) members(ctx context.Context, page bitpage.Page, users *roaring.Bitmap, from uint32, some int) iter.Seq2[pageUser, error] {
	return func(yield func(pageUser, error) bool) {
		iterator := users.Iterator()
		for iterator.AdvanceIfNeeded(from); iterator.HasNext(); {
			var offsets []uint32
			for len(offsets) < some && iterator.HasNext() {
				offsets = append(offsets, iterator.Next())
			}
			ids, err := r.ids(ctx, page, offsets)
			if err != nil {
				yield(pageUser{}, err)
				return
			}
			for i, id := range ids {
				if id != "" && !yield(pageUser{id, offsets[i]}, nil) {
					return
				}
			}
		}
	}
}

func (r *directory) ids(ctx context.Context, page bitpage.Page, offsets []uint32) ([]string, error) {
	if page != unassignedPage && page.Lane.HoldsNames() {
		return r.names(ctx, page, offsets)
	}
	ids := make([]string, len(offsets))
	for i, offset := range offsets {
		if page == unassignedPage {
			ids[i] = r.loose[offset]
		} else {
			ids[i] = strconv.FormatUint(uint64(page.Base()+offset), 10)
		}
	}
	return ids, nil
}

func (r *directory) names(ctx context.Context, page bitpage.Page, offsets []uint32) ([]string, error) {
	names, err := r.store.Names(ctx, &r.dictionary, page, offsets)
	if err != nil || len(r.pending) == 0 || !slices.Contains(names, "") {
		return names, err
	}
	const longestQuery = time.Minute
	since := r.at.Add(-longestQuery)
	erasures, err := r.store.ErasuresSince(ctx, since)
	for name, bit := range r.pending {
		if i, asked := slices.BinarySearch(offsets, bit.Offset); asked && bit.Page == page && !erasures.Has("", name, since) {
			names[i] = name
		}
	}
	return names, err
}
