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

// namesPerTrip is how many names are fetched at a time, unless fewer are needed.
const namesPerTrip = 4096

// directory turns the bits of a reading back into IDs. It stays valid after the reading's attempt.
type directory struct {
	store      *store.Store
	dictionary store.Dictionary
	unassigned []string
	// pending has the places that undelivered names had at the time, which a reclaim may have emptied since.
	pending map[string]bitpage.Bit
	madeAt  time.Time
}

func (r *Reading) directory() directory {
	return directory{
		store:      r.engine.store,
		dictionary: r.dictionary,
		unassigned: r.unassigned,
		pending:    r.bits,
		madeAt:     time.Now(),
	}
}

// pageUser is a user's ID, and their offset in a page.
type pageUser struct {
	id     string
	offset uint32
}

// users yields the users of a page from an offset on, and fetches the names of so many
// at a time. Users who have been erased meanwhile are left out.
func (d *directory) users(
	ctx context.Context, page bitpage.Page, users *roaring.Bitmap, from uint32, perTrip int,
) iter.Seq2[pageUser, error] {
	return func(yield func(pageUser, error) bool) {
		iterator := users.Iterator()
		iterator.AdvanceIfNeeded(from)
		for iterator.HasNext() {
			var offsets []uint32
			for len(offsets) < perTrip && iterator.HasNext() {
				offsets = append(offsets, iterator.Next())
			}
			ids, err := d.ids(ctx, page, offsets)
			if err != nil {
				yield(pageUser{}, err)
				return
			}
			for i, id := range ids {
				if id != "" && !yield(pageUser{id: id, offset: offsets[i]}, nil) {
					return
				}
			}
		}
	}
}

// ids returns the ID at each of some ascending offsets, or "" for an erased user.
func (d *directory) ids(ctx context.Context, page bitpage.Page, offsets []uint32) ([]string, error) {
	if page != unassignedPage && page.Lane.HoldsNames() {
		return d.names(ctx, page, offsets)
	}
	ids := make([]string, len(offsets))
	for i, offset := range offsets {
		if page == unassignedPage {
			ids[i] = d.unassigned[offset]
		} else {
			ids[i] = strconv.FormatUint(uint64(page.Base()+offset), 10)
		}
	}
	return ids, nil
}

func (d *directory) names(ctx context.Context, page bitpage.Page, offsets []uint32) ([]string, error) {
	bits := make([]bitpage.Bit, len(offsets))
	for i, offset := range offsets {
		bits[i] = bitpage.Bit{Page: page, Offset: offset}
	}
	names := make([]string, len(offsets))
	err := d.store.PresentNamesAt(ctx, &d.dictionary, bits, names)
	if err != nil || len(d.pending) == 0 || !slices.Contains(names, "") {
		return names, err
	}
	// A name whose marks were all pending may have been reclaimed as unused. It is still a user, unless it was erased.
	const longestQuery = time.Minute
	since := d.madeAt.Add(-longestQuery)
	erasures, err := d.store.ErasuresSince(ctx, since)
	for name, bit := range d.pending {
		i, asked := slices.BinarySearch(offsets, bit.Offset)
		if asked && bit.Page == page && !erasures.Has("", name, since) {
			names[i] = name
		}
	}
	return names, err
}
