package upkeep_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/reader"
	"github.com/rollcall/rollcall/internal/redistest"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/upkeep"
	"github.com/rollcall/rollcall/internal/writer"
)

// rig is one process's keeper, on a clock that starts at noon.
type rig struct {
	*upkeep.Keeper
	t      *testing.T
	server *redistest.Server
	clock  *config.ManualClock
}

// open is the one place where these tests open a store.
func open(t *testing.T, server *redistest.Server) *rig {
	clock := config.NewManualClock(noon)
	return &rig{upkeep.New(store.New(server.Client(), store.Config{Prefix: "app", NewFormat: store.Format1, Wanted: week, Now: clock.Now})), t, server, clock}
}

func each(t *testing.T, test func(*testing.T, *rig)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, open(t, server)) })
}

// write delivers the entries as a new process would.
func (r *rig) write(entries ...buffer.Entry) {
	r.t.Helper()
	w := writer.New(r.Store, writer.Limits{Names: 1000, Events: 10}, time.Now())
	_, err := w.Sync(r.t.Context(), true)
	must(r.t, err)
	must(r.t, w.Write(r.t.Context(), entries).Err)
}

// wantStored checks the users of the minute, the hour and the day that hold a time.
func (r *rig) wantStored(event string, at time.Time, want ...string) {
	r.t.Helper()
	ctx := r.t.Context()
	view, err := reader.New(r.Store, 0).View(ctx, bitpage.AllLanes, event)
	must(r.t, err)
	dictionary, _, err := r.LookUp(ctx, nil)
	must(r.t, err)
	view.Use(dictionary)
	for _, bucket := range week.Buckets(at.Unix()) {
		var got []string
		source := store.Source{Event: event, Cover: calendar.Cover{Span: bucket.Span, Buckets: []calendar.Bucket{bucket}}}
		must(r.t, view.Walk(ctx, []store.Source{source}, view.Pages(event, source.Buckets), nil, func(page bitpage.Page, _ int, parts bitpage.Parts) error {
			offsets := bitpage.Union(parts).ToArray()
			if page.Lane.HoldsNames() {
				names, err := r.Names(ctx, &dictionary, page, offsets)
				got = append(got, names...)
				return err
			}
			for _, offset := range offsets {
				got = append(got, fmt.Sprint(page.Base()+offset))
			}
			return nil
		}))
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			r.t.Errorf("the %s of %s holds %q, want %q", bucket.Tier, event, got, want)
		}
	}
}

// noon keeps a test within one day, and its clock within a day of that of Redis.
var noon = time.Now().UTC().Truncate(24 * time.Hour).Add(12 * time.Hour)

var week = calendar.Calendar{Zone: time.UTC, Keep: calendar.Keep{2 * time.Hour, 48 * time.Hour, 7 * 24 * time.Hour}}

func marks(event string, at time.Time, ids ...string) buffer.Entry {
	return buffer.Entry{Event: event, Minute: calendar.MinuteOf(at), Users: ident.UsersOf(ids...), Begun: time.Now()}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
