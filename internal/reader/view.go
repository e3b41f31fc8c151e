// Package reader reads pages, within the bounds of a round trip, through a cache.
package reader

import (
	"context"
	"embed"
	"slices"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

//go:embed lua
var luaFiles embed.FS

// Reader is safe for concurrent use.
type Reader struct {
	*store.Store
	cache      *pageCache
	servers    serverWatch
	someEvents atomic.Pointer[eventSample]
}

// New does no I/O.
func New(s *store.Store, cacheBytes int64) *Reader {
	return &Reader{Store: s, cache: newPageCache(cacheBytes), servers: serverWatch{logged: map[string]bool{}}}
}

// View reads pages for one query. It is not safe for concurrent use.
type View struct {
	reader *Reader
	found  store.Survey
	// dictionary says which ordinals Walk returns. Until it is set, none.
	dictionary store.Dictionary
	lostAt     int64
	checked    [bitpage.Lanes]bool
}

// View reads the meta and the events' registry entries.
func (r *Reader) View(ctx context.Context, events ...string) (*View, error) {
	found, err := r.WholeSurvey(ctx, events...)
	r.cache.sweep(r.Now())
	return &View{reader: r, found: found, lostAt: found.Recorded("lost_at")}, err
}

// Use makes the view read names as the dictionary saw them.
func (v *View) Use(dictionary store.Dictionary) { v.dictionary = dictionary }

// EraseNotice changes whenever a user has been erased.
func (v *View) EraseNotice() string { return v.found.EraseNotice() }

// Pages returns the pages in which the event has had users during the buckets.
func (v *View) Pages(event string, buckets []calendar.Bucket) []bitpage.Page {
	var pages []bitpage.Page
	for page, span := range v.found.Registry[event] {
		if len(buckets) > 0 && span.First <= buckets[len(buckets)-1].Date && buckets[0].Date <= span.Last {
			pages = append(pages, page)
		}
	}
	return pages
}

// Knows reports whether the event is in the registry.
func (v *View) Knows(event string) bool { return len(v.found.Registry[event]) > 0 }

// Doubts is [Reader.Doubts], with what the meta records and what reading has shown. Call it last.
func (v *View) Doubts(ctx context.Context) store.Doubts {
	doubts := v.reader.Doubts(ctx)
	doubts.LostAt, doubts.EvictedAt = v.lostAt, max(doubts.EvictedAt, v.found.Recorded("evicted_at"))
	return doubts
}

func (v *View) checkLane(ctx context.Context, lane bitpage.Lane, epoch string) {
	if !v.checked[lane] {
		v.checked[lane] = true
		// If the loss cannot be recorded, this reply warns all the same and the next one tries again.
		lostAt, _ := v.reader.NoteLane(ctx, v.found, lane, epoch)
		v.lostAt = max(v.lostAt, lostAt)
	}
}

// eventSample is a few of the named events. It is read again when their number changes.
type eventSample struct {
	all   int
	names []string
}

// SomeEvents returns the first few named events, and how many there are.
func (v *View) SomeEvents(ctx context.Context, few int) (names []string, all int, err error) {
	sample := v.reader.someEvents.Load()
	if v.found.NamedEvents == 0 {
		return nil, 0, nil
	} else if sample == nil || sample.all != v.found.NamedEvents {
		found, err := v.reader.Survey(ctx, true)
		if err != nil {
			return nil, 0, err
		}
		slices.Sort(found.EventNames)
		sample = &eventSample{found.NamedEvents, slices.Clone(found.EventNames[:min(few, len(found.EventNames))])}
		v.reader.someEvents.Store(sample)
	}
	return sample.names, sample.all, nil
}
