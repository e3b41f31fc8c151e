package writer_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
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
	"github.com/rollcall/rollcall/internal/writer"
)

// rig is one process's writer, which has synced, on a clock that starts at noon.
type rig struct {
	*store.Store
	t      *testing.T
	server *redistest.Server
	clock  *config.ManualClock
	sent   *redistest.Recorder
	writer *writer.Writer
}

// open is the one place where these tests open a store.
func open(t *testing.T, server *redistest.Server) *rig {
	client := server.Client()
	r := &rig{t: t, server: server, clock: config.NewManualClock(noon), sent: redistest.Record(client)}
	r.Store = store.New(client, store.Config{Prefix: "app", NewFormat: store.Format1, Wanted: week, Now: r.clock.Now})
	r.writer = writer.New(r.Store, writer.Limits{Names: 2, Events: 1}, time.Now())
	r.sync()
	return r
}

func each(t *testing.T, test func(*testing.T, *rig)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, open(t, server)) })
}

func (r *rig) sync() writer.News {
	r.t.Helper()
	news, err := r.writer.Sync(r.t.Context(), true)
	must(r.t, err)
	return news
}

// wantOutcome writes the entries, and checks what landed, failed and was refused.
func (r *rig) wantOutcome(want fates, entries ...buffer.Entry) writer.Outcome {
	r.t.Helper()
	outcome := r.writer.Write(r.t.Context(), entries)
	var refused []buffer.Entry
	for _, refusal := range outcome.Refused {
		refused = append(refused, refusal.Entry)
	}
	got := fates{idsOf(outcome.Landed), idsOf(outcome.Failed), idsOf(refused)}
	if got != want || (outcome.Err != nil) != (want.failed != "") {
		r.t.Fatalf("outcome = %+v with error %v, want %+v", got, outcome.Err, want)
	}
	return outcome
}

// fates holds sorted IDs with spaces between them.
type fates struct{ landed, failed, refused string }

func idsOf(entries []buffer.Entry) string {
	var ids []string
	for _, entry := range entries {
		ids = slices.AppendSeq(ids, maps.Keys(entry.Users.Names))
		for _, id := range entry.Users.Small.ToArray() {
			ids = append(ids, fmt.Sprint(id))
		}
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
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
