package query

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// Check says of each of the scope's IDs whether a single source has it, in Redis or pending, and it passes the filter.
func (r *Reading) Check(ctx context.Context, source []store.Source) ([]bool, error) {
	isActive := make([]bool, len(r.asked))
	plan := read.Plan{Sources: source, Pages: r.askedPages()}
	if !r.isWorthReadingWhole(&source[0]) {
		plan.Only = r.onlyUsers()
	}
	plan.Visit = func(page bitpage.Page, _ int, users bitpage.Parts) error {
		users = r.appendPending(users, source[0], page)
		for i, user := range r.asked {
			if user.Page == page {
				isActive[i] = bitpage.AnyHas(users, user.Offset) && r.Passes(i)
			}
		}
		return nil
	}
	return isActive, r.stored.Read(ctx, plan)
}

// askedPages returns the pages of the scope's IDs, in order.
func (r *Reading) askedPages() (pages []bitpage.Page) {
	for _, user := range r.asked {
		if !slices.Contains(pages, user.Page) {
			pages = append(pages, user.Page)
		}
	}
	slices.SortFunc(pages, bitpage.Page.Compare)
	return pages
}

// isWorthReadingWhole reports whether a check should fetch whole pages even for one user. The journal
// then keeps their union current, and later checks of any users there need no fetch.
func (r *Reading) isWorthReadingWhole(source *store.Source) bool {
	const fewBuckets = 16
	reachesPresent := source.End > r.attempt.Now.Unix()
	return r.attempt.willRepeat || (r.stored.IsRepeated() && reachesPresent && len(source.Buckets) <= fewBuckets)
}
