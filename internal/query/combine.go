package query

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/store"
)

// Combine applies one of roaring's And, Or and AndNot to two sets. It asks
// Redis only if both hold names.
func (s *Set) Combine(ctx context.Context, other *Set, operation func(a, b *roaring.Bitmap) *roaring.Bitmap) (*Set, error) {
	if s.store != other.store {
		return nil, fault.New(fault.ErrIncomparable, "the sets come from different aggregators: read both from one")
	}
	result := &Set{Coverage: s.Coverage.joined(other.Coverage), directory: s.directory, pages: bitpage.Pages{}}
	left, right := s.pages, other.pages
	switch {
	case len(s.nameLanes()) == 0:
		result.directory = other.directory
	case len(other.nameLanes()) > 0:
		// A name that had no ordinal in one set may have had one in the other.
		loose := slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.loose, other.loose))))
		dictionary, bits, err := s.store.LookUp(ctx, loose, s.dictionary, other.dictionary)
		if err != nil {
			return nil, outdated(err)
		}
		if !s.noErasuresUntil(&dictionary) || !other.noErasuresUntil(&dictionary) {
			return nil, fault.New(fault.ErrIncomparable, "users have been erased or names reclaimed since the sets were read: read them again")
		}
		result.dictionary, result.loose = dictionary, placeLoose(loose, bits)
		result.pending = map[string]bitpage.Bit{}
		for _, pending := range []map[string]bitpage.Bit{s.pending, other.pending, bits} {
			maps.Copy(result.pending, pending)
		}
		left, right = s.placed(bits), other.placed(bits)
	}

	all := maps.Clone(left)
	maps.Copy(all, right)
	for page := range all {
		if users := operation(orEmpty(left[page]), orEmpty(right[page])); !users.IsEmpty() {
			result.pages[page] = users
		}
	}
	return result, nil
}

func orEmpty(users *roaring.Bitmap) *roaring.Bitmap { return cmp.Or(users, roaring.New()) }

// nameLanes returns the lanes of the set's names.
func (s *Set) nameLanes() map[bitpage.Lane]bool {
	lanes := map[bitpage.Lane]bool{}
	for page, users := range s.pages {
		if page == loosePage {
			for offset := range roaring.Values(users) {
				lanes[bitpage.LaneOf(s.loose[offset])] = true
			}
		} else if page.Lane.HoldsNames() {
			lanes[page.Lane] = true
		}
	}
	return lanes
}

// noErasuresUntil matters because a user who is erased and comes back has two ordinals.
func (s *Set) noErasuresUntil(dictionary *store.Dictionary) bool {
	for lane := range s.nameLanes() {
		if !s.dictionary.SameErasures(dictionary, lane) {
			return false
		}
	}
	return true
}

// placed returns the set's pages with its loose names moved to the given bits.
func (s *Set) placed(bits map[string]bitpage.Bit) bitpage.Pages {
	pages, moved := maps.Clone(s.pages), bitpage.Pages{}
	for offset := range roaring.Values(orEmpty(pages[loosePage])) {
		moved.Add(bits[s.loose[offset]])
	}
	delete(pages, loosePage)
	for page, users := range moved {
		pages[page] = roaring.Or(orEmpty(pages[page]), users)
	}
	return pages
}

func (c Coverage) joined(other Coverage) Coverage {
	if other.From.Before(c.From) {
		c.From = other.From
	}
	if other.To.After(c.To) {
		c.To = other.To
	}
	for _, warning := range other.Warnings {
		if !slices.Contains(c.Warnings, warning) {
			c.Warnings = append(slices.Clip(c.Warnings), warning)
		}
	}
	return c
}
