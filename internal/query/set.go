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
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// Set is an immutable set of users.
type Set struct {
	Coverage Coverage

	directory
	pages bitpage.Pages
}

// Active returns the users of a term.
func (e *Engine) Active(ctx context.Context, term Term) (*Set, error) {
	return e.sharedSets.do(ctx, term, func(ctx context.Context) (*Set, error) {
		return Run(ctx, e, func(m Attempt) (*Set, error) {
			pages := bitpage.Pages{}
			r, coverage, err := e.walkTerm(ctx, m, term, Scope{keepsPages: true}, func(page bitpage.Page, found bitpage.Parts) {
				if users := bitpage.Union(found); !users.IsEmpty() {
					pages[page] = users
				}
			})
			if err != nil {
				return nil, err
			}
			return &Set{Coverage: coverage, directory: r.directory(), pages: pages}, nil
		})
	})
}

// Presence says of each of some users whether they are in a term.
type Presence struct {
	Active map[string]bool
	AsOf   time.Time
	Coverage
}

// Check reads only the pages that the given valid IDs lie in.
func (e *Engine) Check(ctx context.Context, term Term, ids []string) (Presence, error) {
	return Run(ctx, e, func(m Attempt) (Presence, error) {
		found := bitpage.Pages{}
		r, coverage, err := e.walkTerm(ctx, m, term, OnlyIDs(ids), func(page bitpage.Page, users bitpage.Parts) {
			found[page] = bitpage.Union(users)
		})
		if err != nil {
			return Presence{}, err
		}
		active := make(map[string]bool, len(ids))
		for _, id := range ids {
			bit := r.bitOf(id)
			active[id] = found[bit.Page] != nil && found[bit.Page].Contains(bit.Offset)
		}
		return Presence{active, m.now.In(m.Zone), coverage}, nil
	})
}

func OnlyIDs(ids []string) Scope {
	if ids == nil {
		ids = []string{}
	}
	return Scope{ids: ids}
}

func (e *Engine) readTerm(ctx context.Context, m Attempt, term Term, within Scope) (source, *Reading, error) {
	s, err := m.source(term, DefaultWindow)
	if err != nil {
		return s, nil, err
	}
	r, err := e.read(ctx, m, []source{s}, within)
	return s, r, err
}

func (e *Engine) walkTerm(ctx context.Context, m Attempt, term Term, within Scope, visit func(bitpage.Page, bitpage.Parts)) (*Reading, Coverage, error) {
	s, r, err := e.readTerm(ctx, m, term, within)
	if err != nil {
		return nil, Coverage{}, err
	}
	sources := []source{s}
	coverage, err := r.coverage(ctx, s.Span, r.walk(ctx, sources, r.pages(sources), func(page bitpage.Page, _ int, users bitpage.Parts) error {
		visit(page, users)
		return nil
	}))
	return r, coverage, err
}

// Len returns the number of users.
func (s *Set) Len() int {
	total := 0
	for _, users := range s.pages {
		total += int(users.GetCardinality())
	}
	return total
}

// IDs yields the small IDs in ascending order, then the names. It stops after an error.
func (s *Set) IDs(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, page := range slices.SortedFunc(maps.Keys(s.pages), bitpage.Page.Compare) {
			for member, err := range s.members(ctx, page, s.pages[page], 0, membersPerTrip) {
				if !yield(member.id, outdated(err)) || err != nil {
					return
				}
			}
		}
	}
}

// outdated explains a stale dictionary to the holder of a set, for whom trying again is no cure.
func outdated(err error) error {
	if redisrun.CauseOf(err) == redisrun.Stale {
		return fault.New(fault.ErrIncomparable, "Redis has lost part of the dictionary since the set was read: read the set again")
	}
	return err
}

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
		result.dictionary, result.loose = dictionary, placeUnassigned(loose, bits)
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
		if page == unassignedPage {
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
	for offset := range roaring.Values(orEmpty(pages[unassignedPage])) {
		moved.Add(bits[s.loose[offset]])
	}
	delete(pages, unassignedPage)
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
