package query

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// Presence says of each of some users whether they are in a term.
type Presence struct {
	Active map[string]bool
	AsOf   time.Time
	Coverage
}

// Check runs readPresence.
func (e *Engine) Check(ctx context.Context, term Term, ids []string) (Presence, error) {
	return Run(ctx, e, func(attempt *Attempt) (Presence, error) { return readPresence(ctx, attempt, term, ids) })
}

// readPresence reads only the pages that the users lie in.
func readPresence(ctx context.Context, attempt *Attempt, term Term, ids []string) (Presence, error) {
	source, err := attempt.Resolve(term)
	if err != nil {
		return Presence{}, err
	}
	sources := []store.Source{source}
	reading, err := attempt.Read(ctx, sources, OnlyIDs(ids))
	if err != nil {
		return Presence{}, err
	}
	found := bitpage.Pages{}
	err = reading.Walk(ctx, sources, func(page bitpage.Page, _ int, users bitpage.Parts) error {
		found[page] = bitpage.Union(users)
		return nil
	})
	if err != nil {
		return Presence{}, err
	}
	active := make(map[string]bool, len(ids))
	for _, id := range ids {
		bit := reading.BitOf(id)
		active[id] = found[bit.Page] != nil && found[bit.Page].Contains(bit.Offset)
	}
	coverage, err := reading.Coverage(ctx, source.Span)
	return Presence{Active: active, AsOf: attempt.AsOf(), Coverage: coverage}, err
}
