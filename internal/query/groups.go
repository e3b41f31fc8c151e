package query

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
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
	all, err := a.Resolve(Term{Window: allKept})
	if err != nil {
		return groups{}, err
	}
	only := a.filter.Only()
	g := groups{only: len(only)}
	for _, selector := range append(only, a.filter.Except()...) {
		g.sources = append(g.sources, store.Source{Event: selector, Cover: all.Cover})
	}
	return g, nil
}

var allKept = calendar.Period("all")

// withSelectors returns some selectors, and after them those of the groups that they lack.
func (g *groups) withSelectors(selectors []string) []string {
	for _, source := range g.sources {
		if !slices.Contains(selectors, source.Event) {
			selectors = append(slices.Clip(selectors), source.Event)
		}
	}
	return selectors
}

// masksBytes estimates the memory of the masks: their groups, those joined, and a few more while one is being made.
func (r *Reading) masksBytes(scope Scope) int64 {
	if r.groups.sources == nil {
		return 0
	}
	const whileMaking = 3
	formsOfAMask := max(3, min(len(r.groups.sources), mostMaskPages)+1)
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
	masks := make([]*Mask, len(pages))
	for i := range masks {
		masks[i] = &Mask{groups: make([]groupPage, 0, min(len(g.sources), mostMaskPages))}
	}
	cached := r.addCachedGroups(masks, pages)
	visits := cached * len(g.sources)
	err := r.walkUnmasked(ctx, g.sources, pages[cached:], nil, func(_ bitpage.Page, source int, parts bitpage.Parts) error {
		masks[visits/len(g.sources)].add(groupPageOf(parts, source >= g.only))
		visits++
		return nil
	})
	if err != nil {
		return err
	}

	g.masks = make(map[bitpage.Page]*Mask, len(pages))
	for i, mask := range masks {
		if !mask.letsNobodyPass() && !mask.letsEverybodyPass() {
			g.masks[pages[i]] = mask
		}
	}
	if g.only > 0 {
		g.otherwise = &Mask{groups: []groupPage{groupPageOf(nil, false)}}
	}
	return nil
}

// addCachedGroups fills the masks of the first pages, as far as the cache has all their groups, and returns how many.
func (r *Reading) addCachedGroups(masks []*Mask, pages []bitpage.Page) (filled int) {
	g := &r.groups
	cached := make([][]read.HashedUsers, len(g.sources))
	for source := range g.sources {
		cached[source] = r.stored.CachedUsers(g.sources[source:source+1], pages)
		pages = pages[:len(cached[source])]
	}
	for i, page := range pages {
		for source := range g.sources {
			users := cached[source][i]
			group := groupPageOf(r.appendPending(users.Parts, g.sources[source], page), source >= g.only)
			group.hashOfMost = users.Hash
			masks[i].add(group)
		}
	}
	return len(pages)
}

// Mask returns who passes the attempt's filter in a page. It does no I/O. The walks of a reading apply it themselves,
// so it is for whoever reads in another way. If the scope has IDs, it is right for their pages alone.
func (r *Reading) Mask(page bitpage.Page) *Mask {
	if mask := r.groups.masks[page]; mask != nil {
		return mask
	}
	return r.groups.otherwise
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
