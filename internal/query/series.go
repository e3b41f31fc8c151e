package query

import (
	"context"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// CountSteps returns the number of users of each step.
func (r *Reading) CountSteps(ctx context.Context, steps []store.Source) ([]int, error) {
	totals := make([]int, len(steps))
	sum := stepSum[int]{
		name:  "count",
		count: r.WalkCounts,
		add:   func(step, users int) { totals[step] += users },
		bytes: func(int) int { return 0 },
	}
	return totals, sum.run(ctx, r, steps)
}

// stepSum adds up a series from a count for each step and page. The cache keeps those of the steps that are over.
type stepSum[T any] struct {
	// name is what the cache knows the counts by.
	name string
	// count reads some pages of some steps, and calls visit for each with the index of its step among those.
	count func(ctx context.Context, steps []store.Source, pages []bitpage.Page, visit func(page bitpage.Page, step int, count T)) error
	// add is called once for each step and page.
	add func(step int, count T)
	// addWhole may be nil. It is offered each step whose pages are all cached, and reports whether it has added them.
	addWhole func(step int, counts read.Results[T], pages []bitpage.Page) bool
	bytes    func(count T) int
}

func (s stepSum[T]) run(ctx context.Context, r *Reading, steps []store.Source) (err error) {
	// A long series gets no results, since each change of a page looks at all of that page's.
	const mostSteps, mostCounts = 512, 8192
	pages := r.Pages(steps)
	isWorthCaching := len(steps) <= mostSteps && len(steps)*len(pages) <= mostCounts
	cached := make([]read.Results[T], len(steps))
	for step, source := range steps {
		if isWorthCaching && source.End <= r.attempt.Now.Unix() {
			cached[step], err = OpenResults[T](ctx, r, s.name, []store.Source{source}, pages)
			if err != nil {
				return err
			}
			defer cached[step].Close()
		}
	}
	for _, lack := range s.addCached(cached, pages) {
		if len(lack.steps) == 0 || len(lack.pages) == 0 {
			continue
		}
		unknown := make([]store.Source, len(lack.steps))
		for i, step := range lack.steps {
			unknown[i] = steps[step]
		}
		err := s.count(ctx, unknown, lack.pages, func(page bitpage.Page, source int, count T) {
			step := lack.steps[source]
			if _, found := cached[step].Get(page); !found {
				cached[step].Put(page, count, s.bytes(count))
				s.add(step, count)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// lackingCounts is some pages, and the steps whose count any of them lacks.
type lackingCounts struct {
	pages []bitpage.Page
	steps []int
}

// addCached adds what the cache has, and returns what must be read. That is two sets of pages: those
// that lack only what all do, such as the running step, and those that lack more, as after an erase.
func (s stepSum[T]) addCached(cached []read.Results[T], pages []bitpage.Page) []lackingCounts {
	var usual, others lackingCounts
	lacksMore := map[bitpage.Page]bool{}
	for step, counts := range cached {
		found, lacking := counts.Split(pages)
		if s.addWhole != nil && len(lacking) == 0 && s.addWhole(step, counts, found) {
			continue
		}
		for _, page := range found {
			count, _ := counts.Get(page)
			s.add(step, count)
		}
		if len(lacking) > 0 {
			others.steps = append(others.steps, step)
		}
		if len(found) == 0 {
			usual.steps = append(usual.steps, step)
			continue
		}
		for _, page := range lacking {
			lacksMore[page] = true
		}
	}
	for _, page := range pages {
		if lacksMore[page] {
			others.pages = append(others.pages, page)
		} else {
			usual.pages = append(usual.pages, page)
		}
	}
	return []lackingCounts{usual, others}
}
