package query

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"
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

// directory turns bits back into IDs.
type directory struct {
	store      *store.Store
	dictionary store.Dictionary
	loose      []string
	// pending has the places that undelivered names had at the time, which a reclaim may have emptied since.
	pending map[string]bitpage.Bit
	at      time.Time
}

func (r *reading) directory() directory {
	return directory{r.engine.store, r.dictionary, r.loose, r.bits, time.Now()}
}

// Active returns the users of a term.
func (e *Engine) Active(ctx context.Context, term Term) (*Set, error) {
	return e.sharedSets.do(ctx, term, func(ctx context.Context) (*Set, error) {
		return answer(ctx, e, func(m moment) (*Set, error) {
			pages := bitpage.Pages{}
			r, coverage, err := e.walkTerm(ctx, m, term, scope{keepsPages: true}, func(page bitpage.Page, found bitpage.Parts) {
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
	return answer(ctx, e, func(m moment) (Presence, error) {
		found := bitpage.Pages{}
		r, coverage, err := e.walkTerm(ctx, m, term, onlyIDs(ids), func(page bitpage.Page, users bitpage.Parts) {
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

func onlyIDs(ids []string) scope {
	if ids == nil {
		ids = []string{}
	}
	return scope{ids: ids}
}

func (e *Engine) readTerm(ctx context.Context, m moment, term Term, within scope) (source, *reading, error) {
	s, err := m.source(term, DefaultWindow)
	if err != nil {
		return s, nil, err
	}
	r, err := e.read(ctx, m, []source{s}, within)
	return s, r, err
}

func (e *Engine) walkTerm(ctx context.Context, m moment, term Term, within scope, visit func(bitpage.Page, bitpage.Parts)) (*reading, Coverage, error) {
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

const membersPerTrip = 4096

type member struct {
	id     string
	offset uint32
}

// members yields a page's users from an offset on, fetching names some at a
// time. Users who have been erased meanwhile are left out.
func (r *directory) members(ctx context.Context, page bitpage.Page, users *roaring.Bitmap, from uint32, some int) iter.Seq2[member, error] {
	return func(yield func(member, error) bool) {
		iterator := users.Iterator()
		for iterator.AdvanceIfNeeded(from); iterator.HasNext(); {
			var offsets []uint32
			for len(offsets) < some && iterator.HasNext() {
				offsets = append(offsets, iterator.Next())
			}
			ids, err := r.ids(ctx, page, offsets)
			if err != nil {
				yield(member{}, err)
				return
			}
			for i, id := range ids {
				if id != "" && !yield(member{id, offsets[i]}, nil) {
					return
				}
			}
		}
	}
}

func (r *directory) ids(ctx context.Context, page bitpage.Page, offsets []uint32) ([]string, error) {
	if page != loosePage && page.Lane.HoldsNames() {
		return r.names(ctx, page, offsets)
	}
	ids := make([]string, len(offsets))
	for i, offset := range offsets {
		if page == loosePage {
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
