package aggregator

import (
	"context"
	"iter"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
)

// Set is a snapshot of users. It never changes and is safe for concurrent use.
type Set struct{ set *query.Set }

// Count returns the number of users.
func (s *Set) Count() int { return s.set.Len() }

// Coverage returns the time that the set covers: for a combined set, from the
// earliest start of its parts to their latest end.
func (s *Set) Coverage() Coverage { return coverageOf(s.set.Coverage) }

// IDs yields each user once: integers below 2^28 first, ascending, then the
// other IDs, which it reads from Redis as it goes. It ends after an error.
func (s *Set) IDs(ctx context.Context) iter.Seq2[string, error] { return s.set.IDs(ctx) }

// And returns the users who are in both sets. It reads from Redis only if both
// hold IDs other than small integers. It fails with ErrIncomparable for sets
// of different aggregators, and may for sets read before [Aggregator.Forget].
func (s *Set) And(ctx context.Context, other *Set) (*Set, error) {
	return s.combine(ctx, other, roaring.And)
}

// Or returns the users who are in either set. See [Set.And] for its errors.
func (s *Set) Or(ctx context.Context, other *Set) (*Set, error) {
	return s.combine(ctx, other, roaring.Or)
}

// AndNot returns the users who are in s but not in other. See [Set.And] for its errors.
func (s *Set) AndNot(ctx context.Context, other *Set) (*Set, error) {
	return s.combine(ctx, other, roaring.AndNot)
}

func (s *Set) combine(ctx context.Context, other *Set, operation query.SetOperation) (*Set, error) {
	if other == nil || other.set == nil || s.set == nil {
		return nil, fault.New(ErrIncomparable, "a set is nil or the zero value: get sets from Active")
	}
	combined, err := s.set.Combine(ctx, other.set, operation)
	if err != nil {
		return nil, err
	}
	return &Set{combined}, nil
}

// Active returns the users who were active in the window.
func (e *Event) Active(ctx context.Context, window Window) (*Set, error) {
	return ask(e.agg, func() (*Set, error) {
		set, err := e.sourceOf(window).set(ctx, e.term(window))
		return &Set{set}, err
	})
}

// Active is [Event.Active] for the default event.
func (a *Aggregator) Active(ctx context.Context, window Window) (*Set, error) {
	return a.active.Active(ctx, window)
}
