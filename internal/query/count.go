package query

import (
	"context"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// Count is the number of users of a term, or of each event in a list. Callers share its map and its warnings.
type Count struct {
	Users int
	// Each takes the place of Users for a list of events.
	Each map[string]int
	AsOf time.Time
	Coverage
}

// Count returns the number of users of a term who pass a filter, as of at most maxAge ago.
func (e *Engine) Count(ctx context.Context, term Term, filter Filter, maxAge time.Duration) (Count, error) {
	fromCache := func(attempt *Attempt) (Count, error) { return attempt.count(ctx, term) }
	if count, isFinal, err := tryFromCache(ctx, e, filter, maxAge, fromCache); isFinal {
		return count, err
	}
	return e.sharedCounts.do(ctx, FilteredTerm{term, filter}, func(ctx context.Context) (Count, error) {
		return Run(ctx, e, filter, func(attempt *Attempt) (Count, error) { return attempt.count(ctx, term) })
	})
}

func (a *Attempt) count(ctx context.Context, term Term) (Count, error) {
	source, err := a.Resolve(term)
	if err != nil {
		return Count{}, err
	}
	key := runningKey{selectors: term.Event, span: source.Span}
	// A running count takes new marks one by one, which cannot show who has joined a group.
	mayRun := a.maxAge > 0 && a.filter.IsZero()
	if mayRun {
		if err := a.useLook(ctx); err != nil {
			return Count{}, err
		}
		if running := a.look.running.get(key); running != nil {
			return running.ofSource(ctx, a, source)
		}
	}

	sources := []store.Source{source}
	r, err := a.Read(ctx, sources, Scope{})
	if err != nil {
		return Count{}, err
	}
	if mayRun && r.pendingMarks > fewPendingMarks {
		a.look.running.open(key) // for the next call
	}
	users, err := r.count(ctx, sources)
	if err != nil {
		return Count{}, err
	}
	coverage, err := r.Coverage(ctx, source.Span)
	return Count{Users: users, AsOf: a.AsOf(), Coverage: coverage}, err
}

// count returns the number of users of a single source.
func (r *Reading) count(ctx context.Context, source []store.Source) (int, error) {
	pages := r.Pages(source)
	if r.groups.sources != nil {
		total := 0
		err := r.WalkCounts(ctx, source, pages, func(_ bitpage.Page, _, users int) { total += users })
		return total, err
	}
	if users, found := r.fewUsers(source, pages); found {
		return len(users), nil
	}
	var pending bitpage.Pages
	if r.pendingMarks > 0 {
		pending = bitpage.Pages{}
		for _, page := range pages {
			if parts := r.appendPending(nil, source[0], page); len(parts) > 0 {
				pending[page] = bitpage.Union(parts)
			}
		}
	}
	return r.stored.Count(ctx, source, pages, pending)
}

// ListOf joins valid selectors into what CountEach takes as a term's event.
func ListOf(selectors []string) string { return strings.Join(sortedUnion(selectors), ",") }

// CountEach counts each name of a list, and each event with users that a pattern there matches, as of at most maxAge ago.
func (e *Engine) CountEach(ctx context.Context, list Term, filter Filter, maxAge time.Duration) (Count, error) {
	fromCache := func(attempt *Attempt) (Count, error) {
		source, err := attempt.Resolve(list)
		if err != nil {
			return Count{}, err
		}
		if err := attempt.useLook(ctx); err != nil {
			return Count{}, err
		}
		key := runningKey{selectors: list.Event, isList: true, span: source.Span, filter: filter}
		return attempt.look.running.open(key).ofList(ctx, attempt, list, &source.Cover)
	}
	if count, isFinal, err := tryFromCache(ctx, e, filter, maxAge, fromCache); isFinal {
		return count, err
	}
	return e.sharedLists.do(ctx, FilteredTerm{list, filter}, func(ctx context.Context) (Count, error) {
		return Run(ctx, e, filter, func(attempt *Attempt) (Count, error) { return attempt.countEach(ctx, list) })
	})
}

func (a *Attempt) countEach(ctx context.Context, list Term) (Count, error) {
	question := Question{FilteredTerm: FilteredTerm{list, a.filter}, Each: true}
	p := &poll{attempt: a, questions: []Question{question}, answers: make([]PollResult, 1)}
	err := p.run(ctx)
	return p.answers[0].Count, err
}
