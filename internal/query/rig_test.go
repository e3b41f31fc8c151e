package query_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
)

// now is a Wednesday.
var now = time.Date(2026, 3, 11, 12, 30, 30, 0, time.UTC)

// fakeReader is a query.Reader, its query.View and the flusher. It stores small IDs, and knows no names.
type fakeReader struct {
	stored []buffer.Entry
	doubts store.Warnings
	views  int
	// onView is called when a query first looks at Redis, and may fail it.
	onView func() error
}

func (*fakeReader) Calendar(context.Context) (calendar.Calendar, error) {
	return calendar.Calendar{Zone: time.UTC, Keep: calendar.DefaultKeep}, nil
}

func (f *fakeReader) View(_ context.Context, _ bitpage.LaneSet, _ ...string) (query.View, error) {
	if f.views++; f.onView != nil {
		return f, f.onView()
	}
	return f, nil
}

func (f *fakeReader) Events(context.Context) (events []string, _ error) {
	for _, entry := range f.stored {
		events = append(events, entry.Event)
	}
	return events, nil
}

func (f *fakeReader) Knows(event string) bool { return len(f.Pages(event, nil)) > 0 }

func (f *fakeReader) Days(event string) (days store.DayRange) {
	for _, entry := range f.stored {
		if date := calendar.DateOf(time.Unix(entry.Minute, 0).UTC()); entry.Event == event {
			days = days.Widened(store.DayRange{First: date, Last: date})
		}
	}
	return days
}

func (f *fakeReader) Pages(event string, _ []calendar.Bucket) (pages []bitpage.Page) {
	for _, entry := range f.stored {
		if entry.Event == event {
			pages = slices.AppendSeq(pages, maps.Keys(bitpage.Split(entry.Users)))
		}
	}
	return pages
}

func (f *fakeReader) Walk(_ context.Context, sources []store.Source, pages []bitpage.Page, _ bitpage.Pages, visit func(bitpage.Page, int, bitpage.Parts) error) error {
	for _, page := range pages {
		for i, source := range sources {
			var parts bitpage.Parts
			for _, entry := range f.stored {
				if users := bitpage.Split(entry.Users)[page]; users != nil && entry.Event == source.Event && source.Holds(entry.Minute) {
					parts = append(parts, users)
				}
			}
			if err := visit(page, i, parts); err != nil {
				return err
			}
		}
	}
	return nil
}

func (*fakeReader) LookUp(context.Context, []string, ...store.Dictionary) (store.Dictionary, map[string]bitpage.Bit, error) {
	return store.Dictionary{}, map[string]bitpage.Bit{}, nil
}

func (*fakeReader) Names(context.Context, *store.Dictionary, bitpage.Page, []uint32) ([]string, error) {
	return nil, errors.New("no name has an ordinal")
}

func (*fakeReader) ErasuresSince(context.Context, time.Time) (store.Erasures, error) {
	return store.Erasures{}, nil
}

// Acquire does not wait, so that a query which keeps its memory fails a later one.
func (*fakeReader) Acquire(_ context.Context, from *semaphore.Weighted, amount int64) error {
	if !from.TryAcquire(amount) {
		return errors.New("no memory is left")
	}
	return nil
}

func (*fakeReader) SomeEvents(context.Context, int) ([]string, int, error) { return nil, 0, nil }
func (f *fakeReader) Warnings(context.Context) store.Warnings              { return f.doubts }
func (*fakeReader) Use(store.Dictionary)                                   {}
func (*fakeReader) EraseNotice() string                                    { return "" }
func (*fakeReader) CatchUp(context.Context) error                          { return nil }

type rig struct {
	*query.Engine
	redis  *fakeReader
	buffer *buffer.Buffer
	clock  *config.ManualClock
}

func start() *rig {
	r := &rig{redis: &fakeReader{}, clock: config.NewManualClock(now)}
	r.buffer = buffer.New(r.clock.Now, 1<<20, 10)
	r.Engine = query.New(r.redis, r.buffer, r.redis, r.clock.Now)
	return r
}

func marks(event string, ago time.Duration, ids []string) buffer.Entry {
	return buffer.Entry{Event: event, Minute: calendar.MinuteOf(now.Add(-ago)), Users: ident.UsersOf(ids...)}
}

func (r *rig) stored(event string, ago time.Duration, ids ...string) {
	r.redis.stored = append(r.redis.stored, marks(event, ago, ids))
}

func (r *rig) pending(event string, ago time.Duration, ids ...string) {
	r.buffer.Hold([]buffer.Entry{marks(event, ago, ids)})
}

func (r *rig) wantCount(t *testing.T, maxAge time.Duration, want int) {
	t.Helper()
	if count, err := r.Count(t.Context(), query.Term{Event: "active"}, maxAge); err != nil || count.Users != want {
		t.Fatalf("count = %d, %v, want %d", count.Users, err, want)
	}
}

func (f *fakeReader) Count(ctx context.Context, source store.Source, pages []bitpage.Page, pending func(bitpage.Page) bitpage.Parts) (total int, err error) {
	err = f.Walk(ctx, []store.Source{source}, pages, nil, func(page bitpage.Page, _ int, users bitpage.Parts) error {
		total += bitpage.UnionSize(append(users, pending(page)...))
		return nil
	})
	return total, err
}

// Owners makes every event one with keys of its own.
func (f *fakeReader) Owners(pattern store.Source) []string {
	events, _ := f.Events(context.Background())
	return slices.DeleteFunc(events, func(event string) bool { return !ident.Selects(pattern.Event, event) })
}

func (*fakeReader) WalkSheets(context.Context, store.Source, func(bitpage.Page, string, bitpage.Offsets)) error {
	return nil
}

func (*fakeReader) Scan(context.Context, []store.Source, bitpage.Pages, func(bitpage.Page, int, bitpage.Parts) error, func(bitpage.Page, int, string, bitpage.Offsets) error) error {
	return errors.ErrUnsupported
}

func (*fakeReader) Setbacks(context.Context, bitpage.LaneSet) (uint64, error) { return 0, nil }

func (*fakeReader) Follow(context.Context, []bitpage.Page) error { return nil }

func (*fakeReader) Recall(context.Context, string, []store.Source, bitpage.Page) (any, func(any, int), error) {
	return nil, func(any, int) {}, nil
}
