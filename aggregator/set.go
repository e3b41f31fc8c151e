package aggregator

import (
	"context"
	"iter"

	"github.com/rollcall/rollcall/internal/query"
)

// Set is a snapshot of users. It never changes and is safe for concurrent use.
type Set struct{ set *query.Set }

// Count returns the number of users.
func (s *Set) Count() int { return s.set.Len() }

// Coverage returns the time that the set covers.
func (s *Set) Coverage() Coverage { return coverageOf(s.set.Coverage) }

// IDs yields each user once: integers below 2^28 first, ascending, then the
// other IDs, which it reads from Redis as it goes. It ends after an error.
func (s *Set) IDs(ctx context.Context) iter.Seq2[string, error] { return s.set.IDs(ctx) }
