package query

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// quotaPages is how many pages the terms with a quota hold together, from their own walk until the formula's.
const quotaPages = MaxTerms

// quotaTerm is a term that needs its users in several steps.
type quotaTerm struct {
	calendar.MinSteps
	sequence
}

func (m moment) quotaTerm(whole source, quota calendar.MinSteps) (quotaTerm, error) {
	step, err := quota.Check()
	if err != nil {
		return quotaTerm{}, err
	}
	var steps []source
	open := 1
	for _, cover := range m.Split(whole.Cover, step) {
		// Tomorrow may have the marks of a clock that is ahead.
		if steps = append(steps, source{Event: whole.Event, Cover: cover}); len(steps) > 1 && cover.Start > m.now.Unix() {
			open++
		}
	}
	return quotaTerm{quota, visitsIn(steps, open, step)}, nil
}

// users leaves out the pages where nobody can meet the quota.
func (t quotaTerm) users(ctx context.Context, r *reading, pages []bitpage.Page) (bitpage.Pages, error) {
	found := bitpage.Pages{}
	if t.Count > len(t.sources) {
		return found, nil
	}
	return found, accumulate(ctx, r, t.sequence, pages, newVisits(), func(page bitpage.Page, past *visits, open []*roaring.Bitmap) {
		found[page] = past.atLeast(t.Count, open)
	})
}

// walkFormula calls visit with the formula's users in each page, in order.
func (r *reading) walkFormula(ctx context.Context, f formula, pages []bitpage.Page, visit func(bitpage.Page, *roaring.Bitmap) error) error {
	sources, atOnce := slices.Clone(f.sources), max(len(pages), 1)
	for i := range f.quotas {
		sources[i].Cover, atOnce = calendar.Cover{}, quotaPages/len(f.quotas)
	}
	for some := range slices.Chunk(pages, atOnce) {
		met := make(map[int]bitpage.Pages, len(f.quotas))
		for i, term := range f.quotas {
			var err error
			if met[i], err = term.users(ctx, r, some); err != nil {
				return err
			}
		}
		err := r.walkWhole(ctx, sources, some, func(page bitpage.Page, users []*roaring.Bitmap) error {
			for i := range met {
				users[i] = orEmpty(met[i][page])
			}
			return visit(page, f.apply(users))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
