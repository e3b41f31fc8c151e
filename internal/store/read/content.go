package read

import (
	"slices"
	"sort"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// content is what an entry of the cache holds. The cache's lock guards it.
type content interface {
	// apply takes in a change of the content's page, and returns by how many bytes the content has grown.
	// It reports false if the change has made the content outdated.
	apply(change datedChange) (grown int64, ok bool)
	// settle prepares the content for being read, and reports whether that may have changed its size.
	settle() bool
	// forgetChanges frees what apply has collected, once the content is outdated.
	forgetChanges()
	bytes() int64
}

// datedChange is a change from a journal, with the buckets that hold its minute.
type datedChange struct {
	journal.Change
	buckets *[len(calendar.Tiers)]calendar.Bucket
}

// isIn reports whether the change adds to one of some ascending buckets.
func (c datedChange) isIn(buckets []calendar.Bucket) bool {
	i := sort.Search(len(buckets), func(i int) bool { return buckets[i].End > c.Minute })
	return i < len(buckets) && c.Tiers.Has(buckets[i].Tier) && c.buckets[buckets[i].Tier] == buckets[i]
}

// addsTo reports whether the change adds to a source's buckets.
func (c datedChange) addsTo(source *store.Source) bool {
	return ident.Selects(source.Event, c.Event) && c.isIn(source.Buckets)
}

// queryResult is what a query has worked out from one page of its sources' spans. Any change there makes it outdated.
type queryResult[T any] struct {
	sources []store.Source
	value   T
	size    int64
	// knownNames is how many names the page's lane had in the dictionary that the query went by.
	knownNames uint32
	// mask is that of the query's [Conditions].
	mask uint64
}

func (q *queryResult[T]) apply(change datedChange) (grown int64, ok bool) {
	isChanged := func(s store.Source) bool { return ident.Selects(s.Event, change.Event) && s.Holds(change.Minute) }
	return 0, !slices.ContainsFunc(q.sources, isChanged)
}

func (*queryResult[T]) settle() bool   { return false }
func (*queryResult[T]) forgetChanges() {}
func (q *queryResult[T]) bytes() int64 { return q.size }
