package query

import (
	"context"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// How many answers of Count and of CountEach are kept for callers who allow an old one.
const (
	MaxCachedCounts = 16384
	MaxCachedLists  = 64
)

// Count is a number of users.
type Count struct {
	Users int
	AsOf  time.Time
	Coverage
}

// Counts is the number of users of each of some events.
type Counts struct {
	Users map[string]int
	AsOf  time.Time
	Coverage
}

func (c Count) asOf() time.Time  { return c.AsOf }
func (c Counts) asOf() time.Time { return c.AsOf }

// Count returns the number of users of a term, as of at most maxAge ago.
func (e *Engine) Count(ctx context.Context, term Term, maxAge time.Duration) (Count, error) {
	return aged(ctx, e, agedQuestion{term, maxAge}, e.counts, &e.sharedCounts, func(ctx context.Context) (Count, error) {
		return Run(ctx, e, func(m Attempt) (Count, error) {
			s, r, err := e.readTerm(ctx, m, term, Scope{})
			if err != nil {
				return Count{}, err
			}
			total, err := r.view.Count(ctx, s, r.pages([]source{s}), func(page bitpage.Page) bitpage.Parts { return r.appendLocal(nil, s, page) })
			coverage, err := r.coverage(ctx, s.Span, err)
			return Count{total, m.now.In(m.Zone), coverage}, err
		})
	})
}

// ListOf joins valid selectors into what CountEach takes as a term's event.
func ListOf(selectors []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(selectors))), ",")
}

// CountEach counts each name of a list, and each event with users that a pattern there matches.
func (e *Engine) CountEach(ctx context.Context, list Term, maxAge time.Duration) (Counts, error) {
	return aged(ctx, e, agedQuestion{list, maxAge}, e.each, &e.sharedEach, func(ctx context.Context) (Counts, error) {
		outcome := e.Poll(ctx, []Question{{Term: list, Each: true}}, 0)[0]
		return Counts{outcome.Each, outcome.AsOf, outcome.Coverage}, outcome.Err
	})
}

type agedQuestion struct {
	Term
	maxAge time.Duration
}

// IsWithin reports whether an answer of some time is at most maxAge old.
func (e *Engine) IsWithin(asOf time.Time, maxAge time.Duration) bool {
	age := e.now().Sub(asOf)
	return maxAge > 0 && age >= 0 && age <= maxAge
}

// aged returns the latest answer if it is young enough, and else shares a new run.
func aged[V interface{ asOf() time.Time }](ctx context.Context, e *Engine, q agedQuestion, latest *lru.Cache[Term, V],
	shared *sharer[agedQuestion, V], run func(context.Context) (V, error)) (V, error) {
	recall := func() (value V, fresh bool) {
		if q.maxAge > 0 {
			value, fresh = latest.Get(q.Term)
		}
		return value, fresh && e.IsWithin(value.asOf(), q.maxAge)
	}
	if value, fresh := recall(); fresh {
		return value, nil
	}
	return shared.do(ctx, q, func(ctx context.Context) (V, error) {
		// The run before this one has most likely just renewed it.
		if value, fresh := recall(); fresh {
			return value, nil
		}
		value, err := run(ctx)
		if err == nil {
			latest.Add(q.Term, value)
		}
		return value, err
	})
}
