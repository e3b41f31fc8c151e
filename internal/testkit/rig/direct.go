package rig

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/store/write"
	"github.com/rollcall/rollcall/internal/testkit"
)

// This file writes and reads through the store's own parts, without an aggregator.

// Week keeps few enough days for a search or an erase to be quick.
var Week = calendar.Calendar{Zone: time.UTC, Keep: calendar.Keep{2 * time.Hour, 48 * time.Hour, 7 * 24 * time.Hour}}

// Marks returns an entry that was begun just now.
func Marks(event string, at time.Time, ids ...string) buffer.Entry {
	return buffer.Entry{Event: event, Minute: calendar.MinuteOf(at), Users: ident.UsersOf(ids...), Begun: time.Now()}
}

// Crowd returns enough small IDs, from the given one on, for their page to get keys of its own.
func Crowd(first int) []string {
	ids := make([]string, bitpage.BusyUsers)
	for i := range ids {
		ids[i] = fmt.Sprint(first + i)
	}
	return ids
}

// NewWriter returns a writer that has synced.
func NewWriter(t *testing.T, s *store.Store) *write.Writer {
	t.Helper()
	w := write.New(s, write.Config{
		Limits:     write.Limits{Names: 1000, Events: 10},
		OldestMark: time.Now(),
		Fold:       compact.New(s).Fold,
	})
	_, err := w.Sync(t.Context(), true)
	testkit.Must(t, err)
	return w
}

// Write delivers the entries as a new process would.
func Write(t *testing.T, s *store.Store, entries ...buffer.Entry) {
	t.Helper()
	testkit.Must(t, NewWriter(t, s).Write(t.Context(), entries).Err)
}

// Source is an event in the bucket of a tier that holds a time.
func Source(event string, tier calendar.Tier, at time.Time) store.Source {
	bucket := Week.Buckets(at.Unix())[tier]
	return store.Source{Event: event, Cover: calendar.Cover{Span: bucket.Span, Buckets: []calendar.Bucket{bucket}}}
}

// BeginQuery opens a query that reads names too, and returns its dictionary.
func BeginQuery(t *testing.T, r *read.Reader, event string) (*read.Query, store.Dictionary) {
	t.Helper()
	query, err := r.Begin(t.Context(), bitpage.AllLanes, event)
	testkit.Must(t, err)
	dictionary, err := query.Dictionary(t.Context(), bitpage.AllLanes)
	testkit.Must(t, err)
	return query, *dictionary
}

// WantAnswer checks the users of the minute, the hour and the day that hold a
// time, through the reader's cache. It returns when data was lost, or 0.
func WantAnswer(t *testing.T, r *read.Reader, event string, at time.Time, want ...string) (lostAt int64) {
	t.Helper()
	ctx := t.Context()
	query, dictionary := BeginQuery(t, r, event)
	for _, tier := range calendar.Tiers {
		var got []string
		source := Source(event, tier, at)
		testkit.Must(t, query.Read(ctx, read.Plan{
			Sources: []store.Source{source}, Pages: query.Pages(event, source.Buckets),
			Visit: func(page bitpage.Page, _ int, parts bitpage.Parts) error {
				offsets := bitpage.Union(parts).ToArray()
				if page.Lane.HoldsNames() {
					names, err := r.Store.Names(ctx, &dictionary, page, offsets)
					got = append(got, names...)
					return err
				}
				for _, offset := range offsets {
					got = append(got, fmt.Sprint(page.Base()+offset))
				}
				return nil
			},
		}))
		slices.Sort(got)
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("the %s of %s holds %q, want %q", tier, event, got, want)
		}
	}
	return query.Warnings(ctx).LostAt
}

// WantStored is WantAnswer without a cache.
func WantStored(t *testing.T, s *store.Store, event string, at time.Time, want ...string) {
	t.Helper()
	WantAnswer(t, read.New(s, 0), event, at, want...)
}
