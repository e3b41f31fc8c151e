package store_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redistest"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/writer"
)

// rig is one process's store, on a clock that stands at noon.
type rig struct {
	*store.Store
	t      *testing.T
	server *redistest.Server
}

// open is the one place where these tests open a store.
func open(t *testing.T, server *redistest.Server, wanted calendar.Calendar) *rig {
	config := store.Config{Prefix: "app", Wanted: wanted, NewFormat: store.Format1, Now: func() time.Time { return noon }}
	return &rig{store.New(server.Client(), config), t, server}
}

func each(t *testing.T, test func(*testing.T, *rig)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, open(t, server, week)) })
}

func (r *rig) survey(events ...string) store.Survey {
	r.t.Helper()
	found, err := r.WholeSurvey(r.t.Context(), events...)
	must(r.t, err)
	return found
}

// write delivers the entries as a new process would.
func (r *rig) write(entries ...buffer.Entry) {
	r.t.Helper()
	w := writer.New(r.Store, writer.Limits{Names: 1000, Events: 10}, time.Now())
	_, err := w.Sync(r.t.Context(), true)
	must(r.t, err)
	must(r.t, w.Write(r.t.Context(), entries).Err)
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
