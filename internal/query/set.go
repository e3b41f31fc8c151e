package query

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// Set is an immutable set of users.
type Set struct {
	Coverage Coverage

	pages     bitpage.Pages
	directory directory
}

// Active returns the users of a term who pass a filter.
func (e *Engine) Active(ctx context.Context, term Term, filter Filter) (*Set, error) {
	return e.sharedSets.do(ctx, FilteredTerm{term, filter}, func(ctx context.Context) (*Set, error) {
		return Run(ctx, e, filter, func(attempt *Attempt) (*Set, error) { return attempt.set(ctx, term) })
	})
}

func (a *Attempt) set(ctx context.Context, term Term) (*Set, error) {
	source, err := a.Resolve(term)
	if err != nil {
		return nil, err
	}
	sources := []store.Source{source}
	r, err := a.Read(ctx, sources, Scope{keepsPages: true})
	if err != nil {
		return nil, err
	}
	pages := bitpage.Pages{}
	err = r.Walk(ctx, sources, func(page bitpage.Page, _ int, found bitpage.Parts) error {
		if users := bitpage.Union(found); !users.IsEmpty() {
			pages[page] = users
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	coverage, err := r.Coverage(ctx, source.Span)
	if err != nil {
		return nil, err
	}
	return &Set{Coverage: coverage, pages: pages, directory: r.keptDirectory()}, nil
}

// SetOf returns a set of some valid IDs that do not come from buckets. It asks Redis for the places of the names.
func (e *Engine) SetOf(ctx context.Context, ids []string, coverage Coverage) (*Set, error) {
	pages := bitpage.Pages{}
	var names []string
	for _, id := range ids {
		if small, isSmall := ident.Small(id); isSmall {
			pages.Add(bitpage.SmallBit(small))
		} else {
			names = append(names, id)
		}
	}
	d := directory{store: e.store, dictionary: &store.Dictionary{}, keptSince: time.Now()}
	if len(names) > 0 {
		dictionary, bits, err := e.store.LookUp(ctx, names)
		if err != nil {
			return nil, err
		}
		d.dictionary = &dictionary
		d.unassigned = placeUnassigned(names, bits)
		for _, bit := range bits {
			pages.Add(bit)
		}
	}
	return &Set{Coverage: coverage, pages: pages, directory: d}, nil
}

// Len returns the number of users.
func (s *Set) Len() int { return countUsers(s.pages) }

// IDs yields the small IDs in ascending order, then the names. It stops after an error.
func (s *Set) IDs(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for user, err := range s.directory.users(ctx, s.pages, idsAtOnce) {
			if err != nil {
				err = explainStale(err)
			}
			if !yield(user.id, err) {
				return
			}
		}
	}
}

// explainStale explains a stale dictionary to the holder of a set, for whom trying again is no cure.
func explainStale(err error) error {
	if redisrun.IsStale(err) {
		return fault.New(fault.ErrIncomparable,
			"Redis has lost part of the dictionary since the set was read: read the set again")
	}
	return err
}

// SetOperation is one of roaring's And, Or and AndNot.
type SetOperation func(a, b *roaring.Bitmap) *roaring.Bitmap

// Combine applies an operation to two sets. It asks Redis only if both hold names.
func (s *Set) Combine(ctx context.Context, other *Set, operation SetOperation) (*Set, error) {
	if s.directory.store != other.directory.store {
		return nil, fault.New(fault.ErrIncomparable, "the sets come from different aggregators: read both from one")
	}
	result := &Set{Coverage: s.Coverage.joined(other.Coverage), pages: bitpage.Pages{}, directory: s.directory}
	left, right := s.pages, other.pages
	switch {
	case len(s.nameLanes()) == 0:
		result.directory = other.directory
	case len(other.nameLanes()) > 0:
		shared, bits, err := s.sharedDirectory(ctx, other)
		if err != nil {
			return nil, err
		}
		result.directory = shared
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

// sharedDirectory returns a directory for the users of both sets, and the bits that their unassigned names
// have in it. Those are looked up again, since a name that had no ordinal in one set may have had one in the other.
func (s *Set) sharedDirectory(ctx context.Context, other *Set) (directory, map[string]bitpage.Bit, error) {
	shared := s.directory
	names := sortedUnion(s.directory.unassigned, other.directory.unassigned)
	dictionary, bits, err := shared.store.LookUp(ctx, names, *s.directory.dictionary, *other.directory.dictionary)
	if err != nil {
		return directory{}, nil, explainStale(err)
	}
	if !s.noErasuresUntil(&dictionary) || !other.noErasuresUntil(&dictionary) {
		return directory{}, nil, fault.New(fault.ErrIncomparable,
			"users have been erased or names reclaimed since the sets were read: read them again")
	}
	shared.dictionary = &dictionary
	shared.unassigned = placeUnassigned(names, bits)
	shared.pending = map[string]bitpage.Bit{}
	maps.Copy(shared.pending, s.directory.pending)
	maps.Copy(shared.pending, other.directory.pending)
	maps.Copy(shared.pending, bits)
	return shared, bits, nil
}

// placeUnassigned gives the names that have no bit one in unassignedPage, and returns them by offset.
func placeUnassigned(names []string, bits map[string]bitpage.Bit) []string {
	var unassigned []string
	for _, name := range names {
		if _, placed := bits[name]; !placed {
			unassigned = append(unassigned, name)
		}
	}
	slices.Sort(unassigned)
	for i, name := range unassigned {
		bits[name] = bitpage.Bit{Page: unassignedPage, Offset: uint32(i)}
	}
	return unassigned
}

func orEmpty(users *roaring.Bitmap) *roaring.Bitmap { return cmp.Or(users, roaring.New()) }

// nameLanes returns the lanes of the set's names.
func (s *Set) nameLanes() map[bitpage.Lane]bool {
	lanes := map[bitpage.Lane]bool{}
	for page, users := range s.pages {
		if page == unassignedPage {
			for offset := range roaring.Values(users) {
				lanes[bitpage.LaneOf(s.directory.unassigned[offset])] = true
			}
		} else if page.Lane.HoldsNames() {
			lanes[page.Lane] = true
		}
	}
	return lanes
}

// noErasuresUntil reports whether nobody was erased from the lanes of the set's names between its reading and
// a later dictionary. That matters because a user who is erased and comes back has two ordinals.
func (s *Set) noErasuresUntil(dictionary *store.Dictionary) bool {
	for lane := range s.nameLanes() {
		if !s.directory.dictionary.SameErasures(dictionary, lane) {
			return false
		}
	}
	return true
}

// placed returns the set's pages with its unassigned names moved to the given bits.
func (s *Set) placed(bits map[string]bitpage.Bit) bitpage.Pages {
	moved := bitpage.Pages{}
	for offset := range roaring.Values(orEmpty(s.pages[unassignedPage])) {
		moved.Add(bits[s.directory.unassigned[offset]])
	}
	pages := maps.Clone(s.pages)
	delete(pages, unassignedPage)
	for page, users := range moved {
		pages[page] = roaring.Or(orEmpty(pages[page]), users)
	}
	return pages
}

// joined returns the coverage from the earlier start to the later end, with the warnings of both.
func (c Coverage) joined(other Coverage) Coverage {
	if other.From.Before(c.From) {
		c.From = other.From
	}
	if other.To.After(c.To) {
		c.To = other.To
	}
	return c.WithWarnings(other.Warnings)
}

// WithWarnings returns the coverage with those of some warnings that it lacks.
func (c Coverage) WithWarnings(warnings []Warning) Coverage {
	for _, warning := range warnings {
		if !slices.Contains(c.Warnings, warning) {
			c.Warnings = append(slices.Clip(c.Warnings), warning)
		}
	}
	return c
}
