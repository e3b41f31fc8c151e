package query

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// This file reads the groups of a reading's filter, and makes a mask for each page from them.

// groups is what a reading knows of its filter. The zero value is no filter.
type groups struct {
	// sources has all that is kept of each group: first so many that a user must be in, and then the others.
	sources []store.Source
	only    int
	// masks has one for each page in which that is not the same as otherwise.
	masks     map[bitpage.Page]*Mask
	otherwise *Mask
}

// resolveGroups returns the groups of the attempt's filter, still without masks.
func (a *Attempt) resolveGroups() (groups, error) {
	if a.filter.IsZero() {
		return groups{}, nil
	}
	only := a.filter.Only()
	g := groups{only: len(only)}
	for _, selector := range append(only, a.filter.Except()...) {
		source, err := a.Resolve(Term{Event: selector, Window: calendar.Period("all")})
		if err != nil {
			return groups{}, err
		}
		g.sources = append(g.sources, source)
	}
	return g, nil
}

// withSelectors returns some selectors, and after them those of the groups that they lack.
func (g *groups) withSelectors(selectors []string) []string {
	for _, source := range g.sources {
		if !slices.Contains(selectors, source.Event) {
			selectors = append(slices.Clip(selectors), source.Event)
		}
	}
	return selectors
}

// masksBytes estimates the memory of the masks: each in three forms, and a few more while one is being made.
func (r *Reading) masksBytes(scope Scope) int64 {
	if r.groups.sources == nil {
		return 0
	}
	const formsOfAMask, whileMaking = 3, 3
	found := map[bitpage.Page]struct{}{}
	r.addStoredPages(found, r.groups.sources)
	pages := len(found)
	if scope.IDs != nil {
		pages = min(pages, len(scope.IDs))
	}
	return int64((formsOfAMask*pages+whileMaking)*PageBytes + len(r.groups.sources)*sourceBytes)
}

// readMasks reads whole pages even for a question about one user, since the journal then keeps them current for the next.
func (r *Reading) readMasks(ctx context.Context) error {
	g := &r.groups
	if g.sources == nil {
		return nil
	}
	pages := r.Pages(g.sources)
	masks := make(map[bitpage.Page]*Mask, len(pages))
	var mask *Mask
	err := r.walkUnmasked(ctx, g.sources, pages, nil, func(page bitpage.Page, source int, parts bitpage.Parts) error {
		members := joinMembers(parts)
		switch {
		case source == 0:
			mask = &Mask{members: members, excludes: g.only == 0}
		case source < g.only:
			mask.members = roaring.And(mask.members, members)
		default:
			mask.leaveOut(members)
		}
		if source == len(g.sources)-1 && !mask.members.IsEmpty() {
			masks[page] = mask
		}
		return nil
	})
	g.masks = masks
	if g.only > 0 {
		g.otherwise = &Mask{members: nobody}
	}
	return err
}

// joinMembers returns the union of a group's parts. It is the first itself if the others add nobody,
// as the pending marks of a group most often do not.
func joinMembers(parts bitpage.Parts) *roaring.Bitmap {
	if len(parts) < 2 {
		return bitpage.Union(parts)
	}
	others := roaring.AndNot(bitpage.Union(parts[1:]), parts[0])
	if others.IsEmpty() {
		return parts[0]
	}
	return roaring.Or(parts[0], others)
}

// Mask returns who passes the attempt's filter in a page. It does no I/O. The walks of a reading apply it themselves,
// so it is for whoever reads in another way. If the scope has IDs, it is right for their pages alone.
func (r *Reading) Mask(page bitpage.Page) *Mask {
	if mask := r.groups.masks[page]; mask != nil {
		return mask
	}
	return r.groups.otherwise
}

// MaskedPages returns, in order, the pages that have a mask of their own. In
// all others nobody passes if the filter has a group of Only, and else everybody.
func (r *Reading) MaskedPages() []bitpage.Page {
	return slices.SortedFunc(maps.Keys(r.groups.masks), bitpage.Page.Compare)
}

// Passes reports whether the scope's ID at an index passes the attempt's filter.
func (r *Reading) Passes(id int) bool {
	user := r.asked[id]
	return r.Mask(user.Page).Passes(user.Offset)
}

// Passing says of each of some valid IDs whether it passes a filter, as of at most maxAge ago.
// It also returns the warnings about the filter's groups.
func (e *Engine) Passing(ctx context.Context, filter Filter, ids []string, maxAge time.Duration) ([]bool, []Warning, error) {
	var coverage Coverage
	passes, err := RunWithin(ctx, e, filter, maxAge, func(attempt *Attempt) ([]bool, error) {
		r, err := attempt.Read(ctx, nil, OnlyIDs(ids))
		if err != nil {
			return nil, err
		}
		passes := make([]bool, len(ids))
		for i := range ids {
			passes[i] = r.Passes(i)
		}
		coverage, err = r.Coverage(ctx, calendar.Span{})
		return passes, err
	})
	return passes, coverage.Warnings, err
}
