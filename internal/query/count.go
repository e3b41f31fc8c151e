package query

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// rememberedCounts is how many answers are kept for callers who allow an old one.
const rememberedCounts = 16384

// Count is a number of users.
type Count struct {
	Users int
	AsOf  time.Time
	Coverage
}

type countQuestion struct {
	Term
	maxAge time.Duration
}

// Count returns the number of users of a term, as of at most maxAge ago.
func (e *Engine) Count(ctx context.Context, term Term, maxAge time.Duration) (Count, error) {
	if count, fresh := e.remembered(term, maxAge); fresh {
		return count, nil
	}
	return e.sharedCounts.do(ctx, countQuestion{term, maxAge}, func(ctx context.Context) (Count, error) {
		// The run before this one has most likely just renewed it.
		if count, fresh := e.remembered(term, maxAge); fresh {
			return count, nil
		}
		count, err := answer(ctx, e, func(m moment) (Count, error) {
			s, r, err := e.readTerm(ctx, m, term, scope{})
			if err != nil {
				return Count{}, err
			}
			total, err := r.count(ctx, s)
			coverage, err := r.coverage(ctx, s.Span, err)
			return Count{total, m.now.In(m.Zone), coverage}, err
		})
		if err == nil {
			e.counts.Add(term, count)
		}
		return count, err
	})
}

func (r *reading) count(ctx context.Context, s source) (int, error) {
	return r.view.Count(ctx, s, r.pages([]source{s}), func(page bitpage.Page) bitpage.Parts { return r.appendLocal(nil, s, page) })
}

func (e *Engine) remembered(term Term, maxAge time.Duration) (Count, bool) {
	if maxAge <= 0 {
		return Count{}, false
	}
	count, known := e.counts.Get(term)
	age := e.now().Sub(count.AsOf)
	return count, known && age >= 0 && age <= maxAge
}
