package query

import (
	"context"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// How many answers of Count and of CountEach are kept for callers who allow an old one.
const (
	MaxCachedCounts = 16384
	MaxCachedLists  = 64
)

// Count is the number of users of a term, or of each event in a list. Callers share its map and its warnings.
type Count struct {
	Users int
	// Each takes the place of Users for a list of events.
	Each map[string]int
	AsOf time.Time
	Coverage
}

// Count returns the number of users of a term, as of at most maxAge ago.
func (e *Engine) Count(ctx context.Context, term Term, maxAge time.Duration) (Count, error) {
	return e.cachedOrNew(ctx, e.counts, agedTerm{term, maxAge}, func(ctx context.Context) (Count, error) {
		return Run(ctx, e, func(attempt *Attempt) (Count, error) { return attempt.count(ctx, term) })
	})
}

func (a *Attempt) count(ctx context.Context, term Term) (Count, error) {
	source, err := a.Resolve(term)
	if err != nil {
		return Count{}, err
	}
	sources := []store.Source{source}
	r, err := a.Read(ctx, sources, Scope{})
	if err != nil {
		return Count{}, err
	}
	pendingIn := func(page bitpage.Page) bitpage.Parts { return r.appendPending(nil, source, page) }
	users, err := r.stored.Count(ctx, source, r.Pages(sources), pendingIn)
	if err != nil {
		return Count{}, err
	}
	coverage, err := r.Coverage(ctx, source.Span)
	return Count{Users: users, AsOf: a.AsOf(), Coverage: coverage}, err
}

// ListOf joins valid selectors into what CountEach takes as a term's event.
func ListOf(selectors []string) string { return strings.Join(sortedUnion(selectors), ",") }

// CountEach counts each name of a list, and each event with users that a pattern there matches.
func (e *Engine) CountEach(ctx context.Context, list Term, maxAge time.Duration) (Count, error) {
	return e.cachedOrNew(ctx, e.lists, agedTerm{list, maxAge}, func(ctx context.Context) (Count, error) {
		answer := e.Poll(ctx, []Question{{Term: list, Each: true}}, 0)[0]
		return answer.Count, answer.Err
	})
}

// countCache has the latest answers, for callers who allow an old one, and lets callers share the runs that renew them.
type countCache struct {
	latest *lru.Cache[Term, Count]
	runs   sharer[agedTerm, Count]
}

// agedTerm is a term, and how old its answer may be.
type agedTerm struct {
	term   Term
	maxAge time.Duration
}

func newCountCache(size int) *countCache {
	latest, _ := lru.New[Term, Count](size) // the only error is for a size below 1
	return &countCache{latest: latest}
}

// IsWithin reports whether an answer of some time is at most maxAge old.
func (e *Engine) IsWithin(asOf time.Time, maxAge time.Duration) bool {
	age := e.now().Sub(asOf)
	return maxAge > 0 && age >= 0 && age <= maxAge
}

// cachedOrNew returns the latest answer if it is young enough, and else shares a new run.
func (e *Engine) cachedOrNew(
	ctx context.Context, cache *countCache, asked agedTerm, run func(context.Context) (Count, error),
) (Count, error) {
	if count, found := e.cached(cache, asked); found {
		return count, nil
	}
	return cache.runs.do(ctx, asked, func(ctx context.Context) (Count, error) {
		// The run before this one has most likely just renewed it.
		if count, found := e.cached(cache, asked); found {
			return count, nil
		}
		count, err := run(ctx)
		if err == nil {
			cache.latest.Add(asked.term, count)
		}
		return count, err
	})
}

func (e *Engine) cached(cache *countCache, asked agedTerm) (Count, bool) {
	if asked.maxAge <= 0 {
		return Count{}, false
	}
	count, found := cache.latest.Get(asked.term)
	return count, found && e.IsWithin(count.AsOf, asked.maxAge)
}
