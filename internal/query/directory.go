package query

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// idsAtOnce is how many users of a long list are turned into IDs at a time.
// For a set of names each time costs a round trip, which asks for erases.
const idsAtOnce = 32768

// directory turns the bits of a reading back into IDs.
type directory struct {
	store      *store.Store
	dictionary *store.Dictionary
	unassigned []string
	// pending has the places that undelivered names had at the time, which a reclaim may have emptied since.
	pending map[string]bitpage.Bit
	// keptSince is when a directory that outlives its query was made. It is zero for any other.
	keptSince time.Time
}

// directory returns one that is valid while the query runs.
func (r *Reading) directory() directory {
	return directory{store: r.engine.store, dictionary: &r.dictionary, unassigned: r.unassigned, pending: r.pendingPlaces()}
}

// keptDirectory returns one that stays valid. It asks Redis each time whether any of the names have been erased.
func (r *Reading) keptDirectory() directory {
	d := r.directory()
	d.dictionary = new(*d.dictionary) // so that the rest of the reading can be collected
	d.keptSince = time.Now()
	return d
}

// placedUser is a user's ID and place.
type placedUser struct {
	id  string
	bit bitpage.Bit
}

// users yields some users in the order of a listing, and finds the IDs of
// so many at a time. Those who have been erased meanwhile are left out.
func (d *directory) users(ctx context.Context, users bitpage.Pages, atOnce int) iter.Seq2[placedUser, error] {
	return func(yield func(placedUser, error) bool) {
		bits := make([]bitpage.Bit, 0, min(countUsers(users), atOnce))
		ids := make([]string, cap(bits))
		yieldBits := func() bool {
			if err := d.ids(ctx, bits, ids); err != nil {
				yield(placedUser{}, err)
				return false
			}
			for i, bit := range bits {
				if ids[i] != "" && !yield(placedUser{id: ids[i], bit: bit}, nil) {
					return false
				}
			}
			bits = bits[:0]
			return true
		}
		for _, page := range slices.SortedFunc(maps.Keys(users), bitpage.Page.Compare) {
			for offset := range roaring.Values(users[page]) {
				bits = append(bits, bitpage.Bit{Page: page, Offset: offset})
				if len(bits) == atOnce && !yieldBits() {
					return
				}
			}
		}
		yieldBits()
	}
}

func countUsers(users bitpage.Pages) (count int) {
	for _, offsets := range users {
		count += int(offsets.GetCardinality())
	}
	return count
}

// ids puts the ID at each of some bits into ids at the same index, or "" for an erased user. The IDs share their memory.
func (d *directory) ids(ctx context.Context, bits []bitpage.Bit, ids []string) error {
	const mostDigits = 9
	var digits strings.Builder
	hasOrdinals := false
	for i, bit := range bits {
		switch {
		case bit.Page == unassignedPage:
			ids[i] = d.unassigned[bit.Offset]
		case bit.Page.Lane.HoldsNames():
			hasOrdinals = true
		default:
			if digits.Cap() == 0 {
				digits.Grow((len(bits) - i) * mostDigits)
			}
			var room [mostDigits]byte
			start := digits.Len()
			digits.Write(strconv.AppendUint(room[:0], uint64(bit.Page.Base()+bit.Offset), 10))
			ids[i] = digits.String()[start:]
		}
	}
	if !hasOrdinals {
		return nil
	}
	return d.names(ctx, bits, ids[:len(bits)])
}

// names is ids for the bits that are ordinals.
func (d *directory) names(ctx context.Context, bits []bitpage.Bit, ids []string) (err error) {
	if d.keptSince.IsZero() {
		err = d.store.NamesAt(ctx, d.dictionary, bits, ids)
	} else {
		err = d.store.PresentNamesAt(ctx, d.dictionary, bits, ids)
	}
	if err != nil || len(d.pending) == 0 || !slices.Contains(ids, "") {
		return err
	}
	return d.restorePending(ctx, bits, ids)
}

// restorePending fills in the names whose marks were all pending, and which
// have been reclaimed as unused. Each is still a user, unless it was erased.
func (d *directory) restorePending(ctx context.Context, bits []bitpage.Bit, ids []string) error {
	const longestQuery = time.Minute
	since := cmp.Or(d.keptSince, time.Now()).Add(-longestQuery)
	erasures, err := d.store.ErasuresSince(ctx, since)
	if err != nil {
		return err
	}
	nameless := map[bitpage.Bit]int{}
	for i, id := range ids {
		if id == "" {
			nameless[bits[i]] = i
		}
	}
	for name, bit := range d.pending {
		i, isNameless := nameless[bit]
		if isNameless && !erasures.Has("", name, since) {
			ids[i] = name
		}
	}
	return nil
}
