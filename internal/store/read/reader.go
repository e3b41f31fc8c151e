// Package read reads the users of pages for queries, through a cache that follows the lanes' journals.
//
// Each of its parts uses only those above it in this list, and the parts that queries share have a lock each:
//
//   - content.go is what can be cached: a set of users (users.go), a sheet (sheets.go), users by event (byevent.go, eventcounts.go),
//     each user's newest bucket (lastseenresult.go, recency.go), or a query's own result.
//   - cache.go keeps pages and results (cacheresults.go) within a number of bytes, and applies changes to them.
//     cacheroom.go says what gives way. They know no Redis.
//   - journalread.go asks Redis what is new in the journals.
//   - follower.go is how far one lane's journal has been followed. It hands each change to the cache and to
//     [store.RegistryCache], and says whether a page that was fetched fits the journal. unfolded.go has what no sheet has yet.
//   - reader.go holds those for a process. query.go is one query's use of them, and sync.go catches it up.
//     reuse.go lets a query go by an earlier one's look at Redis.
//   - results.go looks up and stores the cached results of a query.
//   - pages.go gets pages from the cache or from Redis, one round trip at a time. ahead.go sends the next trip early.
//   - lookinside.go says when Redis is asked for a few users instead of a page.
//     upcoming.go fetches the next minute's pages before it begins.
//   - plan.go turns a [Plan] into pages, and visits their users. unions.go is the short way for a warm answer.
//     masked.go is that for one with a filter.
//     turn.go keeps long queries from taking every processor.
//     summaries.go reads a month's summary in place of its days.
//   - lastseen.go finds users' newest buckets, in a cached result or else by search.go.
//     lastseen_byevent.go finds them in each of a pattern's events.
package read

import (
	"context"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// Reader is one process's cache of a namespace. It is safe for concurrent use.
type Reader struct {
	Store *store.Store

	cache     *cache
	journals  *journalReader
	followers [bitpage.Lanes]*follower
	upcoming  upcomingPages
}

// New does no I/O.
func New(s *store.Store, cacheBytes int64) *Reader {
	r := &Reader{Store: s, cache: newCache(cacheBytes, &s.NameCache), journals: newJournalReader(s)}
	for lane := range bitpage.Lanes {
		r.followers[lane] = &follower{lane: lane, cache: r.cache, registry: &s.Registry}
	}
	return r
}

// KeepUp follows the journals that the results of long histories depend on.
// Those results would be lost if the records were trimmed between two queries.
func (r *Reader) KeepUp(ctx context.Context) error {
	lanes := r.cache.lanesOfLongResults()
	if lanes == 0 {
		return nil
	}
	q, err := r.Begin(ctx, 0)
	if err != nil {
		return err
	}
	return q.catchUp(ctx, lanes)
}

// followedLanes returns the lanes whose journals have been followed.
func (r *Reader) followedLanes() (lanes bitpage.LaneSet) {
	for _, f := range &r.followers {
		if f.generation.Load() != 0 {
			lanes |= f.lane.Set()
		}
	}
	return lanes
}

// rollbacks returns a number that grows whenever Redis may have lost writes that this process had seen.
func (r *Reader) rollbacks() uint64 {
	count := r.Store.Rollbacks()
	for _, f := range &r.followers {
		count += max(f.generation.Load(), 1) - 1
	}
	return count
}
